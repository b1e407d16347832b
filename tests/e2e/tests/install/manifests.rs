//! The commands of docs/install.md.

use std::collections::BTreeSet;
use std::process::Command;

use tracelet_e2e::*;

const MANIFEST: &str = "deploy/tracelet.yaml";
const CHART: &str = "deploy/chart";

/// One test for both, because each must begin where the other's uninstall ends.
#[test]
fn manifest_and_chart_uninstall_cleanly_with_traces_running() {
    uninstall_while_tracing(|| {
        let crds = ["traces", "gadgetconfigs", "customgadgets", "exporters"]
            .map(|plural| format!("{plural}.gadget.kinvolk.io"));
        kubectl(&["delete", "crd", &crds[0], &crds[1], &crds[2], &crds[3], "--timeout=3m"]);
        kubectl(&["delete", "-f", MANIFEST, "--ignore-not-found", "--timeout=3m"]);
    });
    assert_eq!(api::find("/api/v1/namespaces/gadget"), None);

    helm(&["install", "tracelet", CHART, "--namespace=gadget", "--create-namespace"]);
    uninstall_while_tracing(|| helm(&["uninstall", "tracelet", "--namespace=gadget"]));

    kubectl(&["apply", "-f", MANIFEST]);
    nodes().iter().for_each(|node| drop(node.agent().wait_ready()));
}

fn helm(arguments: &[&str]) {
    run(Command::new("helm").args(arguments));
}

fn uninstall_while_tracing(uninstall: impl FnOnce()) {
    nodes().iter().for_each(|node| drop(node.agent().wait_ready()));
    let tenant = Namespace::new("tenant");
    let mut traces = vec![Trace::of("opensnoop").in_namespace(&tenant.name).start()];
    traces.extend(nodes().iter().map(|node| Trace::of("execsnoop").on(node).start()));
    let held = |node| ["prog", "map"].map(|kind| (node, kind, Node::agent(node).bpf_ids(kind)));
    let held: Vec<_> = nodes().iter().flat_map(held).collect();

    uninstall();

    for (node, kind, ids) in held {
        assert!(!ids.is_empty());
        eventually(&format!("the agent's {kind}s on {} to go", node.name), || {
            let loaded: BTreeSet<_> = node.bpf_objects(kind).iter().filter_map(|each| each["id"].as_u64()).collect();
            if loaded.is_disjoint(&ids) { Ok(()) } else { Err(format!("{:?}", &loaded & &ids)) }
        });
    }
    nodes().iter().for_each(Node::wait_until_nothing_is_left);
    eventually("nothing of Tracelet's to be left", || {
        let cluster_wide = kubectl(&["get", "crds,clusterroles,clusterrolebindings", "-o=name"]);
        let namespaced =
            kubectl(&["get", "daemonsets,jobs,pods,resourcequotas,roles,serviceaccounts", "-n=gadget", "-o=name"]);
        let ours = |name: &&str| {
            ["gadget", "tracelet-agent", "tracelet-tenant", "tracelet-uninstall"].iter().any(|word| name.contains(word))
        };
        let left: Vec<_> = cluster_wide.lines().chain(namespaced.lines()).filter(ours).collect();
        if left.is_empty() { Ok(()) } else { Err(left.join(", ")) }
    });
    api::delete(&format!("/api/v1/namespaces/{}", tenant.name));
}
