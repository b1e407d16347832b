//! The GadgetConfig, changed under running Traces.

use tracelet_e2e::{SHARED_NAMESPACE, Trace, Value, any_node, api, assert_includes, json};

use super::{CONFIG, ConfigChange, count, execs, leave_mark};

fn auto() -> Value {
    json!({"runMode": "Auto"})
}

#[test]
fn a_disabled_gadget_stays_disabled_through_a_bad_edit_and_a_deletion() {
    let config = ConfigChange::new();
    let (manual, automatic) = (execs().start(), execs().spec(auto()).create());
    automatic.wait_for_status(json!({"state": "Started"}));
    let mark = leave_mark(any_node().neighbour());

    assert_includes(&config.set(json!({"disabledGadgets": ["ExecSnoop"]})), json!({"error": null}));
    let disabled = r#"Gadget "execsnoop" is disabled by the GadgetConfig"#;
    for trace in [&manual, &automatic] {
        trace.wait_for_status(json!({"state": "Stopped", "operationError": disabled}));
        assert_eq!(count(trace, &mark), 1);
    }

    let status = config.set(json!({"disabledGadgets": [], "limits": {"tracesPerNode": 33}}));
    assert_eq!(status["error"], "limits.tracesPerNode: 33 is not between 0 and 32");
    assert_eq!(status["applied"]["disabledGadgets"], json!(["ExecSnoop"]));
    assert_eq!(execs().create().wait_for_error(), disabled);

    let uid = api::get(CONFIG)["metadata"]["uid"].take();
    api::admin().send("DELETE", CONFIG, None).unwrap();
    let restored = api::wait_for(CONFIG, "a new GadgetConfig", |config| config["metadata"]["uid"] != uid);
    assert_eq!(restored["spec"], status["applied"]);
    assert_eq!(execs().create().wait_for_error(), disabled);

    config.set(json!({"disabledGadgets": []}));
    automatic.wait_for_status(json!({"state": "Started", "operationError": null}));
    manual.wait_for_status(json!({"state": "Stopped", "operationError": null}));
}

#[test]
fn a_config_of_any_other_name_is_refused() {
    let other =
        json!({"apiVersion": "gadget.kinvolk.io/v1alpha1", "kind": "GadgetConfig", "metadata": {"name": "mine"}});
    let refusal = api::admin().send("POST", CONFIG.trim_end_matches("/default"), Some(&other)).unwrap_err();
    assert!(refusal.message.contains("the only GadgetConfig is the one named default"), "{refusal}");
}

#[test]
fn a_namespace_that_loses_its_admin_rights_loses_its_view() {
    let config = ConfigChange::new();
    let trace =
        Trace::of("execsnoop").on(any_node()).in_namespace(SHARED_NAMESPACE).filter(json!({"namespace": "gadget"}));
    any_node().neighbour();
    let trace = trace.spec(auto()).create();
    trace.wait_for_error();
    config.set(json!({"adminNamespaces": ["gadget", SHARED_NAMESPACE]}));
    trace.wait_for_status(json!({"state": "Started", "containers": 1, "operationError": null}));
    config.set(json!({"adminNamespaces": ["gadget"]}));
    trace.wait_for_status(json!({"state": "Stopped"}));
    assert!(trace.wait_for_error().ends_with(r#""shared" is not an admin namespace"#));
}

#[test]
fn limits_refuse_a_start_and_an_auto_trace_waits_for_room() {
    let config = ConfigChange::new();
    config.set(json!({"limits": {"tracesPerNode": 2, "tracesPerNamespace": 1, "maxDuration": "1h"}}));
    let too_long = execs().spec(json!({"duration": "2h"})).create();
    assert_eq!(too_long.wait_for_error(), r#"duration "2h" is over the GadgetConfig's maxDuration of 1h"#);

    let first = execs().in_namespace(SHARED_NAMESPACE).spec(auto()).create();
    first.wait_for_status(json!({"state": "Started"}));
    let second = execs().in_namespace(SHARED_NAMESPACE).spec(auto()).create();
    // An earlier test's run may hold a place for a moment longer.
    second.wait_for("the namespace's limit", |status| {
        status["operationError"].as_str().is_some_and(|error| error.ends_with("(limits.tracesPerNamespace)"))
    });
    let _admin = execs().start();
    let refused = execs().create().try_operate("start", &[]);
    assert!(refused["operationError"].as_str().unwrap().ends_with("(limits.tracesPerNode)"), "{refused}");

    first.stop();
    second.wait_for_status(json!({"state": "Started", "operationError": null}));
}

#[test]
fn the_output_cap_and_default_parameters_reach_traces() {
    let (config, pod) = (ConfigChange::new(), any_node().neighbour());
    let opens = || Trace::of("opensnoop").on(any_node()).pod(pod);
    let share = |bytes: &str| json!({"annotations": {"gadget.kinvolk.io/output-bytes": bytes}});
    let (greedy, modest) = (opens().metadata(share("1000000")).start(), opens().metadata(share("4096")).start());
    let collector = Trace::of("process-collector").on(any_node()).filter(json!({"containerName": "gadget"})).create();
    config.set(json!({
        "limits": {"statusOutputBytes": "16Ki"},
        "defaultParameters": {"process-collector": {"show-threads": true}},
    }));
    pod.workload(&["bench", "open", "200"]);

    // The agent has a thread for each of the two runs.
    collector.operate("collect");
    assert!(collector.document().as_array().unwrap().iter().any(|row| row["pid"] != row["tid"]));
    collector.try_operate("collect", &[("show-threads", "false")]);
    assert!(collector.document().as_array().unwrap().iter().all(|row| row["pid"] == row["tid"]));
    for (trace, cap) in [(greedy, 16 << 10), (modest, 4 << 10)] {
        let stored = trace.stop()["output"].to_string().len();
        assert!((cap / 2..=cap + 2).contains(&stored), "{stored} bytes under a cap of {cap}");
    }
}

#[test]
fn enforced_redaction_holds_for_running_traces_and_cannot_be_turned_off() {
    let (config, pod) = (ConfigChange::new(), any_node().neighbour());
    let running = execs().param("redact", "false").start();
    assert_includes(&config.set(json!({"enforcedParameters": {"*": {"redact": true}}})), json!({"error": null}));
    running.wait_for("the warning", |status| status["operationWarning"].to_string().contains("enforces"));
    let by_operation = execs().create();
    by_operation.try_operate("start", &[("redact", "false")]);
    pod.exec(&["/bin/true", "--token", "hunter2"]);
    for trace in [running, by_operation] {
        trace.wait_for_event(json!({"args": ["/bin/true", "--token", "***"]}));
    }
}
