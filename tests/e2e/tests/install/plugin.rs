//! `kubectl tracelet deploy` and `undeploy`.

use tracelet_e2e::plugin::*;
use tracelet_e2e::*;

#[test]
fn undeploy_leaves_nothing_behind_and_deploy_brings_it_all_back() {
    let node = any_node();
    let _running = Trace::of("execsnoop").start();
    let finalizer = json!({"finalizers": ["gadget.kinvolk.io/finalizer"]});
    let _abandoned =
        Trace::of("execsnoop").in_namespace("default").spec(json!({"node": "gone"})).metadata(finalizer).create();
    let agents = Vec::from_iter(nodes().iter().map(|node| node.agent().pid()));
    let elsewhere = try_plugin("undeploy --agent-namespace default");
    assert!(elsewhere.code == Some(1) && elsewhere.stderr.contains("is installed in gadget"), "{elsewhere:?}");

    let removed = plugin_output("undeploy");
    assert!(removed.ends_with("namespace/gadget deleted\n"), "{removed}");
    let manifest = checkout().join("deploy/tracelet.yaml");
    assert_eq!(kubectl(&["get", "--ignore-not-found", "-o", "name", "-f", manifest.to_str().unwrap()]), "");
    for (node, agent) in nodes().iter().zip(agents) {
        node.sh(&format!("[ ! -e /proc/{agent} ]; [ -z \"$(ls -A /var/lib/tracelet)\" ]"));
        node.wait_until_nothing_is_left();
    }
    assert_eq!(plugin_output("undeploy"), "Tracelet is not installed.\n");
    assert!(try_plugin("run execsnoop").stderr.contains("run `kubectl tracelet deploy`"));

    let count = nodes().len();
    assert!(
        plugin_output("deploy --timeout 6m").ends_with(&format!("Tracelet is ready on {count} of {count} nodes.\n"))
    );
    assert!(plugin_output("deploy").contains("daemonset/gadget unchanged\n"));
    assert!(plugin_output(&format!("run process-collector -A --node {}", node.name)).contains("tracelet"));
}
