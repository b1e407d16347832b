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
    pod.exec(&["/bin/true", &mark, "after"]);
    session.wait_for("\"after\"");

    let events = json_lines(&session.interrupt().expect_success("the run"));
    let marked = events.iter().filter(|event| event["args"][1] == mark);
    assert_eq!(Vec::from_iter(marked.map(|event| &event["args"][2])), ["before", "after"]);
    wait_until_no_trace_has(&mark);
}

#[test]
fn a_run_gives_way_to_the_longest_duration_allowed() {
    let config = ConfigChange::new();
    config.set(json!({"limits": {"maxDuration": "5s"}}));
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

#[test]
fn default_parameters_rank_the_rows_of_all_nodes_alike_in_the_stream_and_the_status() {
    let config = ConfigChange::new();
    config.set(json!({"defaultParameters": {"filetop": {"max_rows": 3, "sort_by": "filename"}}}));
    // Each node writes three files all the time, whose names come before any other and alternate between the nodes.
    let namespace = Namespace::new("ranked");
    let writer = |(index, node): (usize, &Node)| {
        let script = format!("while :; do for row in 1 2 3; do echo >/tmp/+$row-{index}; done; usleep 50000; done");
        namespace.pod(&node.name).on(node).script(&script).start()
    };
    let _pods = Vec::from_iter(nodes().iter().enumerate().map(writer));
    let mut expected =
        Vec::from_iter((0..nodes().len()).flat_map(|index| (1..=3).map(move |row| format!("+{row}-{index}"))));
    expected.sort();
    expected.truncate(3);

    for route in ["stream", "status"] {
        let session = Session::start(plugin(&format!("run filetop -n {} --via {route} -o json", namespace.name)));
        let names = |line: &Value| {
            Vec::from_iter(line["stats"].as_array().into_iter().flatten().map(|row| row["filename"].clone()))
        };
        eventually("an interval with the first rows of all nodes", || {
            let printed = session.whole_lines();
            if json_lines(&printed).iter().any(|line| names(line) == expected) { Ok(()) } else { Err(printed) }
        });
        let lines = json_lines(&session.interrupt().expect_success(route));
        assert!(lines.iter().all(|line| names(line).len() <= 3), "{route}: {lines:?}");
    }
}

#[test]
fn a_busy_node_is_awaited_until_the_timeout_and_a_detached_trace_is_kept() {
    let leader = api::get(&format!("/apis/coordination.k8s.io/v1/namespaces/{ADMIN_NAMESPACE}/leases"));
    let leader = leader["items"][0]["spec"]["holderIdentity"].as_str().unwrap();
    let node = nodes().iter().find(|node| !leader.contains(&node.name)).expect("a second node");
    let (pod, names) = (node.neighbour(), [unique("patient"), unique("hasty")]);
    let run = |name: &str| format!("run execsnoop {} -n shared --detach {name}", pod.name);
    let frozen = node.agent().freeze();
    let patient = Session::start(plugin(&run(&names[0])));
    let hasty = try_plugin(&(run(&names[1]) + " --timeout 5s"));
    assert!(hasty.code == Some(1) && hasty.stderr.contains("is kept"), "{hasty:?}");
    let traces = names.map(|name| Trace::adopt(SHARED_NAMESPACE, &name));
    traces[0].wait_for_status(json!({"nodes": {"silent": [node.name]}}));
    drop(frozen);
    assert!(patient.finish().expect_success("the patient run").ends_with(" started\n"));
    traces[1].wait_for_status(json!({"state": "Started"}));
}
