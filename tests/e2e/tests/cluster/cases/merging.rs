//! One Trace, and the results of every node.

use tracelet_e2e::*;

use super::on_real_nodes;
use tracelet_e2e::simulated::children;

fn targets() -> Value {
    nodes().iter().for_each(|node| _ = node.target());
    json!({"namespace": SHARED_NAMESPACE, "labels": {"role": "target"}})
}

#[test]
fn events_of_all_nodes_come_in_order_and_follow_an_edit() {
    let trace = on_real_nodes("execsnoop").filter(targets()).in_namespace(SHARED_NAMESPACE).start();
    let count = nodes().len();
    let all = json!({"total": count, "ready": count, "started": count});
    trace.wait_for_status(json!({"state": "Started", "nodes": all, "containers": count}));
    let marker = unique("order");
    let mut expected = Vec::new();
    for node in nodes().iter().chain(nodes()) {
        node.target().exec(&["/bin/echo", &marker]);
        expected.push(node.target().name.as_str());
    }

    let edited = trace.patch(json!({"spec": {"filter": {"labels": {"role": "neighbour"}}}}));
    trace.wait_for_status(json!({"observedGeneration": edited["metadata"]["generation"], "nodes": all}));
    any_node().target().exec(&["/bin/echo", &marker]);
    any_node().neighbour().exec(&["/bin/echo", &marker]);
    expected.push(&any_node().neighbour().name);

    let status = trace.stop();
    assert_includes(&status, json!({"state": "Stopped", "nodes": {"ready": count, "started": 0}}));
    let events = trace.events();
    assert!(events.is_sorted_by_key(|event| event["timestamp"].as_i64().unwrap()));
    assert_includes(&status["events"], json!({"seen": events.len(), "kept": events.len()}));
    // The nodes' clocks need not agree closely enough to fix the order between them.
    let marked = events.iter().filter(|event| event["args"][1] == marker);
    let mut pods: Vec<_> = marked.map(|event| event["k8s"]["podName"].as_str().unwrap()).collect();
    pods.sort_unstable();
    expected.sort_unstable();
    assert_eq!(pods, expected);

    assert_eq!(trace.try_operate("stop", &[])["operationError"], "Not started");
    let children = children(&trace);
    trace.delete();
    for child in children {
        api::wait_until_gone(&format!(
            "{}/{}",
            api::traces(SHARED_NAMESPACE),
            child["metadata"]["name"].as_str().unwrap()
        ));
    }
}

#[test]
fn snapshots_are_joined_and_a_finished_trace_expires() {
    let trace = on_real_nodes("process-collector").filter(targets()).spec(json!({"runMode": "Auto"})).create();
    trace.wait_for_status(json!({"state": "Completed", "nodes": {"ready": nodes().len()}}));
    let processes = trace.document();
    for node in nodes() {
        let sleeper = json!({"comm": "sleep", "k8s": {"node": node.name, "podName": node.target().name}});
        assert!(processes.as_array().unwrap().iter().any(|process| includes(process, &sleeper)), "{processes}");
    }
    trace.patch(json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    api::wait_until_gone(trace.path());
}

#[test]
fn a_named_pod_is_traced_on_its_node_alone_until_the_duration_ends() {
    let node = nodes().last().unwrap();
    let trace = on_real_nodes("execsnoop").pod(node.neighbour()).spec(json!({"duration": "3s"})).start();
    trace.wait_for_status(json!({"state": "Completed", "nodes": {"total": 1, "ready": 1}}));
    let used: Vec<_> = children(&trace).iter().map(|child| child["spec"]["node"].clone()).collect();
    assert_eq!(used, [json!(node.name)]);
}

#[test]
fn an_invalid_trace_gets_its_error_and_no_children() {
    let trace = on_real_nodes("execsnoop").filter(json!({"workload": {"kind": "Nonesuch", "name": "web"}})).create();
    trace.annotate("start");
    assert_eq!(trace.wait_for_error(), r#"filter.workload.kind: the cluster has no kind "Nonesuch""#);
    assert_eq!(children(&trace), [Value::Null; 0]);
}

#[test]
fn a_top_has_the_rows_of_all_nodes() {
    let trace = on_real_nodes("filetop").filter(targets()).start();
    let file = unique("top");
    for node in nodes() {
        node.target().sh(&format!("echo written >/tmp/{file}"));
    }
    for node in nodes() {
        let expected = json!({"filename": file, "wbytes": 8, "k8s": {"node": node.name}});
        trace.wait_for(&format!("the row {expected}"), |status| {
            let lines = json_lines(status["output"].as_str().unwrap_or_default());
            lines.iter().filter_map(|line| line["stats"].as_array()).flatten().any(|row| includes(row, &expected))
        });
    }
}

#[test]
fn generate_reaches_the_node_and_its_policy_the_parent() {
    let pod = any_node().neighbour();
    let trace = on_real_nodes("seccomp").pod(pod).start();
    pod.exec(&["/bin/uname"]);
    assert_eq!(trace.operate("generate")["state"], "Started");
    let policy = trace.document();
    assert!(policy["syscalls"][0]["names"].as_array().unwrap().contains(&json!("uname")), "{policy}");
}
