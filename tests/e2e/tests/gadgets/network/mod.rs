//! Each node has a client in a tenant's namespace, and a server in another namespace. Most Traces are the
//! tenant's, with no filter, and the server's pod is the neighbour that must not show.
//!
//! The tests share these pods, so each uses ports of its own.

mod dns;
mod graph;
mod sockets;
mod tcp;

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use tracelet_e2e::*;

/// The server's TCP sink and UDP echo.
const SINK: u16 = 7000;

struct Site {
    node: &'static Node,
    tenant: Namespace,
    client: Pod,
    server: Pod,
    _others: Namespace,
}

fn site(node: &'static Node) -> &'static Site {
    static SITES: LazyLock<BTreeMap<&str, OnceLock<Site>>> =
        LazyLock::new(|| nodes().iter().map(|node| (node.name.as_str(), OnceLock::new())).collect());
    SITES[node.name.as_str()].get_or_init(|| Site::new(node))
}

fn on_each_site(test: impl Fn(&'static Site) + Sync) {
    on_each_node(|node| test(site(node)));
}

impl Site {
    fn new(node: &'static Node) -> Self {
        let (tenant, others) = (Namespace::new("net-tenant"), Namespace::new("net-others"));
        let may_set_options = json!({"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}});
        let pod = |namespace: &Namespace, name| {
            namespace.pod(name).on(node).crun().label("app", name).container(may_set_options.clone())
        };
        let client = pod(&tenant, "client").create();
        let server = pod(&others, "server").command(&["/bin/workload", "network", "serve"]).create();
        client.wait_running();
        wait_ready(&server);
        Self { node, tenant, client, server, _others: others }
    }

    fn tenant_trace(&self, gadget: &str) -> TraceBuilder {
        Trace::of(gadget).on(self.node).in_namespace(&self.tenant.name)
    }

    /// Has the neighbour act, then the client, and gives what the client printed.
    fn act_after_neighbour(&self, actions: &str) -> Vec<Value> {
        act(&self.server, actions);
        act(&self.client, actions)
    }

    /// Stops a tenant's Trace, checks that it holds nothing foreign and lost nothing, and gives its events.
    fn finish(&self, trace: &Trace) -> Vec<Value> {
        assert_eq!(trace.stop()["events"]["lost"], 0);
        let events = trace.events();
        assert!(events.iter().all(|event| event["k8s"]["namespace"] == self.tenant.name), "{events:#?}");
        events
    }
}

/// Runs actions that are joined by ` + `, and gives what they printed.
fn act(pod: &Pod, actions: &str) -> Vec<Value> {
    json_lines(&pod.workload(&["network"].into_iter().chain(actions.split(' ')).collect::<Vec<_>>()))
}

/// Gives what the pod's command has printed.
fn wait_ready(pod: &Pod) -> Vec<Value> {
    json_lines(&pod.wait_for_log("ready"))
}

fn matching(events: &[Value], wanted: Value) -> Vec<&Value> {
    events.iter().filter(|event| includes(event, &wanted)).collect()
}

#[track_caller]
fn only(events: &[Value], wanted: Value) -> &Value {
    let found = matching(events, wanted.clone());
    assert!(found.len() == 1, "{} match {wanted} in\n{}", found.len(), shown(events));
    found[0]
}

#[track_caller]
fn first(events: &[Value], wanted: Value) -> &Value {
    let found = matching(events, wanted.clone());
    assert!(!found.is_empty(), "nothing matches {wanted} in\n{}", shown(events));
    found[0]
}

fn shown(events: &[Value]) -> String {
    let mut events = events.to_vec();
    events.iter_mut().for_each(|event| merge(event, json!({"runtime": null})));
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn end(address: &str, port: impl Into<Value>) -> Value {
    json!({"addr": address, "version": if address.contains(':') { 6 } else { 4 }, "port": port.into()})
}

/// The inode number of the pod's `net` or `mnt` namespace.
fn namespace_id(pod: &Pod, kind: &str) -> u64 {
    pod.exec(&["/bin/stat", "-Lc%i", &format!("/proc/self/ns/{kind}")]).trim().parse().unwrap()
}
