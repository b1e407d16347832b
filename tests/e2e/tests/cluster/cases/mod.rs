mod custom_kinds;
mod merging;
mod missing_nodes;

use tracelet_e2e::{Trace, TraceBuilder, json};

/// A cluster-wide Trace that leaves out the simulated nodes of tests running beside it.
fn on_real_nodes(gadget: &str) -> TraceBuilder {
    Trace::of(gadget).spec(json!({"nodeSelector": {"kubernetes.io/os": "linux"}}))
}
