//! What becomes of a run as its CustomGadget, its containers and its agent change.

use tracelet_e2e::*;

use crate::{deletes, deleting};

#[test]
fn a_containers_first_event_is_seen_and_none_is_lost_while_the_agent_is_away() {
    let gadget = Declared::create("deletes", deletes());
    on_each_node(|node| {
        let namespace = Namespace::new("first");
        let trace = Trace::of(&gadget.name).on(node).filter(json!({"namespace": namespace.name}));
        let trace = trace.param("where", "file^=own").start();
        let pod = namespace.pod("web").on(node).script(&format!("{}; exec sleep 1000", deleting("own-first"))).start();
        node.neighbour().sh(&deleting("own-of-another"));
        trace.wait_for_event(json!({"file": "own-first", "ret": 0, "comm": "rm", "k8s": {"podName": "web"}}));

        let agent = node.agent();
        let away = agent.keep_away("KILL");
        pod.sh(&[deleting("own-meanwhile"), deleting("other")].join(";"));
        drop(away);
        agent.wait_ready();
        pod.sh(&deleting("own-last"));
        let status = trace.stop();
        assert_includes(&status, json!({"events": {"seen": 3, "kept": 3}, "run": {"gaps": 0}}));
        let files: Vec<Value> = trace.events().iter().map(|event| event["file"].clone()).collect();
        assert_eq!(files, ["own-first", "own-meanwhile", "own-last"]);
    });
}

#[test]
fn an_edit_of_the_probes_ends_a_run_and_a_deletion_keeps_its_output() {
    let (gadget, node) = (Declared::create("deletes", deletes()), any_node());
    let trace = |mode: &str| Trace::of(&gadget.name).pod(node.target()).spec(json!({"runMode": mode}));
    let (manual, auto) = (trace("Manual").on(node).start(), trace("Auto").create());
    auto.wait_for_status(json!({"state": "Started", "nodes": {"started": 1}}));
    gadget.edit(json!({"summary": "Another.", "parameters": {"where": "file!=hidden"}}));
    manual.wait_for_status(json!({"run": {"spec": {"customGadget": {"summary": "Another."}}}}));
    node.target().sh(&[deleting("hidden"), deleting("before")].join(";"));
    manual.wait_for_event(json!({"file": "before"}));

    gadget
        .edit(json!({"parameters": null, "probes": [{"function": "vfs_unlink", "fields": {"name": "dentry.d_name"}}]}));
    let ended = manual.wait_for_status(json!({"state": "Stopped", "events": {"seen": 1}}));
    assert!(ended["operationWarning"].as_str().unwrap().contains("its gadget or output changed"), "{ended}");
    auto.wait_for_status(json!({"state": "Started", "run": {"spec": {"customGadget": {"fields": {"name": {}}}}}}));
    node.target().sh(&deleting("after"));
    auto.wait_for_event(json!({"name": "after"}));

    let name = gadget.name.clone();
    drop(gadget);
    auto.wait_for_status(json!({"state": "Stopped", "operationError": format!("Unknown gadget {name:?}")}));
    for (trace, file) in [(&manual, "before"), (&auto, "after")] {
        let table = plugin::try_plugin(&format!("show -n {} {}", trace.namespace, trace.name)).stdout;
        assert!(table.trim_end().ends_with(file) && table.lines().count() == 2, "{table}");
    }
}

#[test]
fn a_mistake_is_named_with_the_nearest_on_the_gadget_and_on_the_trace() {
    let gadget =
        Declared::create("wrong", json!({"probes": [{"function": "vfs_unlink", "fields": {"file": "dentry.d_nam"}}]}));
    let trace =
        Trace::of(&gadget.name).on(any_node()).pod(any_node().target()).spec(json!({"runMode": "Auto"})).create();
    let mistake = r#"probes[0]: field "file": struct dentry has no member "d_nam"; did you mean "d_name"?"#;
    assert!(gadget.status()["error"].as_str().unwrap().ends_with(mistake));
    assert_eq!(trace.wait_for_error(), format!("CustomGadget {:?} is not valid: {mistake}", gadget.name));
    let doctor = plugin::try_plugin(&format!("doctor {}", gadget.name));
    assert!(doctor.code == Some(1) && doctor.stdout.matches(mistake).count() == nodes().len(), "{doctor:?}");

    let status = gadget.edit(json!({"probes": [{"function": "_raw_spin_lock"}]}));
    assert!(status["error"].as_str().unwrap().contains("could hang the node"), "{status}");
    let status = gadget.edit(json!({"probes": [{"functon": "vfs_unlink"}]}));
    assert_eq!(status["error"], r#"probes[0]: unknown field "functon" in the probe; did you mean "function"?"#);

    let status = gadget.edit(deletes());
    assert_includes(&status, json!({"fields": {"file": "string", "latency": "nanoseconds"}}));
    assert!(status["error"].is_null() && status["conditions"][0]["status"] == "True", "{status}");
    trace.wait_for_status(json!({"state": "Started"}));
}

#[test]
fn a_gadget_that_suits_one_kernel_runs_there_and_the_other_node_says_why_not() {
    // Linux 5.12 gave the function a new first parameter.
    let gadget =
        Declared::create("newer", json!({"probes": [{"function": "vfs_unlink", "fields": {"file": "arg2.d_name"}}]}));
    let status = gadget.status();
    assert!(status["error"].as_str().unwrap().starts_with("On Linux 5.10"), "{status}");
    let trace = Trace::of(&gadget.name).filter(json!({"namespace": SHARED_NAMESPACE})).create();
    trace.try_operate("start", &[]);
    let status = trace.wait_for("both nodes to answer", |status| {
        status["nodes"]["started"] == 1 && status["nodes"]["failed"].is_array()
    });
    assert!(
        status["nodes"]["failed"][0]["error"].as_str().unwrap().contains("does not suit this node's kernel"),
        "{status}"
    );
    nodes().iter().for_each(|node| drop(node.target().sh(&deleting("newer"))));
    trace.wait_for_event(json!({"file": "newer"}));
}
