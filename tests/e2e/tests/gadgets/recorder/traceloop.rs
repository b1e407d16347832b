use tracelet_e2e::*;

use super::streamed;

const CRASH: [&str; 3] = ["/bin/workload", "recorder", "crash"];

fn helper(node: &Node, recorder: &Trace, container_id: &str) -> TraceBuilder {
    let name = format!("{}/{}", recorder.namespace, recorder.name);
    let trace = Trace::of("traceloop").on(node).in_namespace(&recorder.namespace);
    trace.param("name", &name).param("containerID", container_id)
}

fn calls_in(json: &str) -> Vec<Value> {
    serde_json::from_str(json).unwrap()
}

/// What `workload recorder crash` did last, in order and with nothing missing.
#[track_caller]
fn assert_last_calls(calls: &[Value], pod: &Pod) {
    assert!(calls.is_sorted_by_key(|call| call["timestamp"].as_i64()));
    for call in calls {
        assert_includes(call, json!({"comm": "workload", "k8s": {"namespace": pod.namespace, "podName": pod.name}}));
    }
    let [closes @ .., open, link, write, read, long] = calls else { panic!("{calls:?}") };
    assert!(closes.len() > 100);
    for (close, descriptor) in closes.iter().rev().zip((1000..3000).rev()) {
        let parameters = json!([{"name": "fd", "value": descriptor.to_string()}]);
        assert_includes(
            close,
            json!({"syscall": "close", "parameters": parameters, "ret": "-1 (bad file descriptor)"}),
        );
    }
    assert_includes(open, json!({"syscall": "openat", "ret": "-1 (no such file or directory)"}));
    assert_includes(&open["parameters"][1], json!({"name": "filename", "content": r#""/absent/config""#}));
    assert!(open["parameters"][1]["value"].as_str().unwrap().starts_with("0x"));
    assert_eq!(open["parameters"][2], json!({"name": "flags", "value": "1", "decoded": "O_WRONLY"}));
    assert_eq!([0, 2].map(|at| &link["parameters"][at]["content"]), [r#""old""#, r#""/absent/new""#]);
    for (call, syscall) in [(write, "write"), (read, "read")] {
        assert_includes(call, json!({"syscall": syscall, "ret": "14"}));
        assert_includes(&call["parameters"][1], json!({"content": r#""last \"words\"\n\xff""#, "truncated": null}));
    }
    assert_includes(&long["parameters"][1], json!({"content": format!("\"{}\"", "x".repeat(128)), "truncated": true}));
}

#[test]
fn a_pod_that_crashed_and_was_deleted_still_has_its_last_calls() {
    on_each_node(|node| {
        let tenant = Namespace::new("traceloop");
        let recorder = Trace::of("traceloop").on(node).in_namespace(&tenant.name).start();
        recorder.wait_for_status(json!({"output": "[]"}));
        let pod = tenant.pod("fragile").on(node).crun().command(&CRASH).create();
        assert!(!node.neighbour().try_exec(&CRASH).succeeded());
        assert_eq!(pod.wait_ended()["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 139);
        let id = pod.container_id();
        pod.delete();
        recorder.wait_for("the end", |status| status["output"].as_str().is_some_and(|list| list.contains("ended")));
        let list = json!([{
            "node": node.name, "namespace": tenant.name, "podname": "fragile", "containername": "main",
            "containerID": id, "ended": true,
        }]);
        assert_eq!(recorder.document(), list);

        let reader = helper(node, &recorder, &id).spec(json!({"outputMode": "Stream"})).create();
        assert_eq!(reader.operate("collect")["state"], "Completed");
        let line = streamed(&reader, node, "]");
        assert_eq!((line.lines().count(), calls_in(&line).len()), (1, 500));
        assert_last_calls(&calls_in(&line), &pod);
        assert_eq!(recorder.document(), list);

        let error = format!("\"other\" is not a valid ID for this trace, valid IDs are: {id}");
        assert_eq!(recorder.try_operate("collect", &[("containerID", "other")])["operationError"], error);
        let status = recorder.try_operate("collect", &[("podname", "fragile")]);
        assert_includes(&status, json!({"state": "Started", "events": {"kept": 500, "lost": 0}}));
        assert!(status["events"]["omitted"].as_u64() > Some(1500), "{}", status["events"]);
        assert_last_calls(&calls_in(&recorder.output()), &pod);

        assert_eq!(helper(node, &recorder, &id).create().operate("delete")["state"], "Completed");
        recorder.wait_for_status(json!({"output": "[]"}));
        assert_includes(&recorder.stop(), json!({"state": "Stopped", "output": "[]"}));
    });
}

#[test]
fn a_running_container_gives_the_chosen_calls_and_no_tenant_may_ask_for_them() {
    on_each_node(|node| {
        let (pod, tenant) = (node.target(), Namespace::new("traceloop"));
        let recorder = Trace::of("traceloop").on(node).pod(pod).param("syscall-filters", "getsid,exit_group").start();
        pod.workload(&["recorder", "curious"]);
        recorder.operate("collect");
        let mut calls = calls_in(&recorder.output());
        assert!(calls.iter().all(|call| call["syscall"] == "getsid" || call["syscall"] == "exit_group"), "{calls:?}");
        let asker = calls.iter().find(|call| call["syscall"] == "getsid").unwrap()["pid"].clone();
        calls.retain(|call| call["pid"] == asker);
        assert_eq!(calls.len(), 2, "{calls:?}");
        assert_includes(&calls[1], json!({"ret": "X", "parameters": [{"name": "error_code", "value": "0"}]}));

        let intruder = helper(node, &recorder, &pod.container_id()).in_namespace(&tenant.name).create();
        let error = intruder.try_operate("delete", &[])["operationError"].as_str().unwrap().to_owned();
        assert!(error.starts_with(&format!("no global trace with name \"gadget/{}\"", recorder.name)), "{error}");

        // Deleting the recording of a running container also ends it.
        recorder.try_operate("delete", &[("containerID", &format!("containerd://{}", pod.container_id()))]);
        pod.workload(&["recorder", "curious"]);
        assert_includes(&recorder.operate("collect"), json!({"output": "[]", "events": {"kept": 0}}));
    });
}

#[test]
fn arguments_are_decoded_and_where_decides_what_is_kept() {
    let (node, tenant) = (any_node(), Namespace::new("traceloop"));
    let recorder = Trace::of("traceloop").on(node).in_namespace(&tenant.name).start();
    tenant.pod("job").on(node).crun().command(&["/bin/workload", "recorder", "crash"]).create().wait_ended();
    recorder.wait_for("the end", |status| status["output"].as_str().is_some_and(|list| list.contains("ended")));
    assert_eq!(recorder.operate("collect")["events"]["kept"], 500);
    assert_eq!(calls_in(&recorder.output()).len(), 500);

    assert_eq!(recorder.try_operate("collect", &[("where", "syscall==openat,err==ENOENT")])["events"]["kept"], 1);
    let parameters = calls_in(&recorder.output())[0]["parameters"].clone();
    assert_includes(&parameters[0], json!({"name": "dfd", "decoded": "AT_FDCWD"}));
    assert_includes(&parameters[2], json!({"name": "flags", "value": "1", "decoded": "O_WRONLY"}));
}
