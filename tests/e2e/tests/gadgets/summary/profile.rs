use tracelet_e2e::*;

use super::{assert_saw_nothing, sums};

const HOT: &str = "workload::summary::spin::hot_loop";
const CALLER: &str = "workload::summary::spin::run";

fn items(trace: &Trace) -> Vec<Value> {
    trace.document().as_array().unwrap().clone()
}

/// The samples of the task named `comm` for which `wanted` holds.
fn samples(items: &[Value], comm: &str, wanted: impl Fn(&Value) -> bool) -> u64 {
    items.iter().filter(|item| item["comm"] == comm && wanted(item)).map(|item| item["count"].as_u64().unwrap()).sum()
}

#[test]
fn profile_is_topped_by_a_spinning_function() {
    on_each_node(|node| {
        let (name, elsewhere) = (unique("spin"), Namespace::new("profile"));
        let of_target = || Trace::of("profile").on(node).in_namespace(SHARED_NAMESPACE).pod(node.target());
        let trace = of_target().start();
        let folded = of_target().param("user", "").param("format", "folded").param("frequency", "199").start();
        let stranger = Trace::of("profile").on(node).in_namespace(&elsewhere.name).param("user", "").start();
        node.neighbour().workload(&["summary", "spin", &name, "300"]);
        node.target().workload(&["summary", "spin", &name, "3000"]);
        folded.stop();
        let status = trace.stop();
        assert_saw_nothing(&stranger, "[]");

        let items = items(&trace);
        let [kept] = sums(&items, json!({"k8s": {"podName": node.target().name}}), ["count"]);
        assert_includes(&status, json!({"state": "Completed", "events": {"kept": kept}}));
        assert!(items.is_sorted_by_key(|item| item["count"].as_u64()));
        let hot = samples(&items, &name, |item| item["userStack"][0] == HOT && item["userStack"][1] == CALLER);
        let reading = samples(&items, &name, |item| item["kernelStack"].to_string().contains("\"vfs_read\""));
        for other in items.iter().map(|item| &item["userStack"][0]).filter(|&leaf| leaf != HOT) {
            assert!(hot > samples(&items, &name, |item| item["userStack"][0] == *other), "{other} has more than {hot}");
        }
        assert!(hot > 0 && reading > 0, "{hot} samples in the loop, {reading} in the kernel's read");

        let text = folded.output();
        let root = format!("{SHARED_NAMESPACE}/{}/main;{name};", node.target().name);
        let (stack, count) = text.lines().rfind(|line| line.starts_with(&root)).unwrap().rsplit_once(' ').unwrap();
        assert!(stack.ends_with(&format!(";{CALLER};{HOT}")) && !text.contains("_[k]"), "{text}");
        assert!(count.parse::<u64>().unwrap() > hot, "{count} samples at 199 Hz, {hot} at 49");
    });
}

#[test]
fn profile_names_the_functions_of_processes_that_have_ended() {
    on_each_node(|node| {
        let name = unique("brief");
        let of_pod = || Trace::of("profile").on(node).pod(node.neighbour()).param("frequency", "199");
        let trace = of_pod().param("user", "true").param("kernel", "false").start();
        let bare = of_pod().param("user", "").param("kernel", "").start();
        // Each lives for less than the time between two of the agent's looks.
        node.neighbour().sh(&format!("for round in $(seq 12); do workload summary spin {name} 60; done"));
        trace.stop();
        bare.stop();

        let (items, bare) = (items(&trace), items(&bare));
        let hot = samples(&items, &name, |item| item["userStack"][0] == HOT);
        let unnamed = samples(&items, &name, |item| item["userStack"][0].to_string().starts_with("\"["));
        assert!(hot > unnamed, "{hot} samples in the loop, {unnamed} without a name");
        assert!(samples(&bare, &name, |_| true) > 0);
        assert!(bare.iter().all(|item| includes(item, &json!({"userStack": [], "kernelStack": []}))), "{bare:?}");
    });
}
