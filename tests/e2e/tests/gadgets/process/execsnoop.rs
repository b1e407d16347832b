use tracelet_e2e::{SHARED_NAMESPACE, Trace, Value, json, on_each_node, unique};

use super::{assert_all_from, assert_each_includes};

#[test]
fn every_route_to_an_exec_is_reported_with_exact_values_and_no_neighbour() {
    on_each_node(|node| {
        let (target, neighbour, tag) = (node.target(), node.neighbour(), unique("exec"));
        let trace =
            Trace::of("execsnoop").on(node).in_namespace(SHARED_NAMESPACE).pod(target).param("paths", "true").start();
        neighbour.workload(&["process", "execs", &tag]);
        node.sh(&format!("/bin/true {tag} host"));
        target.workload(&["process", "execs", &tag]);
        target.sh(&format!("mkdir /tmp/{tag}; cp /bin/busybox /tmp/{tag}/true; /tmp/{tag}/true {tag} copied"));
        trace.stop();

        let events = trace.events();
        assert_all_from(&events, target, node);
        let own: Vec<&Value> = events.iter().filter(|event| event["args"][1] == tag).collect();
        let args = |route: &str, rest: &[&str]| json!([&["/bin/true", &tag, route], rest].concat());
        let parent =
            events.iter().find(|event| event["args"] == json!(["/bin/workload", "process", "execs", tag])).unwrap();
        let longest = "y".repeat(255);
        assert_each_includes(
            &own,
            &[
                json!({"args": args("plain", &["", "a b"]), "ret": 0, "comm": "true", "pcomm": "workload", "ppid": parent["pid"],
                "ptid": parent["tid"], "uid": 1234, "gid": 5678, "loginuid": 4_294_967_295_u32, "upperlayer": false,
                "pupperlayer": false, "cwd": "/etc", "exepath": "/bin/busybox", "truncated": null}),
                json!({"args": ["/missing", tag, "failed"], "ret": -2, "comm": "workload", "uid": 0}),
                json!({"args": args("odd", &["\"\n\\xff"])}),
                json!({"args": args("full", &[&["y"; 16][..], &[&longest]].concat()), "truncated": null}),
                json!({"args": args("many", &["z"; 17]), "truncated": true}),
                json!({"args": args("long", &[&"w".repeat(255), "after"]), "truncated": true}),
                json!({"args": [format!("/tmp/{tag}.sh"), tag, "script"], "ret": 0}),
                json!({"args": ["/missing", tag, "execveat"], "ret": -2}),
                json!({"args": ["/missing", tag, "32-bit"], "ret": -2}),
                json!({"args": args("execveat", &[]), "ret": 0}),
                json!({"args": args("32-bit", &[]), "ret": 0}),
                json!({"args": [format!("/tmp/{tag}/true"), tag, "copied"], "upperlayer": true}),
            ],
        );
    });
}
