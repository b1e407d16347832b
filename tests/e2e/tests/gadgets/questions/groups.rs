use super::*;

fn total(rows: &[Value], wanted: Value, key: &str) -> u64 {
    rows.iter().filter(|row| includes(row, &wanted)).map(|row| row[key].as_u64().unwrap()).sum()
}

#[test]
fn by_merges_the_counts_and_percentiles_of_all_nodes() {
    let tenant = Namespace::new("groups");
    let serve = |node: &Node| tenant.pod(&node.name).on(node).crun().command(&["/bin/workload", "network", "serve"]);
    let pods = Vec::from_iter(nodes().iter().map(|node| serve(node).create()));
    pods.iter().for_each(|pod| drop(pod.wait_for_log("ready")));
    let responses = || Trace::of("dns").in_namespace(&tenant.name).param("where", "qr==R,pktType==HOST");
    let (grouped, single) = (
        responses().param("by", "name, RCODE").param("interval", "1h").start_on_all_nodes(),
        responses().start_on_all_nodes(),
    );
    for (pod, count) in pods.iter().zip([3, 8].into_iter().cycle()) {
        let queries = "query udp ::1 a.test 1 + ".repeat(count) + "query udp ::1 missing.test 1";
        pod.workload(&Vec::from_iter(["network"].into_iter().chain(queries.split(' '))));
    }
    single.stop();
    let found = single.events().into_iter().filter(|event| event["name"] == "a.test.");
    let mut latencies = Vec::from_iter(found.map(|event| event["latency"].as_f64().unwrap()));
    latencies.sort_by(f64::total_cmp);
    let count: usize = [3, 8].into_iter().cycle().take(pods.len()).sum();
    assert_eq!(latencies.len(), count);

    assert_includes(&grouped.stop()["events"], json!({"seen": count + pods.len(), "kept": count + pods.len()}));
    let rows = grouped.rows();
    assert_eq!(rows.len(), 2, "{rows:?}");
    assert_includes(&rows[0], json!({"name": "a.test.", "rcode": "No Error", "count": count, "latencies": null}));
    assert_includes(&rows[1], json!({"name": "missing.test.", "rcode": "Non-Existent Domain", "count": pods.len()}));
    for (key, rank) in [("p50", count.div_ceil(2)), ("p99", count)] {
        let ratio = rows[0][key].as_f64().unwrap() / latencies[rank - 1];
        assert!((0.95..1.05).contains(&ratio), "{key} of {} among {latencies:?}", rows[0]);
    }
}

#[test]
fn groups_without_a_row_are_one_last_row() {
    let (node, (tenant, pod)) = (any_node(), own_pod(any_node()));
    let parameters = json!({"by": "path", "where": "err!=0", "max_rows": 2, "interval": "2s"});
    let trace = tenant_trace("opensnoop", node, &tenant).spec(json!({"parameters": parameters})).start();
    pod.workload(&["bench", "numbered-open", "5000"]);
    trace.wait_for_status(json!({"events": {"seen": 5000, "kept": 5000}}));
    trace.stop();
    assert_eq!(total(&trace.rows(), json!({}), "count"), 5000);
    for line in trace.events() {
        let rows = line["stats"].as_array().cloned().unwrap_or_default();
        assert!(
            rows.len() <= 3 && rows.iter().position(|row| row["overflow"] == true).is_none_or(|at| at == 2),
            "{line}"
        );
    }
    assert!(total(&trace.rows(), json!({"overflow": true}), "count") > 4000);
}

#[test]
fn by_sums_bytes() {
    let (node, (tenant, pod)) = (any_node(), own_pod(any_node()));
    let parameters = json!({"filesystem": "tmpfs", "minlatency": "0ms", "by": "fullPath,op", "where": "op==write"});
    let trace = tenant_trace("fsslower", node, &tenant).spec(json!({"parameters": parameters})).start();
    pod.sh("cd /dev/shm; /bin/dd if=/dev/zero of=data bs=700 count=3");
    trace.stop();
    let wanted = || json!({"fullPath": "/dev/shm/data", "op": "W"});
    assert_eq!(["count", "bytes"].map(|key| total(&trace.rows(), wanted(), key)), [3, 2100]);
}
