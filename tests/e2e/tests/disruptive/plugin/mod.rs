//! `kubectl tracelet run` while agents are away or limited.

use tracelet_e2e::plugin::*;
use tracelet_e2e::*;

#[test]
fn a_live_view_goes_on_after_the_agent_is_killed_and_repeats_nothing() {
    let (node, mark) = (any_node(), unique("resumed"));
    let pod = node.neighbour();
    let words = format!("run execsnoop {} -n shared --node {} -l !{mark} --keepalive 10m -o json", pod.name, node.name);
    let mut session = Session::start(plugin(&words));
    session.wait_for("Tracing with");
    pod.exec(&["/bin/true", &mark, "before"]);
    session.wait_for("\"before\"");
    node.agent().restart_with("KILL");
    session.wait_for("The agent restarted");
    pod.exec(&["/bin/true", &mark, "after"]);
    session.wait_for("\"after\"");

    let events = json_lines(&session.interrupt().expect_success("the run"));
    let marked = events.iter().filter(|event| event["args"][1] == mark);
    assert_eq!(Vec::from_iter(marked.map(|event| &event["args"][2])), ["before", "after"]);
    wait_until_no_trace_has(&mark);
}

#[test]
fn a_run_gives_way_to_the_longest_duration_allowed() {
    const CONFIGS: &str = "/apis/gadget.kinvolk.io/v1alpha1/gadgetconfigs";
    struct Limit;
    impl Limit {
        fn set(value: Value) {
            let (path, patch) = (format!("{CONFIGS}/default"), json!({"spec": {"limits": {"maxDuration": value}}}));
            let generation = api::patch(&path, &patch)["metadata"]["generation"].take();
            api::wait_for(&path, "the limit", |config| config["status"]["observedGeneration"] == generation);
        }
    }
    impl Drop for Limit {
        fn drop(&mut self) {
            Self::set(Value::Null);
        }
    }
    let config =
        json!({"apiVersion": "gadget.kinvolk.io/v1alpha1", "kind": "GadgetConfig", "metadata": {"name": "default"}});
    api::ensure(CONFIGS, &config);
    let _limit = Limit;
    Limit::set(json!("5s"));
    let outcome = Session::start(plugin("run execsnoop -l nobody")).finish();
    assert!(outcome.succeeded() && outcome.stderr.contains("ends each run after 5s"), "{outcome:?}");
}

#[test]
fn a_node_without_an_agent_makes_the_result_partial_and_doctor_names_it() {
    let name = unique("bare");
    let node =
        api::temporary("/api/v1/nodes", &json!({"metadata": {"name": name, "labels": {TEMPORARY_LABEL: "true"}}}));
    let pod = any_node().target();
    let partial = eventually("the leader to know the node", || {
        let outcome = try_plugin("run process-collector -n shared");
        if outcome.code == Some(3) { Ok(outcome) } else { Err(format!("{outcome:?}")) }
    });
    assert!(
        partial.stdout.contains(&pod.name) && partial.stderr.contains(&format!("{name}: no answer")),
        "{partial:?}"
    );
    let doctor = try_plugin(&format!("doctor --node {name}"));
    assert!(doctor.code == Some(1) && doctor.stdout.contains(&format!("{name}  no agent")), "{doctor:?}");
    api::delete(&node.0);
}
