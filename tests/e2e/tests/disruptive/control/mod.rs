mod config;
mod crowding;
mod outages;
mod residue;
mod scale;

use std::collections::BTreeSet;

use tracelet_e2e::{
    CONFIG, ConfigChange, Pod, Trace, TraceBuilder, Value, any_node, eventually, includes, json, unique,
};

const OPERATION: &str = "gadget.kinvolk.io/operation";

fn execs() -> TraceBuilder {
    Trace::of("execsnoop").on(any_node()).pod(any_node().neighbour())
}

/// Runs a command that nothing else runs, and returns what its event includes.
fn leave_mark(pod: &Pod) -> Value {
    let mark = unique("mark");
    pod.exec(&["/bin/true", &mark]);
    json!({"args": ["/bin/true", mark]})
}

fn count(trace: &Trace, mark: &Value) -> usize {
    trace.events().iter().filter(|event| includes(event, mark)).count()
}

/// The node's BPF programs and maps, by kind and id.
fn loaded() -> BTreeSet<String> {
    // Runtimes and systemd load cgroup programs of their own, and bpftool a few maps to probe with.
    let foreign = |object: &Value| {
        let name = object["name"].as_str().unwrap_or_default();
        object["type"].as_str().unwrap().starts_with("cgroup_")
            || name.starts_with("libbpf")
            || name.starts_with("pid_iter")
            // The agent's table of cgroups moves to a larger map as it grows.
            || object["pinned"].to_string().contains("/runs/cgroups/table")
    };
    let of_kind = |kind: &'static str| {
        let objects = any_node().bpf_objects(kind).into_iter().filter(move |object| !foreign(object));
        objects.map(move |object| format!("{kind} {} {}", object["id"], object["name"]))
    };
    of_kind("prog").chain(of_kind("map")).collect()
}

fn wait_until_nothing_is_loaded_beyond(baseline: &BTreeSet<String>) {
    eventually("programs and maps to be unloaded", || {
        let left: Vec<_> = loaded().difference(baseline).cloned().collect();
        left.is_empty().then_some(()).ok_or(left.join(", "))
    });
}
