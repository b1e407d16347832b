//! What Traces leave behind in the kernel and in the agent.

use tracelet_e2e::{ADMIN_NAMESPACE, Trace, any_node, api, assert_includes, eventually, json};

use super::{OPERATION, execs, leave_mark, loaded, wait_until_nothing_is_loaded_beyond};

#[test]
fn a_deleted_trace_leaves_no_program_or_map() {
    let (trace, baseline) = (execs().create(), loaded());
    trace.start();
    let added: Vec<_> = loaded().difference(&baseline).cloned().collect();
    assert!(["prog", "map"].iter().all(|kind| added.iter().any(|object| object.starts_with(kind))), "{added:?}");
    trace.delete();
    wait_until_nothing_is_loaded_beyond(&baseline);
}

#[test]
fn a_trace_whose_finalizer_is_removed_by_hand_is_unloaded() {
    let (trace, baseline) = (execs().create(), loaded());
    trace.start();
    // Or the agent would put the finalizer back first.
    let frozen = any_node().agent().freeze();
    trace.patch(json!({"metadata": {"finalizers": null}}));
    trace.delete();
    assert!(!loaded().is_subset(&baseline));
    drop(frozen);
    wait_until_nothing_is_loaded_beyond(&baseline);
}

#[test]
fn a_start_overwritten_at_once_by_a_stop_leaves_nothing_running() {
    let (trace, baseline) = (execs().create(), loaded());
    let annotate = |operation| trace.patch(json!({"metadata": {"annotations": {OPERATION: operation}}}));
    for wait_for_acceptance in [false, true, false, true] {
        let before = annotate("start")["status"]["lastOperation"]["count"].as_u64();
        if wait_for_acceptance {
            api::wait_for(trace.path(), "acceptance", |trace| trace["metadata"]["annotations"][OPERATION].is_null());
        }
        annotate("stop");
        let status = trace.wait_for("the stop", |status| {
            status["lastOperation"]["count"].as_u64() > before && status["lastOperation"]["name"] == "stop"
        });
        assert_ne!(status["state"], "Started");
        if wait_for_acceptance {
            let count = before.unwrap() + 2;
            assert_includes(
                &status,
                json!({"state": "Stopped", "operationError": null, "lastOperation": {"count": count}}),
            );
        }
    }
    wait_until_nothing_is_loaded_beyond(&baseline);
}

#[test]
fn a_hundred_runs_leave_programs_descriptors_and_memory_at_their_baseline() {
    let agent = any_node().agent();
    let (traces, baseline) = ([(); 4].map(|()| execs().create()), loaded());
    let cycles = |each: usize| {
        std::thread::scope(|scope| {
            for trace in &traces {
                scope.spawn(move || (0..each).for_each(|_| drop((trace.start(), trace.stop()))));
            }
        });
    };
    // The first runs open connections and grow buffers that are then reused.
    cycles(2);
    let (descriptors, memory) = (agent.open_descriptors(), agent.memory_kib("RssAnon"));
    cycles(23);

    wait_until_nothing_is_loaded_beyond(&baseline);
    eventually("the agent to be back at its baseline", || {
        let (descriptors_now, memory_now) = (agent.open_descriptors(), agent.memory_kib("RssAnon"));
        // Up to one connection for each Trace may have joined the client's pool.
        let settled = descriptors_now <= descriptors + traces.len() && memory_now <= memory + 2048;
        settled
            .then_some(())
            .ok_or(format!("{descriptors} -> {descriptors_now} descriptors, {memory} -> {memory_now} KiB"))
    });
    assert_eq!(agent.metric(r#"tracelet_running_traces{gadget="execsnoop"}"#), Some(0.0));
}

#[test]
fn a_trace_nested_too_deep_for_a_json_reader_stalls_no_other() {
    let deep = (0..300).fold(json!("end"), |inner, _| json!({"a": inner}));
    let object = execs().filter(json!({"deep": deep})).into_json();
    let malformed = Trace::adopt(ADMIN_NAMESPACE, object["metadata"]["name"].as_str().unwrap());
    // The harness cannot read it either, so its answers stay text.
    api::admin().send_for_text("POST", &api::traces(ADMIN_NAMESPACE), Some(&object)).unwrap();
    let malformed = DeletedAsText(malformed);
    eventually("the error", || {
        let text = api::admin().send_for_text("GET", malformed.0.path(), None).unwrap();
        text.contains(r#"unknown field \"deep\" in filter"#).then_some(()).ok_or("none".into())
    });
    execs().start().wait_for_event(leave_mark(any_node().neighbour()));
}

struct DeletedAsText(Trace);

impl Drop for DeletedAsText {
    fn drop(&mut self) {
        let _ = api::admin().send_for_text("DELETE", self.0.path(), None);
    }
}
