//! A real Kubernetes cluster. The control plane runs on this machine's loopback, and each node is a guest.
//!
//! All state is in one folder. The end-to-end harness reads `cluster.json`, `ca.pem`,
//! `kubeconfig` and `<node>.ssh` there.

mod control_plane;
mod node;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::daemon::{self, Lifetime};
use crate::guest::{self, Guest, Kernel, Processor};
use crate::paths::{cache, checkout_id, sha256};
use crate::shell::{in_parallel, lock, step};
use crate::{binaries, image, setup};
pub use node::Node;

const STATE: &str = "cluster.json";
/// The purpose of the cluster that `cargo xtask test` starts.
pub const TEST: &str = "test";
/// The nodes of that cluster, which between them use both builds of the probes.
pub const KERNELS: [Kernel; 2] = [Kernel::Tagged, Kernel::V5_10];

#[derive(Serialize, Deserialize)]
pub struct Cluster {
    pub folder: PathBuf,
    pub nodes: Vec<Node>,
    /// The API server's port; etcd has the next two.
    port: u16,
    token: String,
    lifetime: Lifetime,
}

/// The folder of the cluster for daily work: this checkout's own, unless `TRACELET_CLUSTER` names another.
pub fn daily_folder() -> Result<PathBuf> {
    match std::env::var_os("TRACELET_CLUSTER") {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => Ok(private_folder("dev")),
    }
}

pub fn private_folder(purpose: &str) -> PathBuf {
    cache().join(format!("{}-{purpose}", checkout_id()))
}

impl Cluster {
    /// Starts a cluster with a node for each of `kernels`, in place of any that `folder` holds.
    pub fn up(folder: &Path, kernels: &[Kernel], processor: Processor, lifetime: Lifetime) -> Result<Self> {
        guest::disk::prepare()?;
        let test_image = image::test(&binaries::workload()?)?;
        Self::down(folder)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;

        let port = daemon::free_ports(folder, 3 + 2 * u16::try_from(kernels.len())?)?;
        let nodes = (1..).zip(kernels).map(|(number, &kernel)| Node::new(number, kernel, port + 1 + 2 * number));
        let nodes = nodes.collect::<Result<_>>()?;
        let cluster = Self { folder: folder.into(), nodes, port, token: new_token()?, lifetime };
        fs::write(folder.join(STATE), serde_json::to_vec_pretty(&cluster)?)?;

        step("Starting the control plane", || cluster.start_control_plane())?;
        in_parallel(&cluster.nodes, |node| {
            let title = format!("Starting {} on kernel {}", node.name, node.kernel.name());
            step(&title, || node.start(&cluster, processor, &test_image))
        })?;
        Ok(cluster)
    }

    /// Runs `work` on a cluster that ends with it. After a failure, the logs stay until the next run.
    pub fn temporary<T>(purpose: &str, kernels: &[Kernel], work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        Self::temporary_on(Processor::Fast, purpose, kernels, work)
    }

    pub fn temporary_on<T>(
        processor: Processor,
        purpose: &str,
        kernels: &[Kernel],
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let folder = private_folder(purpose);
        let _lock = lock(&folder.with_added_extension("lock"))?;
        let result = Self::up(&folder, kernels, processor, Lifetime::Command).and_then(|cluster| work(&cluster));
        if result.is_ok() {
            Self::down(&folder)?;
        } else {
            daemon::stop_all(&folder)?;
            eprintln!("The cluster's logs are in {}", folder.display());
        }
        result
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let advice = || format!("no cluster is up in {}: run `cargo xtask cluster up`", folder.display());
        daemon::pid(folder, "etcd").with_context(advice)?;
        Ok(serde_json::from_slice(&fs::read(folder.join(STATE))?)?)
    }

    pub fn down(folder: &Path) -> Result<()> {
        let unused = fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
        let ours = folder == private_folder(TEST) || folder.join(STATE).exists();
        ensure!(unused || ours, "{} holds something other than a cluster", folder.display());
        daemon::clear(folder)
    }

    /// Waits for this cluster's other users; it is the caller's until the file is dropped.
    pub fn take_turn(&self) -> Result<File> {
        lock(&self.folder.with_added_extension("turn"))
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Command {
        let mut kubectl = Command::new(setup::tool("kubectl"));
        kubectl.envs(self.kubectl_environment()).args(arguments);
        kubectl
    }

    pub fn kubectl_environment(&self) -> [(&str, PathBuf); 2] {
        [("KUBECONFIG", self.kubeconfig()), ("KUBECACHEDIR", self.folder.join("kubectl-cache"))]
    }

    /// Adds what the harness of tests/e2e needs to reach the cluster and its nodes.
    pub fn test_environment(&self) -> Result<Vec<(&str, PathBuf)>> {
        let harness: [(&str, PathBuf); 2] =
            [("TRACELET_CLUSTER", self.folder.clone()), ("TRACELET_XTASK", std::env::current_exe()?)];
        Ok(self.kubectl_environment().into_iter().chain(harness).collect())
    }

    pub fn install_programs(&self) -> Result<()> {
        self.nodes.iter().try_for_each(|node| guest::programs::install(&self.guest(&node.name)?))
    }

    pub fn guest(&self, name: &str) -> Result<Guest> {
        ensure!(self.nodes.iter().any(|node| node.name == name), "the cluster has no node {name}");
        Ok(Guest { folder: self.folder.clone(), name: name.into() })
    }
}

fn new_token() -> Result<String> {
    let mut random = [0; 32];
    File::open("/dev/urandom")?.read_exact(&mut random)?;
    Ok(sha256(&random))
}
