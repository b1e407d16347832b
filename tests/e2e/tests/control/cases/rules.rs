//! The steps of a reconcile, and what each operation does to the state.

use tracelet_e2e::{Trace, any_node, api, assert_includes, json, unique};

use super::{FINALIZER, OPERATION, condition, count, execs, leave_mark, pod};

#[test]
fn a_trace_of_another_node_is_left_alone() {
    let collecting =
        || Trace::of("process-collector").pod(pod()).metadata(json!({"annotations": {OPERATION: "collect"}}));
    let foreign = collecting().spec(json!({"node": unique("elsewhere")})).create();
    // The agent's watch is ordered, so it has passed the first Trace once it answers this one.
    collecting().on(any_node()).create().wait_for_status(json!({"state": "Completed"}));

    let foreign = foreign.get();
    assert_includes(&foreign["metadata"], json!({"finalizers": null, "annotations": {OPERATION: "collect"}}));
    assert!(foreign["status"]["state"].is_null());
}

#[test]
fn an_invalid_spec_is_reported_and_its_operation_runs_once_it_is_corrected() {
    let trace = Trace::of("nonesuch")
        .on(any_node())
        .pod(pod())
        .spec(json!({"outputMode": "Stream"}))
        .metadata(json!({"annotations": {OPERATION: "collect"}}))
        .create();
    let status = trace.wait_for_status(json!({"operationError": r#"Unknown gadget "nonesuch""#, "state": null}));
    assert_eq!(condition(&status, "Valid")["status"], "False");

    trace.patch(json!({"spec": {"gadget": "process-collector"}}));
    let error = r#"Unsupported OutputMode "Stream" for gadget "process-collector""#;
    trace.wait_for_status(json!({"operationError": error, "observedGeneration": 2}));
    assert_includes(&trace.get()["metadata"], json!({"finalizers": null, "annotations": {OPERATION: "collect"}}));

    trace.patch(json!({"spec": {"outputMode": "Status"}}));
    let status = trace.wait_for_status(json!({"state": "Completed"}));
    assert_includes(&status, json!({"operationError": null, "observedGeneration": 3, "lastOperation": {"count": 1}}));
    assert_eq!(condition(&status, "Valid")["status"], "True");
}

#[test]
fn the_api_server_defaults_the_modes_and_refuses_unknown_ones() {
    let trace = execs().create();
    assert_includes(&trace.get()["spec"], json!({"runMode": "Manual", "outputMode": "Status"}));
    let refusal = api::admin().send("PATCH", trace.path(), Some(&json!({"spec": {"runMode": "Often"}}))).unwrap_err();
    assert!(refusal.code == 422 && refusal.message.contains("Manual"), "{refusal}");
}

#[test]
fn deletion_comes_before_validation_and_keeps_the_finalizers_of_others() {
    let other = "example.com/backup";
    let trace = execs().metadata(json!({"finalizers": [other]})).create();
    trace.wait_for_status(json!({"observedGeneration": 1, "state": null}));
    assert_eq!(trace.get()["metadata"]["finalizers"], json!([other, FINALIZER]));
    trace.patch(json!({"spec": {"gadget": "nonesuch"}}));
    trace.wait_for_error();

    api::admin().send("DELETE", trace.path(), None).unwrap();
    api::wait_for(trace.path(), "one finalizer", |trace| trace["metadata"]["finalizers"] == json!([other]));
    trace.patch(json!({"metadata": {"finalizers": null}}));
    api::wait_until_gone(trace.path());
}

#[test]
fn parameter_annotations_wait_for_an_operation_and_go_with_it() {
    let parameter = format!("{OPERATION}-show-threads");
    let annotations = json!({&parameter: "perhaps", "example.com/note": "kept"});
    let trace = Trace::of("process-collector").on(any_node()).pod(pod());
    let trace = trace.metadata(json!({"annotations": annotations})).create();
    trace.wait_for_status(json!({"observedGeneration": 1}));
    assert_eq!(trace.get()["metadata"]["annotations"], annotations);

    let status = trace.try_operate("collect", &[]);
    let error = status["operationError"].as_str().unwrap();
    assert!(error.starts_with(r#""perhaps" is not valid for show-threads"#) && status["state"].is_null(), "{status}");
    let left = json!({OPERATION: null, parameter: null, "example.com/note": "kept"});
    assert_includes(&trace.get()["metadata"]["annotations"], left);

    assert_includes(&trace.operate("collect"), json!({"state": "Completed", "lastOperation": {"count": 2}}));
}

#[test]
fn each_operation_is_acknowledged_with_its_result() {
    let trace = execs().create();
    assert_includes(&trace.try_operate("stop", &[]), json!({"operationError": "Not started", "state": null}));

    let started = trace.start();
    assert_includes(&started, json!({"state": "Started", "containers": 1, "lastOperation": {"count": 2}}));
    let first = leave_mark(pod());
    for operation in ["collect", "Stop"] {
        let error = format!(r#"Unsupported operation "{operation}" for gadget "execsnoop""#);
        assert_includes(&trace.try_operate(operation, &[]), json!({"operationError": error, "state": "Started"}));
    }
    assert_includes(&trace.start(), json!({"state": "Started", "startedAt": started["startedAt"]}));
    assert_includes(&trace.stop(), json!({"state": "Stopped", "lastOperation": {"name": "stop", "count": 6}}));
    assert_eq!(count(&trace.events(), &first), 1);
    assert_includes(&trace.try_operate("stop", &[]), json!({"operationError": "Not started", "state": "Stopped"}));

    assert_includes(&trace.start(), json!({"state": "Started", "finishedAt": null}));
    assert_eq!(count(&trace.events(), &first), 0, "a new run starts with an empty output");
}

#[test]
fn a_trace_made_again_from_a_copy_starts_clean() {
    let name = unique("again");
    let first = execs().named(&name).start();
    let mark = leave_mark(pod());
    first.wait_for_event(mark.clone());
    let annotations = first.get()["metadata"]["annotations"].take();
    first.delete();

    let second = execs().named(&name).metadata(json!({"annotations": annotations})).create();
    let status = second.wait_for_status(json!({"observedGeneration": 1}));
    assert_includes(&status, json!({"state": null, "output": null, "events": null, "lastOperation": null}));
    assert_includes(&second.start(), json!({"lastOperation": {"count": 1}, "operationWarning": null}));
    assert_eq!(count(&second.events(), &mark), 0);
}
