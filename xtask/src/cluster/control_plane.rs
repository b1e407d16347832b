//! etcd, the API server, the controller manager and the scheduler, with their credentials.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::Cluster;
use crate::shell::Run;
use crate::{daemon, setup};

/// The `kubernetes` Service's address. QEMU forwards it to the API server, so no kube-proxy runs.
pub const SERVICE_ADDRESS: &str = "10.0.2.129";
const SERVICE_RANGE: &str = "10.0.2.128/25";
const API_SERVER: &str = "kube-apiserver";

/// Beside runc. Each is the name of a program on the nodes, and of a RuntimeClass.
pub const OTHER_RUNTIMES: [&str; 2] = ["crun", "runc-under-conmon"];

/// Without the node lifecycle controller, a starved guest keeps its pods.
const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,daemonset,deployment,garbagecollector,job,\
    namespace,podgc,replicaset,resourcequota,root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset";

impl Cluster {
    pub(super) fn start_control_plane(&self) -> Result<()> {
        self.write_credentials()?;
        let (clients, peers) = (self.etcd_url(), format!("http://127.0.0.1:{}", self.port + 2));
        self.start(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --log-level=warn --listen-peer-urls={peers}
                 --listen-client-urls={clients} --advertise-client-urls={clients}"
            ),
        )?;
        self.start_api_server()?;
        let common = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
        self.start("kube-scheduler", common)?;
        self.start(
            "kube-controller-manager",
            &format!(
                "{common} --controllers={CONTROLLERS} --root-ca-file=ca.pem
                 --service-account-private-key-file=server.key"
            ),
        )?;
        OTHER_RUNTIMES.iter().try_for_each(|name| {
            self.create(&json!({
                "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
                "metadata": {"name": name}, "handler": name,
            }))
        })
    }

    pub(super) fn create(&self, object: &serde_json::Value) -> Result<()> {
        self.kubectl(&["create", "--validate=false", "--filename=-"]).feed(&object.to_string()).map(drop)
    }

    /// Starts the API server unless it runs, and waits until it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        if daemon::pid(&self.folder, API_SERVER).is_some() {
            return Ok(());
        }
        self.start(
            API_SERVER,
            &format!(
                "--etcd-servers={} --bind-address=127.0.0.1 --secure-port={}
                 --advertise-address={SERVICE_ADDRESS} --service-cluster-ip-range={SERVICE_RANGE}
                 --endpoint-reconciler-type=none --allow-privileged
                 --disable-admission-plugins=TaintNodesByCondition
                 --tls-cert-file=server.pem --tls-private-key-file=server.key
                 --token-auth-file=tokens.csv --authorization-mode=Node,RBAC
                 --service-account-issuer=https://kubernetes.default.svc
                 --service-account-key-file=server.pem --service-account-signing-key-file=server.key
                 --kubelet-preferred-address-types=ExternalIP
                 --kubelet-client-certificate=server.pem --kubelet-client-key=server.key",
                self.etcd_url(),
                self.port,
            ),
        )?;
        daemon::wait_ready(&self.folder, API_SERVER, || self.kubectl(&["get", "--raw=/readyz"]).read())
    }

    pub fn stop_api_server(&self) -> Result<()> {
        daemon::stop(&self.folder, API_SERVER)
    }

    fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port + 1)
    }

    fn start(&self, program: &str, flags: &str) -> Result<()> {
        let mut command = Command::new(setup::tool(program));
        command.args(flags.split_whitespace()).env("GOGC", "300");
        daemon::start(&self.folder, program, self.lifetime, &mut command)
    }

    fn write_credentials(&self) -> Result<()> {
        let certificate = |options: &str| {
            Command::new("openssl")
                .args("req -x509 -noenc -days 365 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '))
                .args(options.split_whitespace())
                .current_dir(&self.folder)
                .read()
        };
        certificate("-subj /CN=tracelet-test-ca -keyout ca.key -out ca.pem")?;
        certificate(&format!(
            "-subj /CN=kube-apiserver -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,IP:{SERVICE_ADDRESS}"
        ))?;

        let mut tokens = format!("{},admin,admin,system:masters\n", self.token);
        for node in &self.nodes {
            tokens += &format!("{},system:node:{name},{name},system:nodes\n", node.token, name = node.name);
        }
        fs::write(self.folder.join("tokens.csv"), tokens)?;
        let authority = self.folder.join("ca.pem").display().to_string();
        let config = kubeconfig(&format!("127.0.0.1:{}", self.port), &authority, &self.token);
        Ok(fs::write(self.kubeconfig(), config)?)
    }
}

pub fn kubeconfig(server: &str, authority_file: &str, token: &str) -> String {
    let cluster = json!({"server": format!("https://{server}"), "certificate-authority": authority_file});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    });
    format!("{config:#}\n")
}
