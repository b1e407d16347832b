//! Traces that outlast a command, snapshots, and `doctor`.

use tracelet_e2e::*;

use tracelet_e2e::plugin::*;

#[test]
fn a_detached_trace_is_listed_followed_stopped_shown_started_and_deleted() {
    let (pod, name) = (any_node().neighbour(), unique("kept"));
    let on_it = |command: &str| format!("{command} {name} -n shared");
    let started = plugin_output(&on_it(&format!("run execsnoop {} --detach", pod.name)));
    let trace = Trace::adopt(SHARED_NAMESPACE, &name);
    assert_eq!(started, format!("trace/{name} started\n"));

    let mut follower = Session::start(plugin(&on_it("show -f --columns args --no-headers")));
    pod.exec(&["/bin/true", &name]);
    follower.wait_for(&format!("/bin/true {name}\n"));
    let listed = plugin_output("list -A -o wide");
    let rows: Vec<_> = cells(&listed).into_iter().filter(|row| row[1].starts_with(&name)).collect();
    assert_eq!(rows.len(), 1, "children are hidden: {listed}");
    assert_eq!(rows[0][..5], ["shared", &name, "execsnoop", "Started", "1/1"]);

    assert_eq!(plugin_output(&on_it("stop")), format!("trace/{name} stopped\n"));
    assert_eq!(follower.finish().expect_success("show -f").matches(&name).count(), 1);
    assert_eq!(plugin_output(&on_it("show -o json")), trace.output());
    let documents: Vec<Value> = serde_saphyr::from_multiple(&plugin_output(&on_it("show -o yaml"))).unwrap();
    assert_eq!(documents, trace.events());
    let again = try_plugin(&on_it("stop"));
    assert_eq!((again.code, again.stderr), (Some(1), format!("tracelet: {name}: Not started\n")));

    assert_eq!(plugin_output(&on_it("start")), format!("trace/{name} started\n"));
    let deleted = try_plugin(&on_it("delete no-such-trace"));
    assert_eq!((deleted.code, deleted.stdout), (Some(1), format!("trace/{name} deleted\n")));
    assert!(deleted.stderr.contains("\"no-such-trace\" not found"), "{}", deleted.stderr);
    assert!(api::find(trace.path()).is_none());
}

#[test]
fn a_snapshot_of_the_pods_behind_a_service_is_one_table() {
    let (name, mut expected) = (unique("targets"), Vec::from_iter(nodes().iter().map(|node| &node.target().name)));
    let spec = json!({"clusterIP": "None", "selector": {"role": "target"}});
    let _service =
        api::temporary("/api/v1/namespaces/shared/services", &json!({"metadata": {"name": name}, "spec": spec}));
    let table = plugin_output(&format!("run process-collector svc/{name} -n shared --columns pod,comm"));
    let rows = cells(&table);
    assert_eq!(rows[0], ["POD", "COMM"]);
    let mut pods: Vec<&str> = rows[1..].iter().map(|row| row[0]).collect();
    pods.sort_unstable();
    pods.dedup();
    expected.sort();
    assert_eq!(pods, expected);
    assert!(rows.iter().any(|row| row[1] == "sleep"), "{table}");
}

#[test]
fn what_the_agents_refuse_fails_the_command_and_leaves_no_trace() {
    let mark = unique("refused");
    for (words, complaint) in [(format!("{mark}/web"), "kind"), (format!("--node {mark}"), "node")] {
        let outcome = try_plugin(&format!("run execsnoop -n shared {words}"));
        let said = outcome.stderr.to_lowercase();
        assert!(outcome.code == Some(1) && said.contains(complaint) && said.contains(&mark), "{outcome:?}");
    }
    wait_until_no_trace_has(&mark);
}

#[test]
fn doctor_loads_gadgets_on_each_node_and_names_what_is_missing() {
    let findings: Value = serde_json::from_str(&plugin_output("doctor opensnoop -o json")).unwrap();
    assert_eq!(findings["nodes"].as_array().unwrap().len(), nodes().len());
    for (found, node) in findings["nodes"].as_array().unwrap().iter().zip(nodes()) {
        let gadgets =
            json!([{"gadget": "opensnoop", "problem": null, "kprobes": matches!(&*node.kernel, "5.10" | "newest")}]);
        assert_includes(found, json!({"name": node.name, "ready": true, "gadgets": gadgets, "problems": []}));
        assert_eq!(found["kernel"], node.sh("uname -r").trim());
    }
    let elsewhere = try_plugin("doctor --agent-namespace default");
    assert_eq!(elsewhere.code, Some(1));
    assert!(
        elsewhere.stdout.contains("none in namespace default") && elsewhere.stdout.contains("no agent;"),
        "{elsewhere:?}"
    );
}
