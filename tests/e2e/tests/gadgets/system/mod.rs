//! Each test traces from a tenant's namespace with no filter, while a neighbour in another does the same.

mod files;
mod memory;
mod mounts;
mod permissions;
mod signals;

use std::sync::{LazyLock, OnceLock};

use tracelet_e2e::*;

/// Answers SIGUSR2 with SIGURG to itself: a sender whose process id the node knows beforehand.
const SCRIPT: &str = "trap 'kill -URG 1' USR2; while true; do /bin/sleep 1000d & wait; done";

/// A privileged pod, alone on its node in a namespace that these tests share.
fn tenant_pod(node: &Node) -> &'static Pod {
    static NAMESPACE: LazyLock<Namespace> = LazyLock::new(|| Namespace::new("system"));
    static PODS: LazyLock<Vec<OnceLock<Pod>>> = LazyLock::new(|| nodes().iter().map(|_| OnceLock::new()).collect());
    let place = nodes().iter().position(|other| other.name == node.name).unwrap();
    PODS[place].get_or_init(|| NAMESPACE.pod(&node.name).on(node).privileged().crun().script(SCRIPT).start())
}

fn tenant_trace(gadget: &str, node: &Node) -> TraceBuilder {
    Trace::of(gadget).on(node).in_namespace(&tenant_pod(node).namespace)
}

/// One run of a workload action in the tenant's pod, told from others by its task name.
struct Action {
    mark: String,
    printed: String,
}

impl Action {
    fn run(node: &Node, action: &str, arguments: &[&str]) -> Self {
        let mark = unique("mark");
        let printed = tenant_pod(node).workload(&[&["system", action, &mark], arguments].concat());
        Self { mark, printed }
    }

    /// The neighbour does the same, under the same name.
    fn run_with_neighbour(node: &Node, action: &str, arguments: &[&str]) -> Self {
        let own = Self::run(node, action, arguments);
        node.privileged_neighbour().workload(&[&["system", action, &own.mark], arguments].concat());
        own
    }

    fn numbers(&self) -> Vec<i64> {
        self.printed.split_whitespace().map(|word| word.parse().unwrap()).collect()
    }

    fn among(&self, events: &[Value]) -> Vec<Value> {
        events.iter().filter(|event| event["comm"] == *self.mark).cloned().collect()
    }
}

/// Replaces the parameters of a running Trace, and waits until they apply.
fn set_parameters(trace: &Trace, parameters: Value) {
    let mut patch = trace.get()["spec"]["parameters"].as_object().cloned().unwrap_or_default();
    patch.values_mut().for_each(|value| *value = Value::Null);
    patch.extend(parameters.as_object().cloned().unwrap());
    let edited = trace.patch(json!({"spec": {"parameters": patch}}));
    trace.wait_for_status(json!({"observedGeneration": edited["metadata"]["generation"], "state": "Started"}));
}

/// Stops the Trace, and gives its events: none may be missing, and all must be `pod`'s.
#[track_caller]
fn finish(trace: &Trace, pod: &Pod) -> Vec<Value> {
    assert_includes(&trace.stop(), json!({"state": "Stopped", "events": {"omitted": 0, "lost": 0}}));
    let events = trace.events();
    for event in &events {
        let k8s = json!({"namespace": pod.namespace, "podName": pod.name, "containerName": "main"});
        assert_includes(event, json!({"type": "normal", "k8s": k8s}));
    }
    events
}

/// There are just as many events as expected, and each includes its counterpart.
#[track_caller]
fn assert_sequence(events: &[Value], expected: &[Value]) {
    assert_eq!(events.len(), expected.len(), "expected {expected:#?}\nbut got {events:#?}");
    for (event, expected) in events.iter().zip(expected) {
        assert_includes(event, expected.clone());
    }
}
