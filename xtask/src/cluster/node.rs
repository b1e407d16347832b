//! A guest that runs containerd and the kubelet.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::control_plane::{OTHER_RUNTIMES, SERVICE_ADDRESS, kubeconfig};
use super::{Cluster, new_token};
use crate::archive::Archive;
use crate::guest::{Boot, Kernel, Processor};
use crate::image;
use crate::shell::Run;

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub kernel: Kernel,
    /// Whether systemd is the init system and the cgroup driver.
    systemd: bool,
    containerd_2: bool,
    number: u16,
    address: String,
    /// The same inside the guest and on this machine's loopback. SSH has the next port.
    kubelet_port: u16,
    pub(super) token: String,
}

impl Node {
    pub(super) fn new(number: u16, kernel: Kernel, kubelet_port: u16) -> Result<Self> {
        Ok(Self {
            name: format!("node-{number}"),
            kernel,
            // Two nodes then cover both drivers, and both versions of containerd.
            systemd: matches!(kernel, Kernel::V5_10 | Kernel::V6_12),
            containerd_2: matches!(kernel, Kernel::Tagged | Kernel::Newest),
            number,
            address: format!("10.0.2.{}", 14 + number),
            kubelet_port,
            token: new_token()?,
        })
    }

    pub(super) fn start(&self, cluster: &Cluster, processor: Processor, test_image: &[u8]) -> Result<()> {
        let mut files = Archive::new();
        let credentials = kubeconfig(SERVICE_ADDRESS, "/etc/kubernetes/ca.pem", &self.token);
        files.folder("etc/kubernetes/manifests", 0o755)?;
        files.copy("etc/kubernetes/ca.pem", &cluster.folder.join("ca.pem"))?;
        files.file("etc/kubernetes/kubeconfig", 0o600, credentials)?;
        files.file("etc/kubernetes/kubelet.json", 0o644, self.kubelet_config().to_string())?;
        files.file("etc/containerd/config.toml", 0o644, self.containerd_config())?;
        if self.containerd_2 {
            files.file("etc/containerd/use-2", 0o644, "")?;
        }
        files.file("etc/cni/net.d/pods.conflist", 0o644, self.network_config().to_string())?;
        files.file("var/tmp/test-image.tar", 0o644, test_image)?;

        let guest = cluster.guest(&self.name)?;
        let Self { address, kubelet_port: port, .. } = self;
        guest.boot(Boot {
            kernel: self.kernel,
            processor,
            systemd: self.systemd,
            address: address.clone(),
            ssh_port: port + 1,
            forwards: vec![
                format!("hostfwd=tcp:127.0.0.1:{port}-{address}:{port}"),
                format!("guestfwd=tcp:{SERVICE_ADDRESS}:443-cmd:socat STDIO TCP:127.0.0.1:{}", cluster.port),
            ],
            files,
            lifetime: cluster.lifetime,
        })?;
        // The emulated clock chip gives whole seconds only.
        guest.sh(&format!("date --set @{:.3}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64()))?;
        cluster.create(&self.object())?;
        guest.sh("/usr/local/sbin/node-join")?;
        cluster.kubectl(&["wait", "--for=condition=Ready", "--timeout=400s", "node", &self.name]).read().map(drop)
    }

    /// A kubelet with an external cloud provider leaves these addresses alone, so the API server
    /// finds it on loopback for logs and exec.
    fn object(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name},
            "status": {"addresses": [
                {"type": "InternalIP", "address": self.address},
                {"type": "ExternalIP", "address": "127.0.0.1"},
            ]},
        })
    }

    fn kubelet_config(&self) -> Value {
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "port": self.kubelet_port,
            "authentication": {
                "anonymous": {"enabled": false},
                "x509": {"clientCAFile": "/etc/kubernetes/ca.pem"},
            },
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": if self.systemd { "systemd" } else { "cgroupfs" },
            "staticPodPath": "/etc/kubernetes/manifests",
            "resolvConf": "",
            // A killed container is back in seconds, however often tests kill it.
            "featureGates": {"KubeletCrashLoopBackOffMax": true},
            "crashLoopBackOff": {"maxContainerRestartPeriod": "2s"},
            // Images cannot be pulled again, and with no threshold the kubelet gathers no statistics.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "0%"},
            // The rest keeps an idle node cheap to emulate.
            "localStorageCapacityIsolation": false,
            "makeIPTablesUtilChains": false,
            "nodeLeaseDurationSeconds": 240,
            "containerLogMonitorInterval": "1m",
            "syncFrequency": "5m",
            "volumeStatsAggPeriod": "1h",
        })
    }

    fn containerd_config(&self) -> String {
        let mut config = format!(
            r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{}"
disable_apparmor = true
stats_collect_period = 600
cni.bin_dir = "/usr/lib/cni"
"#,
            image::TEST
        );
        for runtime in ["runc"].into_iter().chain(OTHER_RUNTIMES) {
            config += &format!(
                r#"[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{runtime}]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "{runtime}", SystemdCgroup = {} }}
"#,
                self.systemd
            );
        }
        config
    }

    fn network_config(&self) -> Value {
        let subnets = [format!("10.244.{}.0/24", self.number), format!("fd00:244:{}::/64", self.number)];
        json!({
            "cniVersion": "1.0.0",
            "name": "pods",
            "plugins": [{
                "type": "bridge",
                "isGateway": true,
                "ipam": {
                    "type": "host-local",
                    "ranges": subnets.map(|subnet| json!([{"subnet": subnet}])),
                    "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}],
                },
            }],
        })
    }
}
