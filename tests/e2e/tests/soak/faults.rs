//! What goes wrong in a round. Each fault is over when `strike` returns.

use tracelet_e2e::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    AgentKilled,
    RuntimeKilled,
    KubeletKilled,
    ApiServerKilled,
    WatchesExpired,
    DiskFull,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::AgentKilled,
        Self::RuntimeKilled,
        Self::KubeletKilled,
        Self::ApiServerKilled,
        Self::WatchesExpired,
        Self::DiskFull,
    ];

    /// `activity` asks for operations and pods just before the fault, and does not wait for them.
    pub fn strike(self, node: &Node, disk: &OutputDisk, activity: impl FnOnce()) {
        match self {
            Self::AgentKilled => {
                activity();
                node.agent().restart_with("KILL");
            }
            Self::RuntimeKilled | Self::KubeletKilled => {
                activity();
                let service = if self == Self::RuntimeKilled { "containerd" } else { "kubelet" };
                node.sh(&format!("kill -s KILL $(</run/{service}.pid)"));
            }
            Self::ApiServerKilled => {
                activity();
                drop(stop_api_server());
            }
            // A new API server has no history, so it answers 410 to a watch that missed a change.
            Self::WatchesExpired => {
                let _frozen = node.agent().freeze();
                // The first restart cuts the watches, so that the changes do not wait in their sockets.
                drop(stop_api_server());
                activity();
                drop(stop_api_server());
            }
            Self::DiskFull => {
                activity();
                disk.overflow();
            }
        }
    }
}

const FOLDER: &str = "/var/log/tracelet/gadget/small";

/// A small file system under the admin namespace's output, and a Trace that writes to it.
pub struct OutputDisk {
    node: &'static Node,
    pub trace: Trace,
}

impl OutputDisk {
    pub fn mount(node: &'static Node) -> Self {
        node.sh(&format!("mount --mkdir -t tmpfs -o size=16m soak {FOLDER}"));
        let to_file = json!({"outputMode": "File", "output": "small/opens"});
        let trace = Trace::of("opensnoop").on(node).pod(node.target()).spec(to_file).create();
        let disk = Self { node, trace };
        disk.trace.start();
        disk
    }

    /// Events are counted as lost while the disk is full, and kept again afterwards.
    fn overflow(&self) {
        self.node.sh(&format!("cat /dev/zero >{FOLDER}/filler || true"));
        self.open_until_more_are("lost");
        self.node.sh(&format!("rm {FOLDER}/filler"));
        self.open_until_more_are("kept");
    }

    /// The file holds whole lines only, and as many as the account says.
    pub fn assert_whole(&self) {
        let kept = self.trace.stop()["events"]["kept"].as_u64().unwrap();
        let lines = json_lines(&self.node.sh(&format!("cat {FOLDER}/opens")));
        assert_eq!(lines.len() as u64, kept);
    }

    fn open_until_more_are(&self, outcome: &str) {
        let count = || self.trace.status()["events"][outcome].as_u64().unwrap_or_default();
        let before = count();
        eventually(&format!("events to be {outcome}"), || {
            self.node.target().workload(&["bench", "open", "100"]);
            if count() >= before + 100 { Ok(()) } else { Err(self.trace.status().to_string()) }
        });
    }
}

impl Drop for OutputDisk {
    fn drop(&mut self) {
        self.node.try_sh(&format!("umount --lazy {FOLDER}"));
    }
}
