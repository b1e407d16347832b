use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use tracelet_e2e::*;

use super::collector::Collector;
use super::{ask, shop, warning};

const PROTOCOLS: [(u16, &str); 2] = [(4317, "grpc"), (4318, "http")];

fn open(pod: &Pod, first: u32, last: u32) {
    pod.sh(&format!("for file in $(seq {first} {last}); do true </absent/$file; done 2>/dev/null; true"));
}

#[test]
fn logs_and_counts_match_although_the_collector_is_away_for_a_minute() {
    let namespace = Namespace::new("logs");
    let (collector, pod) = (Collector::start(&namespace, "sesame"), namespace.pod("web").crun().start());
    let exporters = PROTOCOLS.map(|(port, _)| collector.exporter(port));
    let absent = |exporter: &Exporter| exporter.trace("opensnoop", &pod).param("where", "path~^/absent/");
    let (logs, sums) = (
        exporters.each_ref().map(|it| absent(it).start()),
        exporters.each_ref().map(|it| absent(it).param("by", "err").start()),
    );

    open(&pod, 1, 100);
    logs.iter().for_each(|trace| drop(collector.received(trace, |all| all.len() == 100)));
    collector.leave();
    open(&pod, 101, 1500);
    for trace in &logs {
        trace.wait_for("a warning", |status| warning(status).contains("its collector cannot be reached"));
        // The Trace's own output does not wait.
        trace.wait_for_status(json!({"events": {"seen": 1500}}));
    }
    sleep(Duration::from_secs(60));
    open(&pod, 1501, 2000);
    collector.come_back();

    for (trace, (_, protocol)) in logs.iter().zip(PROTOCOLS) {
        let all = collector.received(trace, |all| all.len() >= 2000);
        let paths: Vec<&Value> = all.iter().map(|log| &log["attributes"]["file.path"]).collect();
        assert_eq!(json!(paths), json!(Vec::from_iter((1..=2000).map(|file| format!("/absent/{file}")))));
        let resource = json!({
            "k8s.namespace.name": namespace.name, "k8s.pod.name": "web", "k8s.container.name": "main",
            "k8s.pod.uid": pod.get()["metadata"]["uid"], "k8s.node.name": any_node().name, "container.id": pod.container_id(),
        });
        let own = json!({"process.executable.name": "sh"});
        assert_includes(
            &all[0],
            json!({"protocol": protocol, "eventName": "tracelet.opensnoop", "resource": resource, "attributes": own}),
        );
        let body: Value = serde_json::from_str(all[0]["body"]["stringValue"].as_str().unwrap()).unwrap();
        assert_includes(&body, json!({"path": "/absent/1", "err": libc::ENOENT}));
        trace.wait_for("the warning to go", |status| !warning(status).contains("Exporter"));
    }
    for trace in &sums {
        let is_whole = |metric: &Value| {
            metric["name"] == "tracelet.opensnoop.events" && metric["sum"]["dataPoints"][0]["asInt"] == "2000"
        };
        collector.received(trace, |all| all.iter().any(is_whole));
    }
}

#[test]
fn requests_are_spans_under_their_traceparent_groups_are_histograms_and_a_top_is_gauges() {
    let namespace = Namespace::new("spans");
    let (collector, shop) = (Collector::start(&namespace, "sesame"), shop(&namespace));
    let exporters = PROTOCOLS.map(|(port, _)| collector.exporter(port));
    let traces = exporters.each_ref().map(|exporter| exporter.trace("requests", &shop).start());
    let top = exporters[0].trace("processtop", &shop).start();
    let groups = exporters[1].trace("requests", &shop).param("by", "route").start();
    let truth = ask(&namespace, &shop);

    for trace in &traces {
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        for span in collector.received(trace, |all| all.len() >= 1000) {
            let (path, status) =
                (span["attributes"]["url.path"].as_str().unwrap(), &span["attributes"]["http.response.status_code"]);
            let number: u64 = path.rsplit('/').next().unwrap().parse().unwrap();
            let expected = json!({
                "traceId": format!("{:032x}", number + 1), "parentSpanId": "00f067aa0ba902b7", "kind": "SPAN_KIND_SERVER",
                "attributes": {"server.port": 8080, "http.request.method": if status == 503 { "POST" } else { "GET" }},
                "status": (status == 503).then(|| json!({"code": "STATUS_CODE_ERROR"})),
            });
            assert_includes(&span, expected);
            let time = |key: &str| span[key].as_str().unwrap().parse::<u64>().unwrap();
            assert!(!path.starts_with("/slow") || time("endTimeUnixNano") - time("startTimeUnixNano") > 1_990_000_000);
            assert!(!span.to_string().contains("secret"));
            *counts.entry(format!("/{} {status}", path.split('/').nth(1).unwrap())).or_default() += 1;
        }
        assert_eq!(json!(counts), truth);
    }
    let has_the_slow_ones = |point: &Value| {
        let below_a_second = point["explicitBounds"].as_array().unwrap().iter().filter(|it| it.as_f64() <= Some(1.0));
        let counts = point["bucketCounts"].as_array().unwrap().iter().skip(below_a_second.count());
        let slow: u64 = counts.map(|count| count.as_str().unwrap().parse::<u64>().unwrap()).sum();
        point["attributes"].to_string().contains("/slow/{id}") && slow == truth["/slow 200"]
    };
    let is_latency = |metric: &Value| {
        let mut points = metric["histogram"]["dataPoints"].as_array().into_iter().flatten();
        metric["name"] == "tracelet.requests.latency" && metric["unit"] == "s" && points.any(has_the_slow_ones)
    };
    collector.received(&groups, |all| all.iter().any(is_latency));
    let is_memory = |metric: &Value| metric["unit"] == "By" && metric["gauge"].to_string().contains("nginx");
    collector.received(&top, |all| all.iter().any(is_memory));
}

#[test]
fn what_a_collector_refuses_is_counted_as_dropped() {
    let namespace = Namespace::new("refused");
    let (collector, pod) = (Collector::start(&namespace, "barley"), namespace.pod("web").crun().start());
    let dropped = || any_node().agent().metric("tracelet_export_records_total{outcome=\"dropped\"}").unwrap_or(0.0);
    for (port, answer) in [(4317, "Unauthenticated"), (4318, "401")] {
        let (exporter, before) = (collector.exporter(port), dropped());
        let trace = exporter.trace("opensnoop", &pod).param("where", "path~^/absent/").start();
        open(&pod, 1, 30);
        let status = trace.wait_for("the count", |status| warning(status).contains("30 records"));
        assert!(warning(&status).contains(answer) && !status.to_string().contains("barley"), "{status:#}");
        assert_eq!(dropped() - before, 30.0);
    }
}
