use tracelet_e2e::{SHARED_NAMESPACE, Trace, Value, assert_includes, json, on_each_node, unique};

use super::{assert_all_from, assert_each_includes};

#[test]
fn every_route_to_an_open_is_reported_with_exact_values_and_no_neighbour() {
    on_each_node(|node| {
        let (target, neighbour, tag) = (node.target(), node.neighbour(), unique("open"));
        let trace = Trace::of("opensnoop").on(node).in_namespace(SHARED_NAMESPACE).pod(target).start();
        neighbour.workload(&["process", "opens", &tag]);
        node.sh(&format!("cat /tmp/{tag}/host 2>/dev/null || true"));
        let clock = || node.sh("date +%s%N").trim().parse::<i64>().unwrap();
        let before = clock();
        target.workload(&["process", "opens", &tag]);
        let after = clock();
        let counts = trace.stop()["events"].clone();

        let events = trace.events();
        assert_all_from(&events, target, node);
        assert_includes(&counts, json!({"kept": events.len(), "lost": 0}));
        let own: Vec<&Value> =
            events.iter().filter(|event| event["path"].as_str().unwrap_or("").contains(&tag)).collect();
        let path = |name: &str| format!("/tmp/{tag}/{name}");
        assert_each_includes(
            &own,
            &[
                json!({"path": path("creat"), "fd": 3, "err": 0, "flags": ["O_WRONLY", "O_CREAT", "O_TRUNC"], "flagsRaw": 0o1101,
                "mode": "-rw-r-----", "modeRaw": 0o640, "comm": "workload", "uid": 0, "gid": 0, "truncated": null, "fullPath": null}),
                json!({"path": path("missing"), "fd": null, "err": 2, "flags": ["O_RDONLY"], "mode": "----------"}),
                json!({"path": format!("{tag}/creat"), "fd": 3, "flags": ["O_WRONLY", "O_APPEND"]}),
                json!({"path": path("openat2"), "fd": 3, "flags": ["O_RDWR", "O_CREAT", "O_CLOEXEC"], "mode": "-rw-------"}),
                json!({"path": path("odd\"\n\\xff"), "err": 2}),
                json!({"path": path(&"x".repeat(250))[..254], "truncated": true}),
                json!({"path": path("creat"), "fd": 3, "flags": ["O_RDWR"]}),
                json!({"path": path("ring"), "fd": 4, "flags": ["O_WRONLY", "O_CREAT"], "mode": "-rw----r--"}),
            ],
        );
        assert!((before..after).contains(&own[0]["timestamp"].as_i64().unwrap()), "{before} {} {after}", own[0]);
        let pid = node.try_container_pid(&target.container_id()).unwrap();
        assert_eq!(own[0]["mountnsid"].to_string(), node.sh(&format!("stat -L -c %i /proc/{pid}/ns/mnt")).trim());
    });
}

#[test]
fn paths_are_resolved_on_request_and_always_for_a_handle() {
    on_each_node(|node| {
        let (pod, tag) = (node.privileged_target(), unique("path"));
        let trace = Trace::of("opensnoop").on(node).pod(pod).start();
        pod.workload(&["process", "handle", &tag]);
        trace
            .wait_for_event(json!({"fullPath": format!("/dev/shm/{tag}"), "path": null, "fd": 4, "flags": ["O_RDWR"]}));

        trace.patch(json!({"spec": {"parameters": {"paths": "true"}}}));
        trace.wait_for_status(json!({"observedGeneration": 2}));
        pod.sh(&format!("cd /etc; : >../tmp/{tag}"));
        trace.wait_for_event(json!({"path": format!("../tmp/{tag}"), "fullPath": format!("/tmp/{tag}")}));
    });
}

#[test]
fn the_path_of_a_failed_call_is_resolved_from_its_folder_or_descriptor() {
    on_each_node(|node| {
        let (pod, tag) = (node.target(), unique("nope"));
        let [opens, execs] =
            ["opensnoop", "execsnoop"].map(|it| Trace::of(it).on(node).pod(pod).param("paths", "true").start());
        pod.sh(&format!("cd /etc; /bin/cat {tag}; ../tmp/{tag}; /bin/workload process relative {tag}"));
        for folder in ["etc", "bin"] {
            opens.wait_for_event(json!({"path": tag, "fullPath": format!("/{folder}/{tag}"), "err": 2}));
        }
        for folder in ["tmp", "bin"] {
            execs.wait_for_event(json!({"fullPath": format!("/{folder}/{tag}"), "ret": -2}));
        }
    });
}
