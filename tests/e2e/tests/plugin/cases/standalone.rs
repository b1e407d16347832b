//! `tracelet run` on a node, with no Kubernetes involved.

use tracelet_e2e::*;

use tracelet_e2e::plugin::cells;

/// `start ARGS` returns once `tracelet run ARGS` is attached, and `finish` prints what it printed.
const HELPERS: &str = r#"
folder=$(mktemp -d); trap 'kill $pid 2>/dev/null || true; rm -r "$folder"' EXIT
attached() { until grep -qs '^Tracing with' "$folder/err"; do kill -0 $pid; sleep 0.2; done; }
start() { "$tracelet" run "$@" >"$folder/out" 2>"$folder/err" & pid=$!; attached; }
finish() { wait $pid; cat "$folder/out"; cat "$folder/err" >&2; }
"#;

fn on(node: &Node, script: &str) -> Outcome {
    let outcome = node.try_sh(&format!("tracelet=/proc/{}/root/bin/tracelet{HELPERS}{script}", node.agent().pid()));
    assert!(outcome.succeeded(), "{outcome:?}");
    outcome
}

#[test]
fn a_cgroup_and_its_new_children_are_traced_as_json_with_exact_counts() {
    on_each_node(|node| {
        let cgroup = format!("/sys/fs/cgroup/{}", unique("standalone"));
        let script = format!(
            "mkdir {cgroup}
            start execsnoop --cgroup {cgroup} -o json
            /bin/true outside
            (echo 0 >{cgroup}/cgroup.procs; exec /bin/true top)
            mkdir {cgroup}/child
            (echo 0 >{cgroup}/child/cgroup.procs; exec /bin/true child)
            until grep -q '\"child\"' $folder/out; do kill -0 $pid; sleep 0.2; done
            kill -INT $pid; finish; rmdir {cgroup}/child {cgroup}"
        );
        let outcome = on(node, &script);
        let arguments: Vec<Value> = json_lines(&outcome.stdout).iter().map(|event| event["args"].clone()).collect();
        assert_eq!(arguments, [json!(["/bin/true", "top"]), json!(["/bin/true", "child"])]);
        assert!(outcome.stderr.ends_with("seen=2 kept=2 omitted=0 lost=0 unattributed=0\n"), "{outcome:?}");
    });
}

#[test]
fn the_host_is_traced_as_a_table_without_the_tracer_itself() {
    let mark = unique("/missing");
    let script =
        format!("start opensnoop --columns -time; cat {mark} 2>/dev/null || true; echo $pid; kill -INT $pid; finish");
    let outcome = on(any_node(), &script);
    let rows = cells(&outcome.stdout);
    let (own_pid, heading, events) = (rows[0][0], &rows[1], &rows[2..]);
    assert_eq!(*heading, ["PID", "COMM", "FD", "ERR", "PATH"]);
    assert!(events.iter().any(|row| row[1..] == ["cat", "-", "2", &mark]), "{}", outcome.stdout);
    assert!(events.iter().all(|row| row[0] != own_pid));
    assert!(outcome.stderr.contains(&format!(" kept={} omitted=0", events.len())), "{}", outcome.stderr);
}

#[test]
fn a_closed_pipe_or_the_duration_ends_it_cleanly_and_a_full_disk_does_not() {
    let script = r#"
        mkfifo $folder/out; head -1 $folder/out >/dev/null &
        start execsnoop; /bin/true; wait $pid; tail -1 $folder/err
        "$tracelet" run execsnoop --duration 0.5 2>&1 >/dev/null | tail -1; [ ${PIPESTATUS[0]} = 0 ]
        "$tracelet" run process-collector 2>&1 >/dev/full | tail -1; [ ${PIPESTATUS[0]} = 1 ]"#;
    let printed = on(any_node(), script).stdout;
    let lines: Vec<&str> = printed.lines().collect();
    assert!(lines[0].starts_with("seen=") && lines[1].starts_with("seen="), "{printed}");
    assert!(lines[2].contains("No space left on device"), "{printed}");
}

#[test]
fn sigterm_in_a_script_gives_the_result_also_through_timeout() {
    for wrapper in ["", "timeout 600"] {
        let script = format!(
            r#"{wrapper} "$tracelet" run biolatency -o json >$folder/out 2>$folder/err & pid=$!
            attached; kill -TERM $pid; finish"#
        );
        assert_includes(&json_lines(&on(any_node(), &script).stdout)[0], json!({"unit": "µs"}));
    }
}
