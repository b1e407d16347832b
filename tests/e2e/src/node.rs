use std::process::Command;
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Agent, Outcome, Pod, PodBuilder, SHARED_NAMESPACE, api, cluster, eventually, namespace, try_run};

/// Where an agent leaves its probes for the next.
pub const PINS: &str = "/sys/fs/bpf/tracelet";

#[derive(Deserialize)]
pub struct Node {
    pub name: String,
    /// As `cargo xtask cluster up --kernel` names it, such as `5.10` or `tagged`.
    pub kernel: String,
    /// Whether the cgroup driver is systemd rather than cgroupfs.
    pub systemd: bool,
    pub containerd_2: bool,
    /// The node's InternalIP.
    pub address: String,
    #[serde(skip)]
    shared_pods: [OnceLock<Pod>; 4],
}

impl Node {
    pub fn try_sh(&self, script: &str) -> Outcome {
        let config = cluster::get().folder.join(format!("{}.ssh", self.name));
        let script = format!("set -e; PATH=$PATH:/usr/local/sbin\n{script}");
        try_run(Command::new("ssh").arg("-F").arg(config).args([&self.name, &script]), "")
    }

    /// Runs a bash script on the node as root, up to its first failure, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).expect_success(&format!("`{script}` on {}", self.name))
    }

    /// What `bpftool --json <kind> show` lists; `kind` is `prog`, `map` or `link`.
    #[track_caller]
    pub fn bpf_objects(&self, kind: &str) -> Vec<Value> {
        serde_json::from_str(&self.sh(&format!("bpftool --json --bpffs {kind} show"))).unwrap()
    }

    /// Waits until no pin, kprobe or tracing program of Tracelet's is left.
    #[track_caller]
    pub fn wait_until_nothing_is_left(&self) {
        eventually("nothing of Tracelet's to be left on the node", || {
            let files =
                self.try_sh(&format!("ls -R {PINS} || true; grep tracelet /sys/kernel/tracing/kprobe_events")).stdout;
            let traces =
                |program: &Value| ["tracing", "kprobe", "raw_tracepoint"].iter().any(|kind| program["type"] == *kind);
            let program = self.bpf_objects("prog").into_iter().find(traces);
            if files.is_empty() && program.is_none() { Ok(()) } else { Err(format!("{files} {program:?}")) }
        });
    }

    /// Restarts `containerd` or `kubelet`. It may not be serving yet on return.
    #[track_caller]
    pub fn restart(&self, service: &str) {
        self.sh(&format!("node-service restart {service}"));
    }

    /// The node's process id of a container's first process.
    pub fn try_container_pid(&self, container_id: &str) -> Option<u32> {
        let file = format!("/run/containerd/io.containerd.runtime.v2.task/k8s.io/{container_id}/init.pid");
        self.try_sh(&format!("echo $(<{file})")).stdout.trim().parse().ok()
    }

    /// The folder of the cgroup that a process is in.
    #[track_caller]
    pub fn cgroup_of(&self, pid: u32) -> String {
        self.sh(&format!("echo /sys/fs/cgroup$(cut -d: -f3 /proc/{pid}/cgroup)")).trim().into()
    }

    pub fn agent(&self) -> Agent<'_> {
        Agent { node: self }
    }

    /// A long-lived pod, labelled `role=target`, that many tests use at once. Leave it as it is.
    pub fn target(&self) -> &Pod {
        self.shared_pod(0, "target", |pod| pod)
    }

    /// Like [`Self::target`], for the actions that a Trace must not see.
    pub fn neighbour(&self) -> &Pod {
        self.shared_pod(1, "neighbour", PodBuilder::crun)
    }

    pub fn privileged_target(&self) -> &Pod {
        self.shared_pod(2, "privileged-target", |pod| pod.privileged().crun())
    }

    pub fn privileged_neighbour(&self) -> &Pod {
        self.shared_pod(3, "privileged-neighbour", |pod| pod.privileged().crun())
    }

    fn shared_pod(&self, slot: usize, role: &str, adjust: fn(PodBuilder) -> PodBuilder) -> &Pod {
        self.shared_pods[slot].get_or_init(|| {
            let pod = Pod::named(SHARED_NAMESPACE, &format!("{role}-{}", self.name));
            let manifest = PodBuilder::new(&pod.namespace, &pod.name)
                .on(self)
                .label("role", role)
                .spec(json!({"restartPolicy": "Always"}))
                // As the first process, a waiting shell reaps what tests leave behind.
                .script("while true; do /bin/sleep 1000d & wait; done");
            api::ensure("/api/v1/namespaces", &json!({"metadata": {"name": SHARED_NAMESPACE}}));
            namespace::add_service_account(SHARED_NAMESPACE, "default");
            api::ensure(&api::pods(SHARED_NAMESPACE), &adjust(manifest).into_json());
            pod.wait_running();
            pod
        })
    }
}
