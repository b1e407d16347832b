//! SeccompProfile objects, whose CRD comes and goes for the whole cluster.

use tracelet_e2e::*;

const GROUP: &str = "security-profiles-operator.x-k8s.io";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

fn uninstall() {
    api::delete(&format!("{DEFINITIONS}/seccompprofiles.{GROUP}"));
}

fn install(version: &str, scope: &str) -> api::Temporary {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": format!("seccompprofiles.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"kind": "SeccompProfile", "plural": "seccompprofiles"},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    let installed = api::temporary(DEFINITIONS, &definition);
    eventually("the CRD in discovery", || {
        let (groups, served) = (api::get("/apis").to_string(), api::find(&format!("/apis/{GROUP}/{version}")));
        (groups.contains(&format!("{GROUP}/{version}\"")) && served.is_some()).then_some(()).ok_or(groups)
    });
    installed
}

#[track_caller]
fn wait_for_profiles(collection: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} profiles"), || {
        let profiles = api::list(collection);
        if profiles.len() == count { Ok(profiles) } else { Err(format!("{profiles:?}")) }
    })
}

#[test]
fn profiles_are_created_once_their_crd_is_installed_in_whichever_scope() {
    uninstall();
    let (node, tenant) = (any_node(), Namespace::new("profiles"));
    let filter = json!({"namespace": tenant.name, "podname": "app"});
    let recorder =
        || Trace::of("seccomp").on(node).filter(filter.clone()).spec(json!({"outputMode": "ExternalResource"}));
    let trace = recorder().in_namespace(&tenant.name).metadata(json!({"labels": {"global-trace-id": "abc"}})).start();
    let pod = tenant.pod("app").on(node).crun().command(&["/bin/workload", "recorder", "serve"]).start();
    trace.wait_for_status(json!({"containers": 1}));
    let error = || trace.try_operate("generate", &[])["operationError"].to_string();
    assert!(
        error().contains(&format!("Failed to update resource: the SeccompProfile CRD of {GROUP} is not installed"))
    );

    {
        let _cluster_scoped = install("v1", "Cluster");
        assert!(error().contains("SeccompProfile is cluster-scoped here"));
        let admin = recorder().spec(json!({"output": "shop"})).start();
        pod.workload(&["recorder", "curious"]);
        admin.operate("generate");
        let profiles = wait_for_profiles(&format!("/apis/{GROUP}/v1/seccompprofiles"), 1);
        assert_includes(&profiles[0], json!({"metadata": {"generateName": "shop-", "namespace": null}}));
        admin.delete();
        uninstall();
    }

    let _namespaced = install("v1beta1", "Namespaced");
    trace.operate("generate");
    pod.delete();
    let collection = format!("/apis/{GROUP}/v1beta1/namespaces/{}/seccompprofiles", tenant.name);
    for (profile, name) in wait_for_profiles(&collection, 2).iter().zip(["app", "app-2"]) {
        let annotations = json!({
            "seccomp.gadget.kinvolk.io/trace": format!("{}/{}", tenant.name, trace.name),
            "seccomp.gadget.kinvolk.io/node": node.name,
            "seccomp.gadget.kinvolk.io/pod": format!("{}/app", tenant.name),
            "seccomp.gadget.kinvolk.io/container": "main",
        });
        let metadata = json!({"name": name, "labels": {"global-trace-id": "abc"}, "annotations": annotations});
        assert_includes(profile, json!({"metadata": metadata, "spec": {"defaultAction": "SCMP_ACT_ERRNO"}}));
        assert!(profile["spec"]["syscalls"][0]["names"].as_array().unwrap().contains(&json!("getsid")), "{profile}");
    }
    let warning = trace.operate("generate")["operationWarning"].to_string();
    assert!(!warning.contains("not found") && !warning.contains("partial"), "{warning}");
    uninstall();
}
