//! The selection follows a pod as it changes.

use tracelet_e2e::*;

use super::commands;

#[test]
fn events_begin_and_end_with_a_label_and_outlast_a_restart() {
    let (node, namespace) = (any_node(), Namespace::new("labels"));
    let pod = namespace.pod("web").crun().spec(json!({"restartPolicy": "Always", "hostNetwork": true}));
    let pod = pod.command(&["/bin/sleep", "1d"]).start();
    let filter = json!({
        "namespace": format!("elsewhere , {}", namespace.name),
        "labelExpressions": [
            {"key": "tier", "operator": "In", "values": ["web", "api"]},
            {"key": "muted", "operator": "DoesNotExist"},
        ],
    });
    let trace = Trace::of("execsnoop").on(node).filter(filter).start();
    let relabel = |labels: Value, containers: u32| {
        pod.patch(json!({"metadata": {"labels": labels}}));
        trace.wait_for_status(json!({"containers": containers}));
    };

    pod.exec(&["/bin/echo", "before"]);
    relabel(json!({"tier": "web"}), 1);
    pod.exec(&["/bin/echo", "labelled"]);
    let old = pod.container_id();
    node.sh(&format!("kill -s KILL {}", node.try_container_pid(&old).unwrap()));
    let restarted = trace.wait_for_event(json!({"args": ["/bin/sleep", "1d"], "k8s": {"podLabels": {"tier": "web"}}}));
    assert_ne!(restarted["runtime"]["containerId"], old);
    api::wait_for(&pod.path(), "the restart", |pod| {
        includes(&pod["status"]["containerStatuses"][0], &json!({"restartCount": 1, "ready": true}))
    });
    trace.wait_for_status(json!({"containers": 1}));
    relabel(json!({"tier": null}), 0);
    pod.exec(&["/bin/echo", "after"]);

    trace.stop();
    assert_eq!(commands(&trace.events()), ["main /bin/echo labelled", "main /bin/sleep 1d"]);
}
