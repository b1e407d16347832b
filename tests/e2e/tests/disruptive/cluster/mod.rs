//! A change of leader.

use tracelet_e2e::simulated::children;
use tracelet_e2e::*;

fn leader() -> &'static Node {
    eventually("a leader", || {
        let lease =
            api::find("/apis/coordination.k8s.io/v1/namespaces/gadget/leases/tracelet-leader").unwrap_or_default();
        nodes().iter().find(|node| lease["spec"]["holderIdentity"] == node.name).ok_or(lease["spec"].to_string())
    })
}

/// One pod on each node, also during a rollout.
fn deployment(namespace: &Namespace, command: &[&str]) -> Value {
    let selector = json!({"matchLabels": {"app": "web"}});
    let apart = json!([{"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}]);
    let pod = namespace.pod("web").crun().command(command).spec(json!({
        "nodeName": null,
        "hostNetwork": true,
        "restartPolicy": "Always",
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
    }));
    json!({"metadata": {"name": "web"}, "spec": {
        "replicas": nodes().len(),
        "selector": selector,
        "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": nodes().len()}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod.into_json()["spec"]},
    }})
}

#[test]
fn a_deployment_is_traced_through_a_killed_leader_and_a_rollout() {
    assert!(nodes().len() > 1, "this test needs `cargo xtask cluster up --nodes 2`");
    let namespace = Namespace::new("rollout");
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", namespace.name);
    let trace = Trace::of("execsnoop")
        .in_namespace(&namespace.name)
        .filter(json!({"workload": {"kind": "deploy", "name": "web"}}));
    let trace = trace.spec(json!({"nodeSelector": {"kubernetes.io/os": "linux"}})).start();
    let count = nodes().len();
    trace.wait_for_status(json!({"nodes": {"started": count}}));
    let uids = || children(&trace).iter().map(|child| child["metadata"]["uid"].clone()).collect::<Vec<_>>();
    let first_children = uids();
    api::create(&deployments, &deployment(&namespace, &["/bin/sleep", "1d"]));
    trace.wait_for_status(json!({"events": {"kept": count}}));

    // A leader that is only killed is back before its Lease has run out.
    let old = leader();
    let frozen = old.agent().freeze();
    trace.annotate("start");
    eventually("another leader", || if leader().name == old.name { Err(old.name.clone()) } else { Ok(()) });
    old.agent().signal("KILL");
    drop(frozen);
    trace.wait_for_status(json!({"lastOperation": {"count": 2}, "nodes": {"started": count}}));
    old.agent().wait_ready();

    api::patch(&format!("{deployments}/web"), &deployment(&namespace, &["/bin/sleep", "2d"]));
    trace.wait_for_status(json!({"events": {"kept": 2 * count}}));
    assert_includes(&trace.stop(), json!({"state": "Stopped", "events": {"seen": 2 * count, "lost": 0}}));
    let events = trace.events();
    assert!(events.is_sorted_by_key(|event| event["timestamp"].as_i64().unwrap()));
    for (version, events) in ["1d", "2d"].iter().zip(events.chunks(count)) {
        for node in nodes() {
            let origin = json!({"node": node.name, "owner": {"kind": "Deployment", "name": "web"}});
            let expected = json!({"args": ["/bin/sleep", version], "k8s": origin});
            assert!(events.iter().any(|event| includes(event, &expected)), "no {expected} in {events:?}");
        }
    }
    old.agent().wait_ready();
    assert_eq!(uids(), first_children);
    for child in children(&trace) {
        assert_includes(&child["status"]["lastOperation"], json!({"name": "stop", "count": 2}));
    }
}
