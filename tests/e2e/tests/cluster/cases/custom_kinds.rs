//! A CRD that is younger than the agents.

use tracelet_e2e::api::Temporary;
use tracelet_e2e::*;

use super::on_real_nodes;
use tracelet_e2e::simulated::children;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

fn define(group: &str, kind: &str, short_name: &str) -> Temporary {
    let plural = format!("{}s", kind.to_lowercase());
    let definition = json!({
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "shortNames": [short_name]},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {
                "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
            }}],
        },
    });
    let definition = api::temporary("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    eventually("the kind to be served", || {
        api::admin().send("GET", &format!("/apis/{group}/v1/{plural}"), None).map_err(|error| error.to_string())
    });
    definition
}

/// The shipped manifest under a name of its own, with a rule for one custom kind.
fn grant(name: &str, group: &str) -> [Temporary; 2] {
    let manifest = std::fs::read_to_string(checkout().join("deploy/objectsnoop-rbac.yaml")).unwrap();
    let manifest = manifest.replace("tracelet-objectsnoop", name);
    let (role, binding) = manifest.split_once("---\n").unwrap();
    let mut role: Value = serde_saphyr::from_str(role).unwrap();
    let rule = json!({"apiGroups": [group], "resources": ["widgets"], "verbs": ["get", "list", "watch"]});
    role["rules"].as_array_mut().unwrap().push(rule);
    [
        api::temporary(&format!("{RBAC}/clusterroles"), &role),
        api::temporary(&format!("{RBAC}/clusterrolebindings"), &serde_saphyr::from_str(binding).unwrap()),
    ]
}

fn reference(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": metadata["name"], "uid": metadata["uid"],
    }])
}

#[test]
fn a_new_kind_owns_pods_and_shows_in_objectsnoop() {
    let namespace = Namespace::new("custom");
    let (ns, group, short_name) = (&namespace.name, format!("{}.example.com", namespace.name), unique("wg"));
    let _rights = grant(ns, &group);
    let in_namespace = |kind: &str| format!("/api/v1/namespaces/{ns}/{kind}");
    api::create(&in_namespace("configmaps"), &json!({"metadata": {"name": "earlier"}}));
    let objects = on_real_nodes("objectsnoop").start();
    assert_eq!(children(&objects).len(), 1);

    let _kinds = [define(&group, "Widget", &short_name), define(&group, "Hidden", &unique("hd"))];
    let widgets = format!("/apis/{group}/v1/namespaces/{ns}/widgets");
    let widget = |metadata: Value| {
        let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": metadata});
        api::create(&format!("{widgets}?fieldManager=maker"), &widget)
    };
    let outer = widget(json!({"name": "outer", "annotations": {"note": "confidential"}}));
    let inner = widget(json!({"name": "inner", "ownerReferences": reference(&outer)}));

    let workload = json!({"workload": {"kind": short_name.to_uppercase(), "name": "outer"}});
    let execs = Trace::of("execsnoop").on(any_node()).in_namespace(ns).filter(workload).start();
    let pod = namespace.pod("owned").crun().spec(json!({"hostNetwork": true})).command(&["/bin/true"]);
    pod.metadata(json!({"ownerReferences": reference(&inner)})).create();
    execs.wait_for_event(
        json!({"args": ["/bin/true"], "k8s": {"podName": "owned", "owner": {"kind": "Widget", "name": "outer"}}}),
    );

    let change =
        |operation: &str, name: &str| json!({"operation": operation, "kind": "Widget", "namespace": ns, "name": name});
    let created = objects.wait_for_event(change("created", "outer"));
    assert_includes(&created, json!({"apiVersion": format!("{group}/v1"), "generation": 1, "manager": "maker"}));
    api::create(&in_namespace("secrets"), &json!({"metadata": {"name": "confidential"}}));
    api::create(&in_namespace("configmaps"), &json!({"metadata": {"name": "later"}}));
    api::patch(&format!("{widgets}/inner?fieldManager=editor"), &json!({"spec": {"size": 2}}));
    api::delete(&format!("{widgets}/inner"));
    let changed = objects.wait_for_event(change("changed", "inner"));
    assert_eq!(changed["generation"], 2);
    assert!(changed["manager"].as_str().unwrap().contains("editor"));
    objects.wait_for_event(change("deleted", "inner"));
    objects.wait_for_event(json!({"operation": "created", "kind": "ConfigMap", "namespace": ns, "name": "later"}));

    objects.wait_for("the unreadable kind", |status| {
        status["operationWarning"]
            .as_str()
            .is_some_and(|text| text.contains("May not read") && text.contains("Hidden") && !text.contains("ConfigMap"))
    });

    objects.stop();
    let events = objects.events();
    assert_eq!(events.iter().filter(|event| includes(event, &change("created", "outer"))).count(), 1);
    assert!(
        !events.iter().any(|event| event["name"] == "earlier" || event["kind"] == "Lease" || event["kind"] == "Trace")
    );
    assert!(!objects.output().contains("confidential"));
}
