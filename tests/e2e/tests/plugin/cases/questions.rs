//! `-F` and `by`, and what a command says of a target or a parameter that is missing.

use tracelet_e2e::*;

use tracelet_e2e::plugin::*;

#[test]
fn filtered_events_of_all_nodes_are_grouped_by_either_route() {
    let (mark, pods) = (unique("grouped"), Vec::from_iter(nodes().iter().map(Node::neighbour)));
    let run =
        format!("run trace_open -n shared -l role=neighbour -F err!=0 -F path^=/{mark} -p by=comm,path -p interval=1h");
    let mut sessions = ["stream", "status"].map(|route| Session::start(plugin(&format!("{run} --via {route}"))));
    sessions.iter_mut().for_each(|session| session.wait_for("Tracing with opensnoop"));
    wait_until_all_nodes_record(&mark);
    pods.iter().for_each(|pod| drop(pod.sh(&format!("/bin/cat /{mark} /{mark} /other; true"))));
    for session in sessions {
        let table = session.interrupt().expect_success("the run");
        let row = ["cat", &format!("/{mark}"), &(2 * pods.len()).to_string(), "-"];
        assert_eq!(cells(&table), [["COMM", "PATH", "COUNT", "OVERFLOW"], row], "{table}");
    }
}

#[test]
fn a_missing_workload_or_parameter_is_named() {
    let shop = Namespace::new("missing");
    let template =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": IMAGE}]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", shop.name);
    api::create(&deployments, &json!({"metadata": {"name": "web"}, "spec": spec}));
    let run = |words: &str| try_plugin(&format!("run {words} -n {} --node {} -d 1s", shop.name, any_node().name));
    for (words, advice) in
        [("execsnoop deploy/wbe", r#"no Deployment "wbe"; did you mean "web"?"#), ("fsslower", "-p filesystem=")]
    {
        let outcome = run(words);
        assert!(outcome.code == Some(1) && outcome.stderr.contains(advice), "{outcome:?}");
    }
    run("execsnoop deploy/web").expect_success("a run on a workload without pods");
}

#[test]
fn a_graph_is_drawn_from_a_policy_that_has_replaced_its_events() {
    let (client, server, name) = (any_node().neighbour(), any_node().target(), unique("edges"));
    plugin_output(&format!("run network-graph {} -n shared -F port==4098 --detach {name}", client.name));
    let trace = Trace::adopt(SHARED_NAMESPACE, &name);
    client.try_exec(&["/bin/nc", "-w", "5", &server.ipv4(), "4098"]);
    trace.wait_for_event(json!({"port": 4098}));
    plugin_output(&format!("collect {name} -n shared"));
    let dot = plugin_output(&format!("show {name} -n shared -o dot"));
    assert!(dot.starts_with("digraph") && dot.matches("->").count() == 1 && dot.contains("4098/TCP"), "{dot}");
}
