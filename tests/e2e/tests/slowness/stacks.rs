use tracelet_e2e::*;

use super::{calls, count, frames, pod_of_programs};

const PYTHONS: [(&str, &str); 5] = [
    ("python3.9", "/opt/python3.9/bin"),
    ("python3.10", "/opt/python3.10/bin"),
    ("python3.11", "/usr/bin"),
    ("python3.12", "/opt/python3.12/bin"),
    ("python3.13", "/opt/python3.13/bin"),
];

/// The whole profile, which a status would have no room for, and its warning.
fn profile(node: &Node, pod: &Pod, samples: u64) -> (Value, String) {
    let trace = Trace::of("profile").on(node).pod(pod).param("user", "").spec(json!({"outputMode": "File"})).start();
    trace.wait_for("enough samples", |status| status["events"]["seen"].as_u64() >= Some(samples));
    let status = trace.stop();
    assert_includes(&status, json!({"events": {"omitted": 0, "lost": 0}}));
    let text = node.sh(&format!("cat /var/log/tracelet/{}/{}", trace.namespace, trace.name));
    (serde_json::from_str(&text).unwrap(), status["operationWarning"].as_str().unwrap_or_default().into())
}

#[track_caller]
fn assert_share(profile: &Value, comm: &str, least: u64, wanted: impl Fn(&Value) -> bool) {
    let of_task = |item: &Value| item["comm"] == comm;
    let (found, all) = (count(profile, |item| of_task(item) && wanted(item)), count(profile, of_task));
    println!("{comm}: {found} of {all}");
    let others: Vec<_> =
        profile.as_array().unwrap().iter().rev().filter(|it| of_task(it) && !wanted(it)).take(9).collect();
    let others: Vec<_> = others.iter().map(|item| format!("{} {}", item["count"], item["userStack"])).collect();
    assert!(all >= 50 && 100 * found >= least * all, "{comm}: {found} of {all}; others:\n{}", others.join("\n"));
}

/// The outermost frame is the program's first function, which calls into libc.
fn is_whole(item: &Value) -> bool {
    matches!(frames(item, "userStack")[..], [.., "__libc_start_main", _])
}

#[test]
fn debians_servers_and_python_are_unwound_to_their_entry_points() {
    on_each_node(|node| {
        let namespace = Namespace::new("unwound");
        for (comm, server, load) in [
            (
                "redis-server",
                "redis-server --save '' --dir /tmp",
                "redis-cli ping && redis-benchmark -l -q -c 4 -P 16 -t set,get,lpush,lrange_100",
            ),
            (
                "nginx",
                "nginx -e stderr -c /opt/nginx.conf",
                "wrk -t1 -c4 -d1h -H 'Accept-Encoding: gzip' http://127.0.0.1:8080/leak.c",
            ),
            ("python3.11", "python3.11 /opt/hot.py", "sleep 1000"),
        ] {
            let pod = pod_of_programs(
                &namespace,
                &comm.replace('.', "-"),
                node,
                &format!("{server} & while :; do {load}; sleep 1; done >/dev/null 2>&1"),
            );
            let (profile, warning) = profile(node, &pod, 700);
            assert_eq!(warning, "");
            assert_share(&profile, comm, 95, is_whole);
            pod.delete();
        }
    });
}

#[test]
fn each_python_has_its_functions_files_and_lines_between_the_native_frames() {
    let (namespace, node) = (Namespace::new("pythons"), any_node());
    let script: String = PYTHONS.iter().map(|(name, folder)| format!("{folder}/{name} -S /opt/hot.py & ")).collect();
    let pod = pod_of_programs(&namespace, "pythons", node, &format!("{script} wait"));
    pod.wait_for_log(&"ready\n".repeat(PYTHONS.len()));
    let (profile, _) = profile(node, &pod, 900);
    let blocked = Trace::of("offcpu").on(node).pod(&pod).start();
    let opens = Trace::of("opensnoop").on(node).pod(&pod).param("stack", "true").param("by", "comm,userStack").start();
    for (comm, _) in PYTHONS {
        assert_share(&profile, comm, 80, |item| {
            calls(
                item,
                &["checksum (/opt/hot.py:6)", "main (/opt/hot.py:23)", "<module> (/opt/hot.py:26)", "Py_RunMain"],
            )
        });
        assert_share(&profile, comm, 10, |item| calls(item, &["weight (/opt/hot.py:10)", "checksum (/opt/hot.py:6)"]));
        let is_from_main =
            |row: &Value| row["comm"] == comm && row["userStack"].to_string().contains("main (/opt/hot.py:23)");
        eventually("an open's Python frames", || {
            opens.rows().iter().any(is_from_main).then_some(()).ok_or_else(|| opens.output())
        });
    }
    blocked.stop();
    for (comm, _) in PYTHONS {
        let waiting = |item: &Value| item["comm"] == comm && calls(item, &["wait_for_work (/opt/hot.py:14)"]);
        assert!(count(&blocked.document(), waiting) > 0, "{comm}: {}", blocked.output());
    }
}

#[test]
fn a_stripped_go_program_has_its_names_and_the_caller_of_a_function_without_a_frame() {
    let (namespace, node) = (Namespace::new("go"), any_node());
    let (profile, _) = profile(node, &pod_of_programs(&namespace, "go", node, "exec /opt/hot-go"), 200);
    assert_share(&profile, "hot-go", 80, |item| {
        frames(item, "userStack").starts_with(&["main.checksum", "main.serve", "main.main", "runtime.main"])
    });
}

#[test]
fn javascript_is_named_by_its_perf_map_and_the_warning_says_how_to_get_one() {
    let (namespace, node) = (Namespace::new("node"), any_node());
    let bare = pod_of_programs(&namespace, "bare", node, "exec node /opt/hot.js");
    bare.wait_for_log("ready");
    let (_, warning) = profile(node, &bare, 100);
    let flags = warning.split_once("start Node with ").unwrap_or_else(|| panic!("{warning}")).1;
    bare.delete();

    let pod = pod_of_programs(&namespace, "mapped", node, &format!("cd /tmp; exec node {flags} /opt/hot.js"));
    pod.wait_for_log("ready");
    let (profile, warning) = profile(node, &pod, 300);
    assert_eq!(warning, "");
    assert_share(&profile, "node", 60, |item| {
        calls(item, &["fibonacci /opt/hot.js:1", "serve /opt/hot.js:5", "uv_run"])
    });
}

#[test]
fn java_is_named_once_its_perf_map_is_written() {
    let (namespace, node) = (Namespace::new("java"), any_node());
    let pod =
        pod_of_programs(&namespace, "java", node, "exec java -XX:+PreserveFramePointer -XX:+UseSerialGC /opt/Hot.java");
    eventually_within(600, "Java to start", || pod.logs().contains("ready").then_some(()).ok_or_else(|| pod.logs()));
    assert!(profile(node, &pod, 50).1.contains("jcmd PID Compiler.perfmap"));
    pod.sh("jcmd 1 Compiler.perfmap");
    let (profile, warning) = profile(node, &pod, 200);
    assert_eq!(warning, "");
    assert_share(&profile, "java", 80, |item| calls(item, &["long Hot.fibonacci(int)", "JavaMain"]));
}

#[test]
fn a_profile_that_overflows_the_status_is_folded_and_keeps_every_sample_and_its_build_ids() {
    let (namespace, node) = (Namespace::new("folded"), any_node());
    let script = "redis-server --save '' --dir /tmp & until redis-cli ping; do :; done; redis-benchmark -l -q -c 4 -n 500 >/dev/null";
    let pod = pod_of_programs(&namespace, "redis", node, script);
    let trace = Trace::of("profile").on(node).in_namespace(&namespace.name).pod(&pod).param("frequency", "199").start();
    trace.wait_for("enough samples", |status| status["events"]["seen"].as_u64() >= Some(4000));
    let (status, document) = (trace.stop(), trace.document());
    assert_includes(&status, json!({"events": {"omitted": 0, "kept": count(&document, |_| true)}}));
    assert!(trace.output().contains("\"[folded]\""));
    let id = node.sh("od -An -tx1 -v -N4096 /opt/programs/lib/x86_64-linux-gnu/libc.so.6 | tr -d ' \\n'");
    let id = &id.split_once("1400000003000000474e5500").unwrap().1[..40];
    assert!(trace.output().contains(&format!("\"libc.so.6:{id}\"")), "no {id}");
}
