use std::fs;

use tracelet_e2e::*;

use super::{ask, program, shop};

fn example(name: &str) -> String {
    fs::read_to_string(checkout().join("deploy/export").join(name)).unwrap()
}

/// It scrapes the agent, and has the example's alerts. Debian builds it without the receiver for OTLP.
fn prometheus(namespace: &Namespace) -> Pod {
    let targets = json!([{"targets": [format!("{}:9464", any_node().agent().pod().ipv4())]}]);
    let config = json!({
        "global": {"scrape_interval": "3s", "evaluation_interval": "3s"},
        "rule_files": ["alerts.yaml"],
        "scrape_configs": [{"job_name": "scraped", "metrics_path": "/metrics/traces", "static_configs": targets}],
    });
    let script = format!(
        "cd /dev/shm; echo '{config}' >prometheus.yml; cat >alerts.yaml <<'END'\n{}END
         exec prometheus --config.file=prometheus.yml --storage.tsdb.path=data",
        example("alerts.yaml")
    );
    let pod = program(namespace, "prometheus", &script).start();
    assert!(pod.wait_for_log("Server is ready").contains("version=3."));
    pod
}

#[track_caller]
fn wait_for_answer(prometheus: &Pod, query: &str, expected: f64) {
    eventually(query, || {
        let url = "http://127.0.0.1:9090/api/v1/query";
        let answer: Value =
            serde_json::from_str(&prometheus.exec(&["curl", "-s", url, "--data-urlencode", &format!("query={query}")]))
                .unwrap();
        let value = answer["data"]["result"][0]["value"][1].as_str().and_then(|value| value.parse().ok());
        (value == Some(expected)).then_some(()).ok_or(answer.to_string())
    });
}

#[test]
fn prometheus_scrapes_the_examples_series_and_fires_its_alerts() {
    kubectl(&[
        "apply",
        "--dry-run=server",
        "--validate=strict",
        "-f",
        "deploy/export/otlp.yaml",
        "-f",
        "deploy/export/prometheus.yaml",
    ]);
    let namespace = Namespace::new("prometheus");
    let (server, shop) = (prometheus(&namespace), shop(&namespace));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&example("prometheus.yaml")).unwrap();
    let scraped = Exporter::create(objects[0]["spec"].clone());
    let create = |object: &Value| {
        let trace = Trace::of("").spec(object["spec"].clone()).filter(json!({"namespace": namespace.name}));
        trace.on(any_node()).param("export", &scraped.name).named(object["metadata"]["name"].as_str().unwrap()).create()
    };
    let traces: Vec<Trace> = objects[1..].iter().map(create).collect();
    traces.iter().for_each(|trace| drop(trace.wait_for_status(json!({"state": "Started"}))));

    let labels = format!("namespace='{}', pod='shop', trace='served-requests'", namespace.name);
    // A rate needs the series to have been there before.
    let truth = ask(&namespace, &shop);
    wait_for_answer(&server, &format!("sum(tracelet_requests_events_total{{{labels}}})"), 1000.0);
    assert_eq!(ask(&namespace, &shop), truth);
    let twice = |key: &str| 2.0 * truth[key].as_f64().unwrap();
    for (metric, more, expected) in [
        ("events_total", "", 2000.0),
        ("errors_total", ", method='POST'", twice("/status 503")),
        ("latency_seconds_count", "", 2000.0),
        ("latency_seconds_bucket", ", route='/slow/{id}', le=~'1|1.0'", 0.0),
        ("latency_seconds_bucket", ", route='/slow/{id}', le='+Inf'", twice("/slow 200")),
    ] {
        wait_for_answer(&server, &format!("sum(tracelet_requests_{metric}{{{labels}{more}}})"), expected);
    }

    namespace.pod("broken").crun().script("exec /bin/cat /etc/shop/config").create();
    for labels in
        ["alertname='PodFailsRequests', pod='shop'", "alertname='ContainerFailed', pod='broken', cause='file'"]
    {
        wait_for_answer(&server, &format!("ALERTS{{alertstate='firing', {labels}}}"), 1.0);
    }
    wait_for_answer(&server, "count(ALERTS)", 2.0);

    // A pod chooses these.
    let odd = namespace.pod("odd").crun().start();
    let trace = scraped.trace("opensnoop", &odd).param("by", "path").param("where", "path~^/absent").start();
    odd.sh("true <'/absent/\"} 1\n# EOF\\' 2>/dev/null; true");
    wait_for_answer(
        &server,
        &format!(r#"tracelet_opensnoop_events_total{{trace='{}', path='/absent/"}} 1\n# EOF\\'}}"#, trace.name),
        1.0,
    );
}
