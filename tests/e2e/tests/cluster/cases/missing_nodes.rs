//! Nodes that are unknown, have no agent, join late or vanish.

use tracelet_e2e::*;

use tracelet_e2e::simulated::{SimulatedNode, children};

#[test]
fn a_trace_that_no_agent_serves_says_so_and_can_be_deleted() {
    let node = SimulatedNode::new("bare");
    let name = node.name.clone();
    let finalizers = json!({"finalizers": ["gadget.kinvolk.io/finalizer"]});
    let on_the_node = || Trace::of("execsnoop").spec(json!({"node": name})).metadata(finalizers.clone()).create();
    let (first, second) = (on_the_node(), on_the_node());
    first.wait_for_status(json!({"operationError": format!("Node {name:?} has no ready agent")}));
    first.delete();
    drop(node);
    second.wait_for_status(json!({"operationError": format!("Node {name:?} does not exist")}));
    second.delete();
}

#[test]
fn a_node_that_joins_is_given_the_run_and_is_named_when_it_vanishes() {
    let real = any_node();
    let pod = real.neighbour();
    let key = unique("group");
    let label = |node: &str, value: Value| {
        api::patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"labels": {&key: value}}}))
    };
    let filter = json!({"namespace": pod.namespace, "labels": {"role": "neighbour"}});
    let trace = Trace::of("execsnoop").filter(filter).spec(json!({"nodeSelector": {&key: "yes"}})).start();
    trace.wait_for_status(json!({"state": "Started", "nodes": {"total": 0}}));

    label(&real.name, json!("yes"));
    trace.wait_for_status(json!({"nodes": {"total": 1, "started": 1}}));
    let mut simulated = SimulatedNode::new("joining");
    let name = simulated.name.clone();
    label(&name, json!("yes"));
    trace.wait_for_status(json!({"nodes": {"total": 2, "silent": [name]}}));
    simulated.add_agent_pod();
    eventually("the new node's Trace", || {
        let start =
            json!({"spec": {"node": name}, "metadata": {"annotations": {"gadget.kinvolk.io/operation": "start"}}});
        children(&trace).into_iter().find(|child| includes(child, &start)).ok_or_else(String::new)
    });
    drop(simulated);

    pod.exec(&["/bin/echo", &key]);
    let status = trace.stop();
    label(&real.name, Value::Null);
    let warning = format!("Partial results: no answer from {name}");
    assert_includes(
        &status,
        json!({"state": "Stopped", "nodes": {"ready": 1, "silent": [name]}, "operationWarning": warning}),
    );
    assert!(trace.output().contains(&key));
}
