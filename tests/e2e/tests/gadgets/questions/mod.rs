//! The parameters that gadgets have in common.

mod conditions;
mod context;
mod groups;
mod host;
mod secrets;

use tracelet_e2e::*;

/// A tenant's pod of the test's own, so that the Trace sees nothing but what the test does.
fn own_pod(node: &Node) -> (Namespace, Pod) {
    let namespace = Namespace::new("ask");
    let pod = namespace.pod("web").on(node).crun().start();
    (namespace, pod)
}

fn tenant_trace(gadget: &str, node: &Node, namespace: &Namespace) -> TraceBuilder {
    Trace::of(gadget).on(node).in_namespace(&namespace.name)
}

fn each<'a>(events: &'a [Value], key: &str) -> Vec<&'a Value> {
    events.iter().map(|event| &event[key]).collect()
}
