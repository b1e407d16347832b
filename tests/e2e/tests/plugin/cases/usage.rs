//! What the command line answers before it asks the cluster anything.

use std::process::Command;

use tracelet_e2e::*;

use tracelet_e2e::plugin::*;

#[test]
fn a_mistake_gets_a_suggestion_and_exit_code_2() {
    for (words, advice) in [
        ("run execsnop", r#"did you mean "execsnoop"?"#),
        ("run execsnoop -p path=true", r#"did you mean "paths"?"#),
        ("run execsnoop -p paths=maybe", "expected true or false"),
        ("run execsnoop --columns com", r#"did you mean "comm"?"#),
        ("run execsnoop -o svg", "are for profile"),
        ("run execsnoop -d soon", "is not a duration"),
        ("run execsnoop -l a=b=c", "is not like app=web"),
        ("run objectsnoop web", "takes no target"),
        ("deploy -n tracing", "--agent-namespace tracing"),
        ("lisst", "'list'"),
    ] {
        let outcome = try_plugin(words);
        assert!(outcome.code == Some(2) && outcome.stderr.contains(advice), "{words}: {outcome:?}");
    }
}

#[test]
fn gadgets_are_described_under_both_names() {
    let description = plugin_output("gadgets opensnoop");
    assert!(cells(&description).iter().any(|row| row.starts_with(&["paths", "false"])), "{description}");
    assert_eq!(description, run(Command::new("tracelet").args(["gadgets", "OpenSnoop"])));
    let all: Vec<Value> = serde_json::from_str(&plugin_output("gadgets -o json")).unwrap();
    assert_eq!(all.len() + 1, plugin_output("gadgets").lines().count());
}

#[test]
fn a_dry_run_prints_a_trace_that_the_api_server_accepts() {
    let manifest =
        plugin_output("run opensnoop sts/db -n default -l tier!=cache -p paths -d 90s --detach db --dry-run");
    let answer =
        try_kubectl(&["create", "--dry-run=server", "-o", "json", "-f", "-"], &manifest).expect_success("create");
    let filter = json!({
        "namespace": "default",
        "workload": {"kind": "sts", "name": "db"},
        "labelExpressions": [{"key": "tier", "operator": "NotIn", "values": ["cache"]}],
    });
    let spec = json!({"gadget": "opensnoop", "duration": "1m30s", "parameters": {"paths": "true"}, "filter": filter});
    assert_includes(&serde_json::from_str(&answer).unwrap(), json!({"metadata": {"name": "db"}, "spec": spec}));
}

#[test]
fn the_bash_script_completes_a_gadget() {
    let script = "source <(tracelet completion bash)
        COMP_WORDS=(tracelet run execsn) COMP_CWORD=2; _tracelet tracelet execsn run; echo ${COMPREPLY[@]}";
    assert_eq!(run(Command::new("bash").args(["-c", script])), "execsnoop\n");
}
