//! Exporters, against a real Prometheus and OpenTelemetry's own decoders. The tests share a Secret, so they run one at a time.

mod collector;
mod otlp;
mod prometheus;

use tracelet_e2e::*;

fn program(namespace: &Namespace, name: &str, script: &str) -> PodBuilder {
    namespace.pod(name).crun().with_programs().script(script)
}

/// A web server, once it listens.
fn shop(namespace: &Namespace) -> Pod {
    let pod = program(namespace, "shop", "exec nginx -e stderr -c /opt/shop.conf").start();
    pod.sh("until nc 127.0.0.1 8080 </dev/null; do sleep 1; done");
    pod
}

/// Makes 1,000 requests, and gives the client's own counts, by route and status.
fn ask(namespace: &Namespace, shop: &Pod) -> Value {
    let client =
        program(namespace, &unique("client"), &format!("exec /opt/shop-go ask http {}:8080", shop.ipv4())).create();
    assert_eq!(client.wait_ended()["status"]["phase"], "Succeeded", "{}", client.logs());
    serde_json::from_str(&client.logs()).unwrap()
}

fn warning(status: &Value) -> &str {
    status["operationWarning"].as_str().unwrap_or_default()
}

#[test]
fn mistakes_are_named_and_a_tenant_exports_only_where_it_is_allowed() {
    let (tenant, node) = (Namespace::new("tenant"), any_node());
    let wrong = Exporter::create(json!({"otlp": {"endpoint": "collector:4317"}}));
    let judged = api::wait_for(&wrong.object.0, "a verdict", |object| object["status"]["error"].is_string());
    assert!(judged["status"]["error"].as_str().unwrap().contains("begins with https:// or http://"), "{judged:#}");

    let (exporter, pod) =
        (Exporter::create(json!({"prometheus": {}, "maxSeries": 6})), tenant.pod("web").crun().start());
    let trace = exporter.trace("opensnoop", &pod).in_namespace(&tenant.name).param("by", "path").create();
    assert!(trace.try_operate("start", &[])["operationError"].as_str().unwrap().contains("among its spec.namespaces"));
    let token = api::Client::with_token(&tenant.token_with_role("tracelet-tenant"));
    assert_eq!(
        token.send("PATCH", &exporter.object.0, Some(&json!({"spec": {"namespaces": ["*"]}}))).unwrap_err().code,
        403
    );

    api::patch(&exporter.object.0, &json!({"spec": {"namespaces": [tenant.name]}}));
    trace.start();
    pod.sh("for file in $(seq 50); do true </absent/$file; done 2>/dev/null; true");
    trace.wait_for("the cap", |status| warning(status).contains("maxSeries"));
    let page = node.agent().http("/metrics/traces");
    assert!(
        page.lines().filter(|line| line.contains(&trace.name)).count() <= 6 && page.contains("overflow=\"true\""),
        "{page}"
    );
    assert!(!node.agent().http("/metrics").contains("pod=\"web\""));

    api::patch(&exporter.object.0, &json!({"spec": {"namespaces": []}}));
    trace.wait_for("the refusal", |status| warning(status).contains("Nothing is exported"));
    assert!(!node.agent().http("/metrics/traces").contains(&trace.name));
}
