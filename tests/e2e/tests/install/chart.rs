//! What the chart's values render to.

use std::process::Command;

use tracelet_e2e::*;

const CHART: &str = "deploy/chart";

fn rendered(arguments: &[&str]) -> Vec<Value> {
    let mut helm = Command::new("helm");
    let text = run(helm.args(["template", "tracelet", CHART, "--namespace=gadget"]).args(arguments));
    serde_saphyr::from_multiple(&text).unwrap()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind)
}

fn pod_spec<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    &of_kind(objects, kind).unwrap()["spec"]["template"]["spec"]
}

#[test]
fn the_chart_passes_lint() {
    run(Command::new("helm").args(["lint", "--strict", CHART]));
}

#[test]
fn openshift_gets_constraints_for_the_agent_and_chooses_the_hooks_user() {
    let user = |objects: &[Value]| pod_spec(objects, "Job")["containers"][0]["securityContext"]["runAsUser"].clone();
    let elsewhere = rendered(&[]);
    assert_eq!((of_kind(&elsewhere, "SecurityContextConstraints"), user(&elsewhere)), (None, json!(65534)));
    for asked in ["--api-versions=security.openshift.io/v1", "--set=openshift=true"] {
        let objects = rendered(&[asked]);
        let allowed = json!({
            "users": ["system:serviceaccount:gadget:gadget"],
            "allowPrivilegedContainer": true, "allowHostPID": true, "allowHostDirVolumePlugin": true,
        });
        assert_includes(of_kind(&objects, "SecurityContextConstraints").unwrap(), allowed);
        assert_eq!(user(&objects), Value::Null);
    }
}

#[test]
fn volumes_and_affinity_reach_a_daemon_set_that_the_api_server_accepts() {
    let (volume, mount) = (
        json!({"name": "cri", "hostPath": {"path": "/var/snap"}}),
        json!({"name": "cri", "mountPath": "/host/var/snap"}),
    );
    let term = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});
    let values = json!({"extraVolumes": [volume], "extraVolumeMounts": [mount], "affinity": affinity});
    let objects = rendered(&[&format!("--set-json={values}")]);
    let spec = pod_spec(&objects, "DaemonSet");
    assert!(spec["volumes"].as_array().unwrap().contains(&volume), "{spec}");
    assert!(spec["containers"][0]["volumeMounts"].as_array().unwrap().contains(&mount), "{spec}");
    assert_includes(&spec["affinity"], affinity);
    let set = of_kind(&objects, "DaemonSet").unwrap().to_string();
    try_kubectl(&["apply", "--dry-run=server", "--filename=-"], &set).expect_success("a dry run");
}

#[test]
fn fargate_and_virtual_nodes_get_no_agent_and_are_not_missed() {
    let node = |mut labels: Value| {
        merge(&mut labels, json!({TEMPORARY_LABEL: "true", "kubernetes.io/os": "linux"}));
        let name = unique("serverless");
        (api::temporary("/api/v1/nodes", &json!({"metadata": {"name": name, "labels": labels}})), name)
    };
    let serverless =
        [json!({"eks.amazonaws.com/compute-type": "fargate"}), json!({"type": "virtual-kubelet"})].map(node);
    // An ordinary node that comes later shows when the DaemonSet's controller has seen them all.
    let (ordinary, name) = node(json!({}));
    let pods_for = |name: &str| {
        let pods = api::list(&api::pods(ADMIN_NAMESPACE));
        pods.iter().filter(|pod| pod["spec"]["affinity"].to_string().contains(name)).count()
    };
    eventually("an agent for the ordinary node", || (pods_for(&name) > 0).then_some(()).ok_or(String::new()));
    assert_eq!(serverless.each_ref().map(|(_, name)| pods_for(name)), [0, 0]);

    let trace = Trace::of("execsnoop").pod(any_node().target()).filter(json!({"podname": null})).create();
    trace.annotate("start");
    trace.wait_for_status(json!({"nodes": {"total": nodes().len() + 1, "silent": [name]}}));
    api::delete(&ordinary.0);
    for (_, name) in &serverless {
        run(Command::new("kubectl").args(["tracelet", "doctor", "--node", name]));
    }
}

#[test]
fn the_black_box_the_pod_monitor_and_secrets_are_each_one_value() {
    let (plain, all) =
        (rendered(&[]), rendered(&["--set=blackbox=true,podMonitor.enabled=true,podMonitor.labels.release=main"]));
    let setting = json!({"name": "TRACELET_BLACKBOX", "value": "true"});
    let is_on = |objects: &[Value]| {
        pod_spec(objects, "DaemonSet")["containers"][0]["env"].as_array().unwrap().contains(&setting)
    };
    assert_eq!((is_on(&plain), is_on(&all), of_kind(&plain, "PodMonitor")), (false, true, None));
    let monitor = of_kind(&all, "PodMonitor").unwrap();
    let labels = &of_kind(&all, "DaemonSet").unwrap()["spec"]["template"]["metadata"]["labels"];
    assert_includes(
        monitor,
        json!({"metadata": {"labels": {"release": "main"}}, "spec": {"selector": {"matchLabels": labels}}}),
    );
    assert_includes(
        &monitor["spec"]["podMetricsEndpoints"][1],
        json!({"path": "/metrics/traces", "honorLabels": true}),
    );

    let on_secrets = |objects: &[Value]| {
        let rules = objects.iter().filter_map(|object| object["rules"].as_array()).flatten();
        Vec::from_iter(
            rules.filter(|rule| rule["resources"] == json!(["secrets"])).map(|rule| rule["resourceNames"].clone()),
        )
    };
    assert_eq!(on_secrets(&plain), [json!(["tracelet-otlp"])]);
    assert_eq!(on_secrets(&rendered(&["--set-json=exporterSecrets=[]"])), [] as [Value; 0]);
}
