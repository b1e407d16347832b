//! The black box, with real programs that fail. Some of the tests restart an agent, so they run one at a time.

mod causes;
mod keeping;

use tracelet_e2e::*;

fn black_box(namespace: &Namespace, node: &Node) -> TraceBuilder {
    Trace::of("blackbox").on(node).filter(json!({"namespace": namespace.name}))
}

fn program(namespace: &Namespace, name: &str, node: &Node, script: &str) -> PodBuilder {
    namespace.pod(name).on(node).crun().with_programs().script(script)
}

#[track_caller]
fn incident_of(trace: &Trace, pod: &str) -> Value {
    trace.wait_for_event(json!({"k8s": {"podName": pod}}))
}

#[track_caller]
fn assert_has(list: &Value, item: Value) {
    assert!(list.as_array().into_iter().flatten().any(|own| includes(own, &item)), "no {item} in {list:#}");
}

/// What `kubectl describe pod` shows of the black box.
#[track_caller]
fn note_on(pod: &Pod) -> String {
    let selector = format!("fieldSelector=involvedObject.name%3D{},reason%3DIncident", pod.name);
    eventually("the pod's Event", || {
        let events = api::list(&format!("/api/v1/namespaces/{}/events?{selector}", pod.namespace));
        events.first().map(|event| event["message"].as_str().unwrap().to_owned()).ok_or(String::new())
    })
}
