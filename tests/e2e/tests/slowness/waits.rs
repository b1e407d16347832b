use tracelet_e2e::*;

use super::{calls, cgroup_of, count, slow_disk, with_first_call_on_cpus};

fn assert_near(row: &Value, fields: &[&str], truth: &Value) {
    let measured: f64 = fields.iter().map(|field| row[field].as_f64().unwrap()).sum();
    println!("{fields:?}: {measured}, and by the program {truth}");
    assert!((measured - truth.as_f64().unwrap()).abs() <= 5.0, "{fields:?} is not {truth} in {row}");
}

/// The rows of the container and of its thread `worker`, and that thread's own figures.
fn measure(node: &Node, pod: &Pod, kind: &str) -> [Value; 3] {
    let trace = Trace::of("walltime").on(node).pod(pod).param("interval", "1h").start();
    let truth: Value = serde_json::from_str(&pod.workload(&["summary", "wait", "planted", kind, "12"])).unwrap();
    assert_includes(&trace.stop(), json!({"operationWarning": null, "events": {"lost": 0}}));
    let rows = trace.rows();
    for row in &rows {
        let states = ["running", "waiting", "throttled", "disk", "network", "lock", "memory", "sleep"];
        assert_eq!(states.iter().map(|state| row[state].as_u64().unwrap()).sum::<u64>(), 100, "{row}");
    }
    let [container, worker] = [json!({"level": "container"}), json!({"comm": "worker"})]
        .map(|wanted| rows.iter().find(|row| includes(row, &wanted)).unwrap().clone());
    assert_near(&worker, &["running"], &truth["running"]);
    assert_near(&worker, &["waiting", "throttled"], &truth["delayed"]);
    [container, worker, truth]
}

#[test]
fn each_planted_wait_is_measured_within_five_points() {
    on_each_node(|node| {
        let namespace = Namespace::new("waits");
        let pod = namespace.pod("app").on(node).crun().privileged().start();
        pod.sh(&format!("mknod {}", slow_disk(node)));
        for (kind, state) in
            [("sleep", "sleep"), ("lock", "lock"), ("/dev/slow", "disk"), ("peer", "network"), ("epoll", "network")]
        {
            let [container, worker, truth] = measure(node, &pod, kind);
            assert!(truth["blocked"].as_f64() > Some(40.0), "{kind}: {truth}");
            assert_near(&worker, &[state], &truth["blocked"]);
            assert!(container[state].as_u64() > Some(40), "{container}");
        }
    });
}

#[test]
fn a_throttled_container_shows_in_walltime_and_processtop() {
    on_each_node(|node| {
        let namespace = Namespace::new("throttled");
        let limits = json!({"resources": {"limits": {"cpu": "300m", "memory": "256Mi"}}});
        let pod = namespace.pod("app").on(node).crun().container(limits).start();
        let top = Trace::of("processtop").on(node).pod(&pod).param("interval", "3").start();
        // The program's delay is all throttling only if nothing else keeps it from a CPU.
        let [container, worker, truth] = with_first_call_on_cpus(node, &pod, || measure(node, &pod, "spin"));
        assert_near(&worker, &["throttled"], &truth["delayed"]);
        assert_eq!(container["cpuLimit"], 300);
        top.stop();
        let is_full =
            |row: &&Value| row["comm"] == "planted" && row["threads"] == 42 && row["throttled"].as_u64() >= Some(80);
        let rows = top.rows();
        let row =
            rows.iter().filter(is_full).max_by_key(|row| row["cpu"].as_u64()).unwrap_or_else(|| panic!("{rows:?}"));
        assert!(row["cpu"].as_u64().unwrap().abs_diff(300) <= 40 && row["cpuLimit"] == 300, "{row}");
        let kibibytes: u64 = pod.sh("awk '/VmRSS/ {print $2}' /proc/1/status").trim().parse().unwrap();
        assert!(
            rows.iter().any(|row| row["comm"] == "sleep" && row["memory"] == kibibytes * 1024),
            "{kibibytes}: {rows:?}"
        );
    });
}

#[test]
fn processtop_counts_throttling_by_the_pod_s_limit() {
    let (node, namespace) = (any_node(), Namespace::new("pod-limit"));
    let pod = namespace.pod("app").on(node).crun().container(json!({"resources": {"limits": {"cpu": "100m"}}})).start();
    // Of two equal limits, chance decides which runs out first.
    let of_pod = format!("{}/..", cgroup_of(node, &pod));
    node.sh(&format!("echo 8000 100000 >'{of_pod}/cpu.max'"));
    let by_kernel = || node.sh(&format!("awk '/^throttled_usec/ {{print $2}}' '{of_pod}/cpu.stat'"));
    let by_kernel = || by_kernel().trim().parse::<u64>().unwrap();

    let top = Trace::of("processtop").on(node).pod(&pod).param("interval", "1h").start();
    let before = by_kernel();
    pod.try_exec(&["/bin/timeout", "5", "/bin/sh", "-c", "while :; do :; done"]);
    let truth = by_kernel() - before;
    top.stop();
    let row = top.rows().into_iter().find(|row| row["comm"] == "sleep").unwrap();
    assert!(truth > 2_000_000 && row["throttledTime"].as_u64().unwrap().abs_diff(truth) < truth / 10, "{truth}: {row}");
}

#[test]
fn a_container_that_is_short_of_memory_waits_for_it() {
    let (namespace, node) = (Namespace::new("thrashing"), any_node());
    let pod = namespace.pod("app").on(node).crun().script("while :; do cat /bin/workload >/dev/null; done").start();
    let folder = cgroup_of(node, &pod);
    let pressure =
        || -> f64 { node.sh(&format!("sed -n 's/^some.*total=//p' {folder}/memory.pressure")).trim().parse().unwrap() };
    node.sh(&format!("echo 64K >{folder}/memory.high"));
    let (before, trace) =
        (pressure(), Trace::of("walltime").on(node).pod(&pod).param("where", "level==container,memory>=20").start());
    trace.wait_for("a wait for memory", |status| status["events"]["kept"].as_u64() > Some(0));
    assert!(pressure() > before);
}

#[test]
fn offcpu_has_the_time_of_a_wait_and_of_a_thread_that_never_woke() {
    on_each_node(|node| {
        let namespace = Namespace::new("offcpu");
        let pod =
            namespace.pod("app").on(node).crun().command(&["/bin/workload", "summary", "leak", "dormant"]).start();
        pod.wait_for_log("leaked");
        let begun = std::time::Instant::now();
        let trace = Trace::of("offcpu").on(node).in_namespace(&namespace.name).pod(&pod).start();
        let truth: Value = serde_json::from_str(&pod.workload(&["summary", "wait", "planted", "lock", "10"])).unwrap();
        let (status, longest) = (trace.stop(), begun.elapsed().as_micros() as u64);
        assert_includes(&status, json!({"operationWarning": null, "events": {"omitted": 0, "lost": 0}}));

        let document = trace.document();
        let is_lock = |item: &Value| item["state"] == "lock" && calls(item, &["waits::contend", "start_thread"]);
        let locked = count(&document, |item| item["comm"] == "worker" && is_lock(item));
        assert_near(&json!({"lock": locked as f64 / 100_000.0}), &["lock"], &truth["blocked"]);
        let dormant =
            count(&document, |item| item["comm"] == "dormant" && calls(item, &["nanosleep", "leak::run", "_start"]));
        assert!((10_000_000..longest).contains(&dormant), "{dormant} of {longest}: {document}");
    });
}
