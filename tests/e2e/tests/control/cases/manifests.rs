//! Manifests as people type them, through kubectl and the API server's pruning.

use tracelet_e2e::{
    ADMIN_NAMESPACE, TEMPORARY_LABEL, Trace, any_node, api, assert_includes, json, try_kubectl, unique,
};

use super::pod;

/// Applies an `Auto` Trace for each piece of spec, with one kubectl.
fn apply<const N: usize>(specs: [&str; N]) -> [Trace; N] {
    let mut manifest = String::new();
    let traces = specs.map(|spec| {
        let (name, node) = (unique("typed"), &any_node().name);
        manifest += &format!(
            "---\napiVersion: gadget.kinvolk.io/v1alpha1\nkind: Trace\n\
             metadata: {{name: {name}, namespace: {ADMIN_NAMESPACE}, labels: {{{TEMPORARY_LABEL}: 'true'}}}}\n\
             spec: {{node: {node}, runMode: Auto, {spec}}}\n"
        );
        Trace::adopt(ADMIN_NAMESPACE, &name)
    });
    try_kubectl(&["apply", "-f", "-"], &manifest).expect_success("kubectl apply");
    traces
}

#[test]
fn letter_case_spaces_and_bare_values_give_the_clean_result() {
    let filter = format!("{{namespace: 'absent, {} ', podName: ' web', labels: {{}}}}", pod().namespace);
    let [trace] = apply([&format!(
        "gadget: ' Process-Collector', duration: 1.5m, output: null, parameters: {{ShowThreads: true}}, filter: {filter}"
    )]);
    let status = trace.wait_for_status(json!({"state": "Completed"}));
    assert_includes(&status, json!({"containers": 1, "operationError": null, "operationWarning": null}));
    assert_includes(&trace.document()[0]["k8s"], json!({"namespace": pod().namespace, "podName": "web"}));
}

#[test]
fn a_mistyped_filter_is_refused_by_name_and_traces_nothing() {
    let cases = [
        ("gadget: execsnoop, filter: {pod: web}", r#"unknown field "pod" in filter"#),
        ("gadget: execsnoop, Filter: {podname: web}", r#"unknown field "Filter" in spec; did you mean "filter"?"#),
        ("gadget: execsnoop, filter: {podname: null}", "filter.podname has no value"),
        ("gadget: execsnoop, filter: {labels: {app: null}}", r#"label "app" in filter.labels has no value"#),
        ("gadget: execsnoop, filter: {workload: {kind: Deploymint, name: web}}", "Deploymint"),
        ("gadget: execsnoop, duration: 0", r#"duration "0" is not between"#),
    ];
    for (trace, (_, cause)) in apply(cases.map(|(spec, _)| spec)).iter().zip(cases) {
        let error = trace.wait_for_error();
        assert!(error.contains(cause), "{error}");
        assert!(trace.status()["state"].is_null());
        trace.delete();
    }
}

#[test]
fn a_null_sent_straight_to_the_api_server_is_kept_and_refused() {
    let mut object = Trace::of("execsnoop").on(any_node()).into_json();
    object["spec"]["filter"] = json!({"containerName": null});
    let created = api::create(&api::traces(ADMIN_NAMESPACE), &object);
    let trace = Trace::adopt(ADMIN_NAMESPACE, created["metadata"]["name"].as_str().unwrap());
    assert!(trace.wait_for_error().starts_with("filter.containerName has no value"));
}

#[test]
fn a_node_is_found_as_it_was_typed_and_a_null_filter_gets_a_warning() {
    let typed = json!({"node": format!(" {} ", any_node().name.to_uppercase()), "runMode": "Auto"});
    let mut manifest = Trace::of("oomkill").spec(typed).into_json();
    manifest["spec"]["filter"] = json!(null);
    try_kubectl(&["apply", "-f", "-"], &manifest.to_string()).expect_success("applying the Trace");
    let trace = Trace::adopt(ADMIN_NAMESPACE, manifest["metadata"]["name"].as_str().unwrap());
    let status = trace.wait_for_status(json!({"state": "Started"}));
    assert!(status["operationWarning"].to_string().contains("filter has no value"), "{status}");
}
