use tracelet_e2e::{SHARED_NAMESPACE, Trace, Value, assert_includes, json, on_each_node, unique};

use super::assert_all_from;

#[test]
fn a_pods_processes_and_threads_are_listed_without_its_neighbours() {
    on_each_node(|node| {
        let (target, name) = (node.target(), unique("idle"));
        target.workload(&["process", "threads", &name]);
        let pid: u32 = node.sh(&format!("pgrep -x {name}")).trim().parse().unwrap();
        node.neighbour().workload(&["process", "threads", &name]);
        let trace = Trace::of("process-collector").on(node).in_namespace(SHARED_NAMESPACE).pod(target).create();
        let collect = || -> Vec<Value> {
            let status = trace.operate("collect");
            let items: Vec<Value> = serde_json::from_str(status["output"].as_str().unwrap()).unwrap();
            assert_includes(
                &status,
                json!({"state": "Completed", "events": {"seen": items.len(), "kept": items.len()}}),
            );
            assert_all_from(&items, target, node);
            items.into_iter().filter(|item| item["comm"] == name).collect()
        };

        let processes = collect();
        let parent = node.try_container_pid(&target.container_id());
        assert_eq!(processes.len(), 1, "{processes:#?}");
        assert_includes(
            &processes[0],
            json!({"pid": pid, "tid": pid, "ppid": parent, "uid": 1234, "gid": 5678, "timestamp": null}),
        );

        trace.patch(json!({"spec": {"parameters": {"show-threads": "true"}}}));
        let mut threads: Vec<String> = collect().iter().map(|item| item["tid"].to_string()).collect();
        threads.sort();
        assert_eq!(threads, node.sh(&format!("ls /proc/{pid}/task")).lines().collect::<Vec<_>>());
        assert_eq!(threads.len(), 3);
        node.sh(&format!("pkill -x {name}"));

        trace.patch(json!({"spec": {"filter": {"podname": "nobody"}}}));
        let expected = json!({"output": "[]", "state": "Completed", "operationWarning": "No container matches the requested filter"});
        assert_includes(&trace.operate("collect"), expected);
    });
}
