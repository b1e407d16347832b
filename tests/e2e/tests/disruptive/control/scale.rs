//! What an agent pays for the rest of the cluster.

use tracelet_e2e::{ADMIN_NAMESPACE, Namespace, Node, Trace, api, eventually, json, nodes, unique};

const OBJECTS: usize = 2000;
const CLIENTS: usize = 8;

fn follower() -> &'static Node {
    let leader = eventually("a leader", || {
        let leases = api::list(&format!("/apis/coordination.k8s.io/v1/namespaces/{ADMIN_NAMESPACE}/leases"));
        let holder = leases.iter().find_map(|lease| lease["spec"]["holderIdentity"].as_str());
        holder.filter(|holder| !holder.is_empty()).map(str::to_owned).ok_or("no holder".into())
    });
    nodes().iter().find(|node| !leader.contains(&node.name)).expect("this test needs two nodes")
}

fn received_bytes(node: &Node) -> u64 {
    let line = node.sh(&format!("grep eth0: /proc/{}/net/dev", node.agent().pid()));
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// Returns once the agent's watch has passed everything created so far.
fn round_trip(node: &Node) {
    Trace::of("nonesuch").on(node).create().wait_for_error();
}

/// The memory in KiB and the traffic in bytes that the crowd adds. `None` if the follower came to lead meanwhile.
fn cost_of_a_crowd() -> Option<(u64, u64)> {
    let (namespace, node) = (Namespace::new("crowd"), follower());
    let (pods, traces) = (api::pods(&namespace.name), api::traces(&namespace.name));
    round_trip(node);
    let (memory, bytes) = (node.agent().memory_kib("RssAnon"), received_bytes(node));

    let elsewhere = unique("elsewhere");
    std::thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                for _ in 0..OBJECTS / CLIENTS {
                    let name = format!("{}-{}", unique("far"), unique("away"));
                    namespace.pod(&name).spec(json!({"nodeName": elsewhere})).create();
                    let trace = Trace::of("execsnoop").named(&name).in_namespace(&namespace.name);
                    api::create(&traces, &trace.spec(json!({"node": elsewhere})).into_json());
                }
            });
        }
    });
    round_trip(node);
    let grown = node.agent().memory_kib("RssAnon").saturating_sub(memory);
    let received = received_bytes(node) - bytes;
    let still_follows = follower().name == node.name;

    for collection in [&traces, &pods] {
        eventually("the crowd to go", || {
            let _ = api::admin().send_for_text("DELETE", collection, None);
            api::list(&format!("{collection}?limit=1")).is_empty().then_some(()).ok_or("some are left".into())
        });
    }
    still_follows.then_some((grown, received))
}

#[test]
fn pods_and_traces_of_other_nodes_cost_a_follower_nothing() {
    let (grown, received) = cost_of_a_crowd().or_else(cost_of_a_crowd).expect("the leader changed twice");
    println!("{grown} KiB more memory, {received} bytes received");
    // Either kind alone comes to more than a mebibyte. What remains is probes and the Lease.
    assert!(grown < 1024 && received < 768 << 10, "{grown} KiB more memory, {received} bytes received");
}
