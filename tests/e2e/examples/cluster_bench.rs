//! What a cluster-wide Trace costs the leader and the API server: `cluster_bench NODES...`.
//!
//! The deployed agents and the API server are real. The nodes are simulated: this program plays their
//! agents, and fills each one's share of the output.

use std::time::Instant;

use tracelet_e2e::simulated::{SimulatedNode, children};
use tracelet_e2e::*;

const OPERATION: &str = "gadget.kinvolk.io/operation";

/// The agents are the only ServiceAccount at work in the test cluster.
fn requests_by_agents() -> u64 {
    let metrics = api::admin().send_for_text("GET", "/metrics", None).unwrap();
    let series = r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="service-accounts""#;
    let line = metrics.lines().find(|line| line.starts_with(series)).unwrap();
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

fn stored_size(text: &str) -> usize {
    json!(text).to_string().len() - 2
}

fn full_status(child: &Value) -> Value {
    let share = child["metadata"]["annotations"]["gadget.kinvolk.io/output-bytes"].as_str().unwrap();
    let line = || {
        let time = fastrand::u64(1 << 60..1 << 61);
        format!("{}\n", json!({"k8s": {"node": child["spec"]["node"]}, "timestamp": time, "args": ["x".repeat(400)]}))
    };
    let kept = share.parse::<usize>().unwrap() / stored_size(&line());
    let output: String = (0..kept).map(|_| line()).collect();
    json!({"state": "Stopped", "output": output, "events": {"seen": kept + 1, "kept": kept, "omitted": 1}})
}

/// Asks for an operation and answers it for every node. Returns the parent's status.
fn operate(trace: &Trace, operation: &str, nodes: usize, status: fn(&Value) -> Value) -> Value {
    trace.patch(json!({"metadata": {"annotations": {OPERATION: operation}}}));
    let mut answered = 0;
    eventually_within(600, "every node to be asked", || {
        for child in children(trace).iter().filter(|child| child["metadata"]["annotations"][OPERATION] == operation) {
            let path = format!("{}/{}", api::traces(&trace.namespace), child["metadata"]["name"].as_str().unwrap());
            let mut status = status(child);
            status["observedGeneration"] = child["metadata"]["generation"].clone();
            api::patch(&format!("{path}/status"), &json!({"status": status}));
            api::patch(&path, &json!({"metadata": {"annotations": {OPERATION: null}}}));
            answered += 1;
        }
        if answered == nodes { Ok(()) } else { Err(format!("{answered} nodes")) }
    });
    trace.wait_for_status(json!({"lastOperation": {"name": operation}, "nodes": {"ready": nodes}}))
}

/// A start fails if the leader has yet to hear of the agents. It hears of them in the order of their creation.
fn wait_until_the_leader_knows(newest: &SimulatedNode) {
    api::patch(&format!("/api/v1/nodes/{}", newest.name), &json!({"metadata": {"labels": {"newest": newest.name}}}));
    let trace =
        Trace::of("execsnoop").spec(json!({"nodeSelector": {"newest": newest.name}, "runMode": "Auto"})).create();
    eventually("the newest node's Trace", || children(&trace).pop().ok_or_else(String::new));
}

fn main() {
    let pool = unique("bench");
    let mut simulated = Vec::new();
    println!("| Nodes | Requests | Leader's peak memory over idle | Output | Seconds |\n|---|---|---|---|---|");
    let lease = "/apis/coordination.k8s.io/v1/namespaces/gadget/leases/tracelet-leader";
    let holder = api::get(lease)["spec"]["holderIdentity"].take();
    let node = nodes().iter().find(|node| holder == node.name).unwrap();
    let idle = node.agent().memory_kib("VmRSS");
    node.agent().reset_peak_rss();
    for count in std::env::args().skip(1).map(|count| count.parse().unwrap()) {
        simulated.resize_with(count, || {
            let mut node = SimulatedNode::new(&pool);
            node.add_agent_pod();
            node
        });
        wait_until_the_leader_knows(simulated.last().unwrap());
        let trace = Trace::of("execsnoop").spec(json!({"nodeSelector": {"pool": pool}})).create();
        let (began, requests) = (Instant::now(), requests_by_agents());
        operate(&trace, "start", count, |_| json!({"state": "Started"}));
        let status = operate(&trace, "stop", count, full_status);
        let (seconds, requests) = (began.elapsed().as_secs(), requests_by_agents() - requests);

        let output = status["output"].as_str().unwrap();
        let number = |key: &str| status["events"][key].as_u64().unwrap();
        assert!(stored_size(output) <= 256 << 10);
        assert_eq!(
            (number("kept"), number("seen")),
            (output.lines().count() as u64, number("kept") + number("omitted"))
        );
        assert_eq!(api::get(lease)["spec"]["holderIdentity"], holder, "the leader changed");
        let memory = node.agent().memory_kib("VmHWM").saturating_sub(idle) as f64 / 1024.0;
        println!("| {count} | {requests} | {memory:.1} MiB | {} KiB | {seconds} |", stored_size(output) >> 10);
    }
}
