//! Containers that are over before the runtime or the API server has mentioned them.

use tracelet_e2e::*;

use super::commands;

/// The pods are dealt out to the nodes, and so to both cgroup drivers. Each node uses both OCI runtimes.
#[test]
fn twenty_pods_that_only_run_true_give_twenty_events_and_other_traces_none() {
    let namespace = Namespace::new("short");
    let execsnoop = || Trace::of("execsnoop").in_namespace(&namespace.name);
    let per_node = 20 / nodes().len();
    on_each_node(|node| {
        let name = |number| format!("{}-{number}", node.name);
        let trace = execsnoop().on(node).filter(json!({"labels": {"app": "short"}})).start();
        let other_label = execsnoop().on(node).filter(json!({"labels": {"app": "other"}})).start();
        let first_only = execsnoop().on(node).filter(json!({"podName": name(0)})).start();
        let run = |number| {
            // A network of its own is most of a pod's cost.
            let pod = namespace.pod(&name(number)).on(node).label("app", "short").command(&["/bin/true"]);
            let pod = pod.spec(json!({"hostNetwork": number > 0}));
            if number % 4 == 0 { pod.create() } else { pod.crun().create() }
        };
        // Two at a time. With more, an emulated node can be so slow that the runtime never lists a sandbox
        // in time, and that pause container's exec is then rightly counted as unattributed.
        for first in (0..per_node).step_by(2) {
            for pod in (first..per_node.min(first + 2)).map(run).collect::<Vec<_>>() {
                pod.wait_ended();
                pod.delete();
            }
        }

        trace.wait_for_status(json!({"events": {"seen": per_node}}));
        let counts = |seen| json!({"events": {"seen": seen, "kept": seen, "lost": 0, "unattributed": 0}});
        assert_includes(&trace.stop(), counts(per_node));
        let events = trace.events();
        assert_eq!(commands(&events), vec!["main /bin/true"; per_node]);
        for number in 0..per_node {
            let origin = json!({"k8s": {"namespace": namespace.name, "podName": name(number)}});
            assert!(events.iter().any(|event| includes(event, &origin)), "nothing from {origin}");
        }
        assert_includes(&first_only.stop(), counts(1));
        assert_eq!(first_only.events()[0]["k8s"]["podName"], name(0));
        assert_includes(&other_label.stop(), counts(0));
    });
}
