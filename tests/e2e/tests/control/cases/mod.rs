mod file_mode;
mod lifecycle;
mod manifests;
mod rules;
mod tenant;

use std::sync::LazyLock;

use tracelet_e2e::{Namespace, Pod, Trace, TraceBuilder, Value, any_node, json, unique};

const FINALIZER: &str = "gadget.kinvolk.io/finalizer";
const OPERATION: &str = "gadget.kinvolk.io/operation";

/// A tenant's namespace with one pod, which no test floods.
fn home() -> &'static (Namespace, Pod) {
    static HOME: LazyLock<(Namespace, Pod)> = LazyLock::new(|| {
        let namespace = Namespace::new("control");
        let pod = namespace.pod("web").label("app", "web").crun().start();
        // A snapshot taken before the agent has identified the container would miss it.
        let probe = Trace::of("execsnoop").on(any_node()).pod(&pod).start();
        probe.wait_for_status(json!({"containers": 1}));
        (namespace, pod)
    });
    &HOME
}

fn pod() -> &'static Pod {
    &home().1
}

fn execs() -> TraceBuilder {
    Trace::of("execsnoop").on(any_node()).pod(pod())
}

/// Runs a command that no other test runs, and returns what its event includes.
fn leave_mark(pod: &Pod) -> Value {
    let mark = unique("mark");
    pod.exec(&["/bin/true", &mark]);
    json!({"args": ["/bin/true", mark]})
}

fn count(events: &[Value], mark: &Value) -> usize {
    events.iter().filter(|event| tracelet_e2e::includes(event, mark)).count()
}

fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
