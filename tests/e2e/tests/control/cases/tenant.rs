//! What a ServiceAccount bound to the tenant role can and cannot get.

use tracelet_e2e::api::{self, Client};
use tracelet_e2e::{ADMIN_NAMESPACE, SHARED_NAMESPACE, Trace, TraceBuilder, any_node, eventually, json};

use super::{count, home, leave_mark, pod};

struct Tenant(Client);

impl Tenant {
    fn new() -> Self {
        let client = Client::with_token(&home().0.token_with_role("tracelet-tenant"));
        let traces = api::traces(&pod().namespace);
        eventually("the role to take effect", || client.send("GET", &traces, None).map_err(|error| error.to_string()));
        Self(client)
    }

    fn create(&self, trace: TraceBuilder) -> Trace {
        let namespace = &pod().namespace;
        let object = trace.on(any_node()).in_namespace(namespace).spec(json!({"runMode": "Auto"})).into_json();
        let created = self.0.send("POST", &api::traces(namespace), Some(&object)).unwrap();
        Trace::adopt(namespace, created["metadata"]["name"].as_str().unwrap())
    }
}

#[test]
fn a_tenant_traces_its_own_pods_and_no_others() {
    let (tenant, stranger) = (Tenant::new(), any_node().neighbour());
    let trace = tenant.create(Trace::of("execsnoop"));
    trace.wait_for_status(json!({"state": "Started", "containers": 1}));
    let edit = |filter| tenant.0.send("PATCH", trace.path(), Some(&json!({"spec": {"filter": filter}}))).unwrap();
    leave_mark(stranger);
    let own = leave_mark(pod());

    edit(json!({"namespace": SHARED_NAMESPACE}));
    assert!(trace.wait_for_error().ends_with("is not an admin namespace"));
    leave_mark(stranger);
    edit(json!({"namespace": null, "podname": stranger.name, "labels": {"role": "neighbour"}}));
    trace.wait_for_status(json!({"containers": 0, "operationError": null}));
    leave_mark(stranger);
    let status = trace.stop();

    let events = trace.events();
    assert_eq!(count(&events, &own), 1);
    assert!(events.iter().all(|event| event["k8s"]["namespace"] == pod().namespace));
    assert_eq!(status["events"]["seen"], events.len());
    assert_eq!(tenant.0.send("GET", trace.path(), None).unwrap()["status"]["output"], status["output"]);
}

#[test]
fn no_field_or_output_mode_leads_a_tenant_out_of_its_namespace() {
    let (tenant, stranger) = (Tenant::new(), any_node().neighbour());
    for spec in [
        json!({"filter": {"namespace": format!("{}, {SHARED_NAMESPACE}", pod().namespace)}}),
        json!({"filter": {"namespace": SHARED_NAMESPACE}, "outputMode": "Stream"}),
        json!({"outputMode": "File"}),
    ] {
        let trace = tenant.create(Trace::of("execsnoop").spec(spec));
        assert!(trace.wait_for_error().ends_with("is not an admin namespace"));
        assert!(trace.status()["state"].is_null());
    }
    for filter in [
        json!({"podName": stranger.name}),
        json!({"labelExpressions": [{"key": "app", "operator": "DoesNotExist"}]}),
        json!({"workload": {"kind": "DaemonSet", "name": "gadget"}}),
        json!({"namespace": "", "containerName": "gadget"}),
    ] {
        let trace = tenant.create(Trace::of("process-collector").filter(filter));
        assert_eq!(trace.wait_for_status(json!({"state": "Completed"}))["output"], "[]");
    }
}

#[test]
fn the_tenant_role_reaches_no_status_other_namespace_or_config() {
    let tenant = Tenant::new();
    let trace = tenant.create(Trace::of("nonesuch"));
    let admin_trace = Trace::of("nonesuch").into_json();
    for (method, path, body) in [
        ("PATCH", format!("{}/status", trace.path()), Some(json!({"status": {"state": "Started"}}))),
        ("GET", api::traces(ADMIN_NAMESPACE), None),
        ("POST", api::traces(ADMIN_NAMESPACE), Some(admin_trace)),
        ("PATCH", "/apis/gadget.kinvolk.io/v1alpha1/gadgetconfigs/default".into(), Some(json!({}))),
    ] {
        assert_eq!(tenant.0.send(method, &path, body.as_ref()).unwrap_err().code, 403, "{method} {path}");
    }
}
