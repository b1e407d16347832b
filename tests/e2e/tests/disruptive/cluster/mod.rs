//! A change of leader, and the load that other nodes put on a follower.

#[path = "../../cluster/cases/simulated.rs"]
mod simulated;

use simulated::{SimulatedNode, children};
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
    trace.wait_for("the run to be resumed", |status| {
        status["operationWarning"].as_str().is_some_and(|text| text.contains("gap"))
    });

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

#[test]
fn pods_and_traces_of_other_nodes_cost_a_follower_nothing() {
    let objects = std::env::var("TRACELET_OTHER_OBJECTS").map_or(300, |count| count.parse().unwrap());
    let follower = nodes().iter().find(|node| node.name != leader().name).expect("this test needs two nodes");
    let (agent, namespace) = (follower.agent(), Namespace::new("elsewhere"));
    let mut elsewhere = SimulatedNode::new("elsewhere");
    elsewhere.add_agent_pod();
    let received = || -> u64 {
        let line = follower.sh(&format!("grep eth0: /proc/{}/net/dev", agent.pid()));
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let (memory, traffic) = (agent.memory_kib("RssAnon"), received());

    let (pods, traces) = (api::pods(&namespace.name), api::traces(&namespace.name));
    for number in 0..objects {
        let name = format!("object-{number}");
        namespace.pod(&name).spec(json!({"nodeName": elsewhere.name})).create();
        let trace = Trace::of("execsnoop").named(&name).in_namespace(&namespace.name);
        api::create(&traces, &trace.spec(json!({"node": elsewhere.name})).into_json());
    }
    let (more_memory, more_traffic) = (agent.memory_kib("RssAnon").saturating_sub(memory), received() - traffic);
    for collection in [traces, pods] {
        eventually_within(300, "the objects to go", || {
            api::admin().send_for_text("DELETE", &collection, None).map_err(|error| error.to_string())
        });
    }
    println!("{more_memory} KiB more memory, {more_traffic} bytes received");
    // Each pod and Trace that it heard of would add over 2 KB.
    assert!(more_traffic < 1000 * objects, "received {more_traffic} bytes");
    assert!(more_memory < 1024, "grew by {more_memory} KiB");
}
