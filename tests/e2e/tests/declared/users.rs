//! Who may run a CustomGadget, and the plugin's part.

use std::os::unix::process::CommandExt as _;
use std::process::Command;

use tracelet_e2e::plugin::{
    Session, cells, kubeconfig_with, plugin, plugin_output, try_plugin, wait_until_all_nodes_record,
};
use tracelet_e2e::*;

use crate::{deletes, deleting};

#[test]
fn a_tenant_runs_one_only_where_it_is_allowed_and_sees_only_its_own_pods() {
    let (gadget, namespace, node) = (Declared::create("deletes", deletes()), Namespace::new("shop"), any_node());
    let (pod, token) = (namespace.pod("web").on(node).start(), namespace.token_with_role("tracelet-tenant"));
    let written =
        api::Client::with_token(&token).send("PATCH", &gadget.object.0, Some(&json!({"spec": {"namespaces": ["*"]}})));
    assert_eq!(written.unwrap_err().code, 403);

    let kubeconfig = kubeconfig_with(&token, &namespace.name);
    let run = |name: &str| {
        format!("run {name} --node {} --kubeconfig {} --context tenant", node.name, kubeconfig.path().display())
    };
    let (refused, mistyped) = (try_plugin(&run(&gadget.name)), try_plugin(&run("opensnop")));
    assert!(refused.stderr.contains("among its spec.namespaces"), "{refused:?}");
    assert!(mistyped.code == Some(2) && mistyped.stderr.contains(r#"did you mean "opensnoop"?"#), "{mistyped:?}");

    gadget.edit(json!({"namespaces": [namespace.name]}));
    let mut session = Session::start(plugin(&format!("{} --columns pod,file,ret", run(&gadget.name))));
    session.wait_for("Tracing with");
    node.neighbour().sh(&deleting("foreign"));
    pod.sh(&deleting("own"));
    session.wait_for("own");
    assert_eq!(cells(&session.interrupt().expect_success("the run")), [["POD", "FILE", "RET"], ["web", "own", "0"]]);

    let trace = Trace::of(&gadget.name).on(node).in_namespace(&namespace.name).start();
    gadget.edit(json!({"namespaces": ["another"]}));
    let ended = trace.wait_for_status(json!({"state": "Stopped"}));
    assert!(ended["operationWarning"].as_str().unwrap().contains("among its spec.namespaces"), "{ended}");
}

#[test]
fn what_is_enforced_for_all_gadgets_holds_for_it_too() {
    let (gadget, node, config) = (Declared::create("deletes", deletes()), any_node(), ConfigChange::new());
    config.set(json!({"enforcedParameters": {"*": {"redact": "s3cret"}}}));
    let trace = Trace::of(&gadget.name).on(node).pod(node.target()).param("redact", "false").start();
    node.target().sh(&deleting("my-s3cret"));
    trace.stop();
    assert!(trace.output().contains(r#""file":"my-"#) && !trace.output().contains("s3cret"), "{}", trace.output());
}

#[test]
fn the_plugin_describes_and_completes_it_and_lists_a_nodes_hooks() {
    let gadget = Declared::create("deletes", deletes());
    let description = plugin_output(&format!("gadgets {}", gadget.name));
    assert!(
        ["Files as they are deleted.", "`duration`, as nanoseconds", "histogram"]
            .iter()
            .all(|it| description.contains(it))
    );
    assert!(plugin_output("gadgets").contains(&gadget.name));
    assert!(
        run(Command::new("kubectl-tracelet").arg0("kubectl_complete-tracelet").args(["run", "dele"]))
            .contains(&gadget.name)
    );
    let mistyped = try_plugin(&format!("run x{}", gadget.name));
    assert!(
        mistyped.code == Some(2) && mistyped.stderr.contains(&format!("did you mean {:?}", gadget.name)),
        "{mistyped:?}"
    );

    let hooks = plugin_output("probes *unlink*");
    let rows: Vec<String> = cells(&hooks).iter().map(|words| words.join(" ")).collect();
    assert!(
        rows.iter().any(|row| row.starts_with("function vfs_unlink - int ") && row.contains("struct dentry *dentry")),
        "{hooks}"
    );
    assert!(rows.contains(&"syscall unlinkat - long dfd, pathname, flag".into()), "{hooks}");
    let hooks: Value = serde_json::from_str(&plugin_output("probes tracepoint:module_load -o json")).unwrap();
    assert_eq!(hooks, json!([{"kind": "tracepoint", "name": "module_load", "arguments": ["struct module *mod"]}]));
}

#[test]
fn a_histogram_adds_up_all_nodes_and_intervals_by_either_route() {
    let probe = json!({"syscall": "write", "when": "fd == 9", "fields": {"written": "return"}});
    let gadget = Declared::create(
        "writes",
        json!({"namespaces": ["*"], "parameters": {"histogram": "written"}, "probes": [probe]}),
    );
    for route in ["stream", "status"] {
        let mut session = Session::start(plugin(&format!("run {} -n {SHARED_NAMESPACE} --via {route}", gadget.name)));
        session.wait_for("Tracing with");
        wait_until_all_nodes_record(&gadget.name);
        on_each_node(|node| {
            node.target().sh(
                "exec 9>/dev/null; for text in a abcd abcdefg; do workload system write-nine w $text; sleep 1; done",
            );
        });
        let bars = session.interrupt().expect_success("the run");
        let counts: Vec<String> = cells(&bars).iter().skip(1).map(|words| words[..4].join(" ")).collect();
        assert_eq!(
            counts,
            [format!("1 .. 1 {}", nodes().len()), "2 .. 3 0".into(), format!("4 .. 7 {}", 2 * nodes().len())],
            "{bars}"
        );
    }
}

#[test]
fn the_shipped_gadgets_are_accepted_and_suit_every_node() {
    let folder = checkout().join("deploy/gadgets").display().to_string();
    let applied = kubectl(&["apply", "-o", "name", "-f", &folder]);
    let path = |line: &str| api::Temporary(format!("{}/{}", api::CUSTOM_GADGETS, line.rsplit('/').next().unwrap()));
    for object in applied.lines().map(path).collect::<Vec<_>>() {
        let status = Declared { name: String::new(), object }.status();
        assert!(status["error"].is_null() && status["kernels"].is_object(), "{status}");
    }
}
