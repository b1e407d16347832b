//! Those whom the tenant must not see: pods of another namespace, and processes of the node. All run the tenant's image.

use tracelet_e2e::*;

/// It is in the names of their namespace, pods, cgroup, tasks and files.
pub const MARK: &str = "stranger";
/// Where their servers listen.
pub const PORT: u16 = 7000;
const CGROUP: &str = "/sys/fs/cgroup/stranger";
/// The cases of the kernel suite send to these.
const ADDRESSES: &str = "192.0.2.1/32 203.0.113.1/32";
const PREAMBLE: &str = "mount -t tmpfs tmpfs /tmp; within() { sh -c \"$2\"; }";

pub struct Strangers {
    node: &'static Node,
    pub namespace: Namespace,
    /// It stays, and so is there for snapshots.
    server: Pod,
    pid: u32,
    disk: String,
}

impl Strangers {
    pub fn start(node: &'static Node) -> Self {
        let disk = node.sh("truncate -s 1M /var/tmp/stranger; basename $(losetup --find --show /var/tmp/stranger)");
        let namespace = Namespace::new(MARK);
        let server =
            namespace.pod(MARK).on(node).crun().privileged().command(&["/bin/workload", "network", "serve"]).start();
        let pid = node.try_container_pid(&server.container_id()).unwrap();
        node.sh(&format!(
            "for address in {ADDRESSES}; do ip address replace $address dev lo; done
             mkdir -p {CGROUP}; echo 64M >{CGROUP}/memory.max; echo $$ >{CGROUP}/cgroup.procs
             rm -f /var/tmp/served
             nsenter --target {pid} --mount /bin/workload network serve >/var/tmp/served 2>&1 </dev/null &
             until [ -s /var/tmp/served ]; do sleep 0.1; done; grep ready /var/tmp/served"
        ));
        Self { node, namespace, server, pid, disk: disk.trim().into() }
    }

    /// The kernel suite has the first loop device to itself.
    pub fn with_disk(&self, text: &str) -> String {
        text.replace("loop0", &self.disk)
    }

    /// The values with which a parameter of this name would ask for them.
    pub fn values_for(&self, key: &str, their_trace: &Trace) -> Vec<String> {
        Vec::from_iter(match key {
            "pid" => Some(self.pid.to_string()),
            "podname" => Some(self.server.name.clone()),
            "containerID" => Some(self.server.container_id()),
            "name" => Some(format!("{}/{}", their_trace.namespace, their_trace.name)),
            "disk" => Some(self.disk.clone()),
            _ => None,
        })
    }

    /// Runs a script in a new pod, whose first events come before the agent knows it, and in the node's own network. It
    /// may fail, as where it needs a program that the image lacks.
    pub fn act(&self, name: &str, script: &str) {
        let script = self.with_disk(script);
        // The pod's first shell inherits the server, so a bare `wait` there would never end. The `exit` makes it fork.
        let in_pod = format!(
            "{PREAMBLE}; for address in {ADDRESSES}; do ip address add $address dev lo; done
             (workload network serve >/tmp/server &); until [ -s /tmp/server ]; do sleep 0.1; done
             (\n{script}\n); exit $?"
        );
        let pod = self.namespace.pod(&format!("{MARK}-{name}")).on(self.node).crun().privileged().script(&in_pod);
        let pod = pod.container(json!({"resources": {"limits": {"memory": "64Mi"}}})).create();
        let on_host = self.node.try_sh(&format!(
            "echo $$ >{CGROUP}/cgroup.procs; script=$(cat <<'END'\n{PREAMBLE}; echo began\n{script}\nEND\n)
             timeout 100 nsenter --target {} --mount /bin/env PATH=/bin unshare -mpf --mount-proc sh -c \"$script\"",
            self.pid
        ));
        assert!(on_host.stdout.starts_with("began"), "{on_host:?}");
        pod.wait_ended();
    }
}

impl Drop for Strangers {
    fn drop(&mut self) {
        self.node.try_sh(&format!(
            "for address in {ADDRESSES}; do ip address delete $address dev lo; done; losetup --detach /dev/{}
             kill $(<{CGROUP}/cgroup.procs); until rmdir {CGROUP}; do sleep 0.5; done",
            self.disk
        ));
    }
}
