use tracelet_e2e::*;

use super::{assert_saw_nothing, rows, stranger, sums};

/// Other tests use the same pods, so all rows are kept, in few lines.
fn top(gadget: &str, node: &Node) -> TraceBuilder {
    Trace::of(gadget).on(node).in_namespace(SHARED_NAMESPACE).pod(node.target()).param("max_rows", "10000")
}

#[test]
fn filetop_counts_every_call_and_byte_across_intervals() {
    on_each_node(|node| {
        // A pod of its own: the test needs every row and exact totals.
        let tenant = Namespace::new("filetop");
        let pod = tenant.pod("files").on(node).crun().start();
        let trace = Trace::of("filetop").on(node).in_namespace(&tenant.name).param("sort_by", "-WBYTES").start();
        let [plain, busy, all] = ["plain", "busy", "all"].map(unique);
        node.neighbour().workload(&["summary", "files", &plain]);
        let writes = pod.sh(&format!("workload summary files {plain} && workload summary churn {busy} 3"));
        let writes: u64 = writes.trim().parse().unwrap();
        trace.edit(json!({"all-files": "true"}));
        pod.workload(&["summary", "files", &all]);
        let events = trace.stop()["events"].take();

        const COUNTERS: [&str; 4] = ["writes", "wbytes", "reads", "rbytes"];
        let plain_rows = rows(&trace, &plain);
        assert_eq!(sums(&plain_rows, json!({"filename": plain, "fileType": 82}), COUNTERS), [4, 3030, 3, 1030]);
        assert_eq!(sums(&plain_rows, json!({"filename": "null"}), COUNTERS), [0; 4]);
        assert_eq!(sums(&rows(&trace, &all), json!({"filename": "null", "fileType": 79}), COUNTERS), [1, 7, 0, 0]);
        assert_eq!(sums(&rows(&trace, &busy), json!({"filename": busy}), COUNTERS), [writes, 3 * writes, 0, 0]);
        assert_includes(&plain_rows[0], json!({"tid": plain_rows[0]["pid"], "k8s": {"podName": "files"}}));

        let mut calls = 0;
        for stats in trace.events().iter().filter_map(|line| line["stats"].as_array()) {
            assert!(stats.is_sorted_by(|a, b| a["wbytes"].as_u64() >= b["wbytes"].as_u64()), "{stats:?}");
            calls += sums(stats, json!({"k8s": {"namespace": tenant.name}}), ["reads", "writes"]).iter().sum::<u64>();
        }
        assert_includes(&events, json!({"kept": calls, "lost": 0}));
    });
}

#[test]
fn tcptop_counts_each_route_once_and_filters_by_family_and_pid() {
    on_each_node(|node| {
        let elsewhere = Namespace::new("tcptop");
        let (trace, stranger) =
            (top("tcptop", node).param("interval", "3600").start(), stranger("tcptop", node, &elsewhere));
        let [four, six, filtered] = ["four", "six", "filtered"].map(unique);
        let both = |four: &str, six: &str| {
            let script = format!("workload summary traffic {four} 127.0.0.1 && workload summary traffic {six} ::1");
            let ports = node.target().sh(&script);
            ports.split_whitespace().map(|port| port.parse().unwrap()).collect::<Vec<u16>>()
        };
        node.neighbour().workload(&["summary", "traffic", &four, "127.0.0.1"]);
        let ports = both(&four, &six);
        assert_saw_nothing(&stranger, "{}");
        trace.edit(json!({"family": "6"}));
        both(&filtered, &filtered);
        trace.edit(json!({"pid": "1"}));
        both(&filtered, &filtered);
        trace.stop();

        const COUNTERS: [&str; 3] = ["sent", "accepted", "received"];
        for (comm, version, address, ports) in [(&four, 4, "127.0.0.1", &ports[..2]), (&six, 6, "::1", &ports[2..])] {
            let rows = rows(&trace, comm);
            let end = |port| json!({"addr": address, "version": version, "port": port});
            let row = |from, to| json!({"ipversion": version, "src": end(from), "dst": end(to)});
            assert_eq!(sums(&rows, row(ports[0], ports[1]), COUNTERS), [3000, 3000, 50]);
            assert_eq!(sums(&rows, row(ports[1], ports[0]), COUNTERS), [50, 50, 3000]);
            assert_eq!(rows.len(), 2, "{rows:?}");
            assert_includes(&rows[0], json!({"sent": 3000, "k8s": {"podName": node.target().name}}));
        }
        let rows = rows(&trace, &filtered);
        assert_eq!([4, 6].map(|version| sums(&rows, json!({"ipversion": version}), ["sent"])), [[0], [3050]]);
    });
}

#[test]
fn ebpftop_measures_a_program_and_names_its_holder() {
    on_each_node(|node| {
        let measured = top("tcptop", node).param("interval", "3600").start();
        let trace = Trace::of("ebpftop").on(node).param("interval", "3600").param("max_rows", "10000").start();
        node.target().workload(&["summary", "traffic", "measured", "127.0.0.1"]);
        let listed = node.bpf_objects("prog");
        trace.stop();

        let [line] = &trace.events()[..] else { panic!("expected one line") };
        let stats = line["stats"].as_array().unwrap();
        assert!(stats.is_sorted_by(|a, b| a["currentRuntime"].as_u64() >= b["currentRuntime"].as_u64()));
        let holder = json!({"pid": node.agent().pid(), "comm": "tracelet"});
        let is_ours =
            |row: &&Value| row["name"] == "tcptop_sent" && row["processes"].as_array().unwrap().contains(&holder);
        let row = stats.iter().filter(is_ours).min_by_key(|row| row["progid"].as_u64()).expect("no tcptop_sent");
        let program = listed.iter().find(|program| program["id"] == row["progid"]).unwrap();
        let maps = program["map_ids"].as_array().unwrap().len();
        assert_eq!(program["type"], row["type"].as_str().unwrap().to_lowercase());
        assert_includes(row, json!({"mapCount": maps, "k8s": {"node": node.name}}));
        assert_includes(row, json!({"cumulRunCount": row["currentRunCount"], "cumulRuntime": row["currentRuntime"]}));
        let number = |field: &str| row[field].as_f64().unwrap();
        assert!(number("currentRunCount") >= 3.0 && number("totalRunCount") >= number("currentRunCount"), "{row}");
        assert!(number("mapMemory") > 0.0 && number("perCpuUsage") > 0.0, "{row}");
        drop(measured);

        edit_and_expect_one_row(&trace);
    });
}

/// With one row kept, the others count as omitted.
fn edit_and_expect_one_row(trace: &Trace) {
    trace.patch(json!({"spec": {"parameters": {"max_rows": "1", "sort_by": "progid"}}}));
    trace.start();
    let events = trace.stop()["events"].take();
    assert_eq!(trace.events()[0]["stats"].as_array().unwrap().len(), 1);
    assert!(events["kept"] == 1 && events["omitted"].as_u64() > Some(0), "{events}");
}

#[test]
fn ebpftop_is_refused_to_a_tenant() {
    let trace = Trace::of("ebpftop").on(any_node()).in_namespace(&any_node().target().namespace).create();
    trace.annotate("start");
    assert!(trace.wait_for_error().contains("admin"), "{}", trace.status());
}

#[test]
fn sendfile_between_deleted_files_counts_for_both() {
    on_each_node(|node| {
        let (pod, name) = (node.target(), unique("copy"));
        let trace = Trace::of("filetop").on(node).pod(pod).param("where", &format!("fullPath^=/tmp/{name}")).start();
        pod.workload(&["summary", "copy", &name]);
        trace.stop();
        let counted = |path: String| sums(&trace.rows(), json!({"fullPath": path}), ["bytesRead", "bytesWritten"]);
        assert_eq!([format!("/tmp/{name}"), format!("/tmp/{name}.out")].map(counted), [[70_000, 0], [0, 70_000]]);
    });
}

#[test]
fn bytes_over_mptcp_are_counted_once() {
    // Debian builds its 5.10 without MPTCP.
    let node = nodes().iter().find(|node| node.kernel != "5.10").expect("a node with MPTCP");
    let trace = Trace::of("tcptop").on(node).pod(node.target()).start();
    node.target().workload(&["network", "multipath", "7320"]);
    trace.stop();
    let counted = |end: &str| sums(&trace.rows(), json!({end: {"port": 7320}}), ["sent", "received"]);
    assert_eq!(["dst", "src"].map(counted), [[4321, 0], [0, 4321]]);
}
