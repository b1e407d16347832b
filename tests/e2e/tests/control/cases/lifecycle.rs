//! `Auto`, durations, expiry and edits of a running Trace.

use std::thread;

use tracelet_e2e::{Trace, any_node, api, assert_includes, eventually, json, kubectl, unique};

use super::{condition, count, execs, leave_mark, pod};

fn kubectl_wait(trace: &Trace, condition: &str) {
    let condition = format!("--for=condition={condition}");
    kubectl(&["wait", "--timeout=120s", &condition, "-n", &trace.namespace, "trace", &trace.name]);
}

#[test]
fn an_auto_trace_starts_by_itself_and_a_stop_holds_until_the_next_start() {
    let trace = execs().spec(json!({"runMode": "Auto"})).create();
    kubectl_wait(&trace, "Running");
    trace.wait_for_event(leave_mark(pod()));
    trace.annotate("stop");
    kubectl_wait(&trace, "Complete");

    trace.patch(json!({"spec": {"gadget": "opensnoop"}}));
    assert_eq!(trace.wait_for_status(json!({"observedGeneration": 2}))["state"], "Stopped");
    assert_includes(&trace.start(), json!({"state": "Started", "suspended": null}));

    eventually("Events in kubectl describe", || {
        let described = kubectl(&["describe", "-n", &trace.namespace, "trace", &trace.name]);
        let events = described.rsplit_once("\nEvents:").unwrap_or_default().1;
        let told = events.contains("execsnoop is recording") && events.contains("Stopped");
        told.then_some(()).ok_or(events.to_owned())
    });
    let row = kubectl(&["get", "--no-headers", "-n", &trace.namespace, "trace", &trace.name]);
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[1..4], ["opensnoop", &any_node().name, "Started"]);
}

#[test]
fn an_auto_snapshot_is_taken_once() {
    let trace = Trace::of("process-collector").on(any_node()).pod(pod()).spec(json!({"runMode": "Auto"})).create();
    let first = trace.wait_for_status(json!({"state": "Completed"}));
    assert_eq!(trace.document()[0]["k8s"]["podName"], pod().name);
    trace.patch(json!({"spec": {"filter": {"podname": "absent"}}}));
    assert_eq!(trace.wait_for_status(json!({"observedGeneration": 2}))["output"], first["output"]);

    let status = trace.operate("collect");
    assert_includes(&status, json!({"output": "[]", "operationWarning": "No container matches the requested filter"}));
}

#[test]
fn a_run_ends_after_its_duration_and_the_trace_expires() {
    let trace = execs().spec(json!({"duration": "1h"})).start();
    let mark = leave_mark(pod());
    trace.patch(json!({"spec": {"duration": 2}}));
    let status = trace.wait_for_status(json!({"state": "Completed"}));
    assert_eq!(count(&trace.events(), &mark), 1);
    assert_eq!(condition(&status, "Complete")["status"], "True");
    let time = |field: &str| status[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    assert!(time("finishedAt") - time("startedAt") >= 2, "{status}");

    trace.patch(json!({"spec": {"ttlSecondsAfterFinished": 1}}));
    api::wait_until_gone(trace.path());
}

#[test]
fn edits_of_a_running_trace_leave_no_gap_and_no_duplicate() {
    let trace = execs().start();
    let (mark, done) = (unique("tick"), unique("/tmp/done"));
    let script = format!(
        "i=0; until [ -e {done} -o $i = 100 ]; do /bin/true {mark} $i; usleep 200000; i=$((i+1)); done; echo $i"
    );
    let ticker = thread::spawn(move || pod().sh(&script));
    trace.wait_for_event(json!({"args": ["/bin/true", mark, "0"]}));
    for (generation, filter) in (2..).zip([
        json!({"podname": null, "labels": {"app": "web"}}),
        json!({"lables": {"app": "db"}}),
        json!({"lables": null, "containerName": "main"}),
    ]) {
        trace.patch(json!({"spec": {"filter": filter}}));
        let status = trace.wait_for_status(json!({"observedGeneration": generation}));
        assert_eq!(
            (status["state"].as_str(), status["operationError"].is_string()),
            (Some("Started"), generation == 3)
        );
    }
    pod().sh(&format!(": > {done}"));
    let ticks: usize = ticker.join().unwrap().trim().parse().unwrap();
    assert_eq!(trace.stop()["events"]["omitted"], 0);

    let events = trace.events();
    let numbers = events.iter().filter(|event| event["args"][1] == mark).map(|event| event["args"][2].clone());
    assert_eq!(numbers.collect::<Vec<_>>(), (0..ticks).map(|tick| json!(tick.to_string())).collect::<Vec<_>>());
}

#[test]
fn an_edited_filter_changes_what_is_recorded_and_an_invalid_one_does_not() {
    let trace = execs().filter(json!({"podname": "absent"})).start();
    trace.wait_for_status(json!({"containers": 0, "operationWarning": "No container matches the requested filter"}));
    let before = leave_mark(pod());
    trace.patch(json!({"spec": {"filter": {"podname": pod().name}}}));
    trace.wait_for_status(json!({"containers": 1, "operationWarning": null}));

    trace.patch(json!({"spec": {"duration": "soon", "filter": {"podname": "absent"}}}));
    assert!(trace.wait_for_error().starts_with(r#"duration "soon" is not"#));
    let after = leave_mark(pod());
    assert_eq!(trace.try_operate("stop", &[])["state"], "Stopped");
    assert_eq!([&before, &after].map(|mark| count(&trace.events(), mark)), [0, 1]);
}

#[test]
fn changing_the_gadget_or_the_node_ends_the_run_with_its_results() {
    let trace = execs().start();
    let mark = leave_mark(pod());
    trace.patch(json!({"spec": {"gadget": "opensnoop"}}));
    let status = trace.wait_for_status(json!({"state": "Stopped"}));
    assert_eq!(condition(&status, "Running")["reason"], "SpecChanged");
    assert_eq!(count(&trace.events(), &mark), 1);

    trace.start();
    let path = unique("/absent");
    pod().sh(&format!("cat {path} || true"));
    trace.patch(json!({"spec": {"node": unique("elsewhere")}}));
    trace.wait_for_status(json!({"state": "Stopped"}));
    assert_eq!(count(&trace.events(), &json!({"path": path})), 1);

    trace.patch(json!({"spec": {"node": any_node().name}}));
    assert_includes(&trace.start(), json!({"state": "Started", "lastOperation": {"count": 3}}));
}
