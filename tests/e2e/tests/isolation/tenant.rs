//! A namespace whose two pods only hold a few sockets. One is in the node's network.

use tracelet_e2e::*;

use crate::strangers::{MARK, PORT};

const PODS: [&str; 2] = ["own", "exposed"];
const SSH_PORT: u16 = 22;

pub struct Tenant {
    pub namespace: Namespace,
    /// As the node has them.
    pids: [u32; 2],
}

impl Tenant {
    pub fn start(node: &Node) -> Self {
        let namespace = Namespace::new("tenant");
        let pids = PODS.map(|name| {
            let pod = namespace.pod(name).on(node).crun().command(&["/bin/workload", "network", "hold", "7300"]);
            let pod = pod.spec(json!({"hostNetwork": name == PODS[1]})).create();
            pod.wait_for_log("ready");
            node.try_container_pid(&pod.container_id()).unwrap()
        });
        // A new pod announces itself to the others on its bridge, which may rightly see that.
        node.sh(&format!("nsenter --target {} --net sysctl net.ipv6.conf.eth0.disable_ipv6=1", pids[0]));
        Self { namespace, pids }
    }

    /// Its pods do nothing, so they have no events. Whatever else is counted must be in rows that are theirs.
    #[track_caller]
    pub fn assert_only_its_own(&self, status: &Value, has_events: bool, what: &str) {
        let output: &str = status["output"].as_str().unwrap_or_default();
        let has_own_rows: bool = !has_events && output.contains(&self.namespace.name);
        assert!(has_own_rows || status["events"]["seen"].as_u64().unwrap_or(0) == 0, "{what}: {status:#}");
        assert!(!output.contains(MARK), "{what}: {output}");
        for document in serde_json::Deserializer::from_str(output).into_iter::<Value>().map_while(Result::ok) {
            assert!(self.owns("", &document), "{what}: {document}");
        }
    }

    fn owns(&self, key: &str, value: &Value) -> bool {
        match (key, value) {
            (_, Value::Object(members)) => members.iter().all(|(key, member)| self.owns(key, member)),
            (_, Value::Array(items)) => items.iter().all(|item| self.owns(key, item)),
            ("pid" | "tid", _) => self.pids.iter().any(|pid| value == pid),
            ("podName", _) => PODS.iter().any(|name| value == name),
            ("namespace", _) => *value == self.namespace.name,
            ("port", _) => *value != PORT && *value != SSH_PORT,
            _ => true,
        }
    }
}
