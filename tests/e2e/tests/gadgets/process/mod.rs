//! `execsnoop`, `opensnoop` and `process-collector`, and the example Traces of all gadgets.

mod examples;
mod execsnoop;
mod opensnoop;
mod process_collector;

use tracelet_e2e::{Node, Pod, Value, assert_includes, json};

/// Checks that every event names `pod` in full, so that none is a neighbour's or the host's.
#[track_caller]
fn assert_all_from(events: &[Value], pod: &Pod, node: &Node) {
    let identity = json!({
        "type": "normal",
        "runtime": {
            "runtimeName": "containerd",
            "containerId": pod.container_id(),
            "containerName": "main",
            "containerImageName": tracelet_e2e::IMAGE,
        },
        "k8s": {
            "node": node.name,
            "namespace": pod.namespace,
            "podName": pod.name,
            "containerName": "main",
            "podLabels": pod.get()["metadata"]["labels"],
        },
    });
    events.iter().for_each(|event| assert_includes(event, identity.clone()));
}

#[track_caller]
fn assert_each_includes(events: &[&Value], expected: &[Value]) {
    assert_eq!(events.len(), expected.len(), "{events:#?}");
    events.iter().zip(expected).for_each(|(event, expected)| assert_includes(event, expected.clone()));
}
