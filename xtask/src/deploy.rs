//! Brings a cluster to this checkout's agent and workload, doing only what has changed.
//!
//! A node gets the real image once. Later builds replace the program inside the layer that
//! containerd unpacked, which takes a fraction of an import and a new pod.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::binaries::{self, Architecture, Profile};
use crate::cluster::Cluster;
use crate::guest::{Guest, Kernel, disk};
use crate::shell::{Run, in_parallel, retry, step};
use crate::{generate, image};

const LAYERS: &str = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots";

/// Kills the agent's container, and prints its id. The kubelet starts the next.
const KILL_AGENT: &str = r#"
for task in /run/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
  pid=$(<"$task/init.pid") && read -r name <"/proc/$pid/comm" || continue
  if [ "$name" = tracelet ]; then kill -KILL "$pid"; echo "${task##*/}"; fi
done"#;

pub struct Build {
    pub tracelet: PathBuf,
    pub workload: PathBuf,
    manifest: String,
}

impl Build {
    pub fn new(profile: Profile) -> Result<Self> {
        Self::with_agent(binaries::tracelet(profile)?)
    }

    /// Takes a static `tracelet` that is built already.
    pub fn with_agent(tracelet: PathBuf) -> Result<Self> {
        Ok(Self { tracelet, workload: binaries::workload()?, manifest: generate::manifest()? })
    }

    /// Preparing the guest and its `kernels` mostly waits for downloads, so it overlaps well with compiling.
    pub fn while_preparing_guest(profile: Profile, kernels: &[Kernel]) -> Result<Self> {
        let prepare = || -> Result<()> {
            disk::prepare()?;
            kernels.iter().try_for_each(|kernel| kernel.fetch(Architecture::Amd64).map(drop))
        };
        thread::scope(|scope| {
            let guest = scope.spawn(prepare);
            let build = Self::new(profile)?;
            guest.join().ok().context("preparing the guest panicked")??;
            Ok(build)
        })
    }

    /// Deploys, and waits until each node's agent is ready.
    pub fn deploy(&self, cluster: &Cluster) -> Result<()> {
        step("Deploying", || {
            // An interrupted test may have left it stopped.
            cluster.start_api_server()?;
            in_parallel(&cluster.nodes, |node| {
                let guest = cluster.guest(&node.name)?;
                update_workload(&guest, &self.workload)?;
                update_agent(&guest, &self.tracelet)
            })?;
            self.apply(cluster)?;
            cluster.nodes.iter().try_for_each(|node| wait_for_agent(cluster, &node.name))
        })
    }

    fn apply(&self, cluster: &Cluster) -> Result<()> {
        let applied = cluster.folder.join("applied.yaml");
        let installed = || cluster.kubectl(&["get", "--raw=/apis/apps/v1/namespaces/gadget/daemonsets/gadget"]).read();
        if fs::read_to_string(&applied).is_ok_and(|last| last == self.manifest) && installed().is_ok() {
            return Ok(());
        }
        cluster.kubectl(&["apply", "--filename=-"]).feed(&self.manifest)?;
        // Until the controller has seen a changed DaemonSet, its old pods still look ready.
        retry(180, || {
            let set: Value = serde_json::from_str(&installed()?)?;
            let status = &set["status"];
            ensure!(status["observedGeneration"] == set["metadata"]["generation"], "no rollout has begun");
            ensure!(status["updatedNumberScheduled"] == status["desiredNumberScheduled"], "old pods remain");
            Ok(())
        })?;
        Ok(fs::write(applied, &self.manifest)?)
    }
}

/// Running pods keep the inode that they have looked up, so the file is overwritten in place.
pub fn update_workload(guest: &Guest, workload: &Path) -> Result<()> {
    guest.when_changed("workload", &fs::read(workload)?, |content| {
        guest.put(content, guest.sh(&format!("ls {LAYERS}/*/fs/bin/workload"))?.trim())
    })
}

fn update_agent(guest: &Guest, tracelet: &Path) -> Result<()> {
    guest.when_changed("agent", &fs::read(tracelet)?, |content| {
        let Ok(unpacked) = guest.sh(&format!("ls {LAYERS}/*/fs/bin/tracelet")) else {
            return image::agent(tracelet, Architecture::OWN)?.import(guest);
        };
        guest.put(content, "/var/tmp/tracelet")?;
        let killed = guest.sh(&format!("mv /var/tmp/tracelet {}\n{KILL_AGENT}", unpacked.trim()))?;
        Ok(fs::write(guest.folder.join(format!("{}.killed", guest.name)), killed)?)
    })
}

/// Waits for a ready agent on `node`, other than the one that was killed. Gives up early on one that keeps ending.
fn wait_for_agent(cluster: &Cluster, node: &str) -> Result<()> {
    let killed = fs::read_to_string(cluster.folder.join(format!("{node}.killed"))).unwrap_or_default();
    let query = format!(
        "--raw=/api/v1/namespaces/gadget/pods?labelSelector=k8s-app%3Dgadget&fieldSelector=spec.nodeName%3D{node}"
    );
    let mut containers = HashSet::new();
    let ready = retry(180, || {
        let pods: Value = serde_json::from_str(&cluster.kubectl(&["get", &query]).read()?)?;
        let pod = &pods["items"][0];
        let container = &pod["status"]["containerStatuses"][0];
        let id = container["containerID"].as_str().with_context(|| format!("no container: {:#}", pod["status"]))?;
        containers.insert(id.to_owned());
        let old = killed.lines().any(|killed| id.ends_with(killed)) || pod["metadata"]["deletionTimestamp"].is_string();
        let ready = container["ready"] == true && !old;
        ensure!(ready || containers.len() > 4, "not ready: {container:#}");
        Ok(ready)
    });
    if matches!(ready, Ok(true)) {
        return Ok(());
    }
    cluster.kubectl(&["logs", "--namespace=gadget", "--selector=k8s-app=gadget", "--tail=20", "--prefix"]).run()?;
    ready?;
    bail!("the agent on {node} keeps ending")
}
