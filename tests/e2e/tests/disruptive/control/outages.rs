//! The agent, the API server and the CRD going away under running Traces.

use tracelet_e2e::{
    Trace, Value, any_node, api, assert_includes, checkout, eventually, json, kubectl, nodes, stop_api_server, unique,
};

use super::{CONFIG, ConfigChange, OPERATION, count, execs, leave_mark, loaded, wait_until_nothing_is_loaded_beyond};

/// Leaves the Trace as an agent does that dies between accepting an operation and writing its result.
fn accept(trace: &Trace, operation: &str) {
    let object = trace.get();
    let count = object["status"]["lastOperation"]["count"].as_u64().unwrap_or(0) + 1;
    let record = json!({"count": count, "name": operation, "uid": object["metadata"]["uid"]});
    trace.patch(json!({"metadata": {"annotations": {"gadget.kinvolk.io/accepted": record.to_string()}}}));
}

fn request(trace: &Trace, operation: &str) {
    trace.patch(json!({"metadata": {"annotations": {OPERATION: operation}}}));
}

fn acknowledged(trace: &Trace, operation: &str, count: u64) -> Value {
    trace.wait_for_status(json!({"lastOperation": {"name": operation, "count": count}, "operationError": null}))
}

fn restarts() -> Value {
    any_node().agent().wait_ready()["status"]["containerStatuses"][0]["restartCount"].take()
}

#[test]
fn killed_agents_lose_no_operation_no_run_and_no_restriction() {
    let (node, pod) = (any_node(), any_node().neighbour());
    let config = ConfigChange::new();
    config.set(json!({"disabledGadgets": ["opensnoop"]}));
    let [running, stopping] = [(); 2].map(|()| execs().start());
    let [requested, accepted, both] = [(); 3].map(|()| execs().create());
    let collecting = Trace::of("process-collector").on(node).pod(pod).create();
    collecting.operate("collect");
    let before = leave_mark(pod);
    running.wait_for_event(before.clone());
    stopping.wait_for_event(before.clone());
    let started = running.status();

    let frozen: Vec<_> = nodes().iter().map(|node| node.agent().freeze()).collect();
    request(&requested, "start");
    accept(&accepted, "start");
    accept(&stopping, "stop");
    accept(&collecting, "collect");
    accept(&both, "start");
    request(&both, "stop");
    api::delete(CONFIG);
    std::thread::scope(|scope| {
        for node in nodes() {
            scope.spawn(|| node.agent().restart_with("KILL"));
        }
    });
    drop(frozen);

    assert_eq!(acknowledged(&requested, "start", 1)["state"], "Started");
    assert_eq!(acknowledged(&accepted, "start", 1)["state"], "Started");
    assert_eq!(acknowledged(&stopping, "stop", 2)["state"], "Stopped");
    assert_eq!(acknowledged(&collecting, "collect", 2)["state"], "Completed");
    assert_eq!(acknowledged(&both, "stop", 2)["state"], "Stopped");
    assert_eq!(ConfigChange::answer()["applied"]["disabledGadgets"], json!(["opensnoop"]));

    running.wait_for_status(json!({"operationError": null}));
    let after = leave_mark(pod);
    accepted.wait_for_event(after.clone());
    let status = running.stop();
    assert_includes(&status, json!({"operationWarning": null}));
    assert_includes(&status, json!({"startedAt": started["startedAt"], "events": {"seen": running.events().len()}}));
    assert_eq!([count(&running, &before), count(&running, &after), count(&stopping, &before)], [1, 1, 1]);
}

#[test]
fn a_terminated_agent_writes_what_it_has_and_the_next_one_resumes() {
    let (agent, pod) = (any_node().agent(), any_node().neighbour());
    let trace = execs().start();
    let mark = leave_mark(pod);
    let away = agent.keep_away("TERM");
    assert!(trace.status()["conditions"].to_string().contains("its probes record for the next"), "{}", trace.status());
    assert_eq!(count(&trace, &mark), 1);
    drop(away);

    assert_eq!(agent.wait_ready()["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"], 0);
    trace.wait_for_event(leave_mark(pod));
    assert_includes(&trace.stop(), json!({"operationWarning": null, "operationError": null}));
    assert_eq!(count(&trace, &mark), 1);
}

#[test]
fn traces_keep_recording_while_the_api_server_is_away_for_a_minute() {
    let (node, pod) = (any_node(), any_node().neighbour());
    let (trace, restarts_before, mark) = (execs().start(), restarts(), unique("tick"));
    let root = format!("/proc/{}/root", node.try_container_pid(&pod.container_id()).unwrap());
    let ticks = format!("for i in $(seq 60); do /bin/true {mark} $i; sleep 1; done");
    let script = format!("until [ -e /tmp/{mark} ]; do sleep 1; done; {ticks}; rm /tmp/{mark}");
    pod.sh(&format!("({script}) >/dev/null 2>&1 &"));

    let outage = stop_api_server();
    node.sh(&format!("touch {root}/tmp/{mark}"));
    node.sh(&format!("timeout 300 sh -c 'while [ -e {root}/tmp/{mark} ]; do sleep 2; done'"));
    drop(outage);

    trace.wait_for_event(json!({"args": ["/bin/true", mark, "60"]}));
    trace.wait_for_status(json!({"operationError": null}));
    assert_includes(&trace.stop(), json!({"operationWarning": null, "events": {"lost": 0}}));
    assert_eq!(trace.events().iter().filter(|event| event["args"][1] == mark).count(), 60);
    assert_eq!(restarts(), restarts_before);
}

#[test]
fn the_agent_outlasts_its_crds() {
    let (trace, baseline, restarts_before) = (execs().create(), loaded(), restarts());
    trace.start();
    let crds = checkout().join("crds");
    let crds = crds.to_str().unwrap();
    let removal = tracelet_e2e::try_kubectl(&["delete", "--timeout=120s", "-f", crds], "");
    kubectl(&["create", "-f", crds]);
    removal.expect_success("deleting the CRDs");
    wait_until_nothing_is_loaded_beyond(&baseline);

    eventually("the GadgetConfig", || api::find(CONFIG).ok_or("it is absent".into()));
    let traces = api::traces(&trace.namespace);
    eventually("Traces to be served", || api::admin().send("GET", &traces, None).map_err(|error| error.to_string()));
    execs().start().wait_for_event(leave_mark(any_node().neighbour()));
    assert_eq!(restarts(), restarts_before);
}
