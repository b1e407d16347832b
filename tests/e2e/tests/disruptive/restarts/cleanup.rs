//! Nothing stays pinned without a Trace, and a node that cannot pin says so.

use tracelet_e2e::*;

use super::resumed;

fn execs(node: &Node) -> Trace {
    Trace::of("execsnoop").on(node).pod(node.neighbour()).start()
}

fn marks(trace: &Trace, mark: &str) -> Vec<Value> {
    trace
        .events()
        .into_iter()
        .filter(|event| event["args"][1] == mark)
        .map(|mut event| event["args"][2].take())
        .collect()
}

#[test]
fn traces_that_were_deleted_or_stopped_while_the_agent_was_away_leave_nothing() {
    on_each_node(|node| {
        let mark = unique("mark");
        let [deleted, forced, stopped] = [(); 3].map(|()| execs(node));
        let away = node.agent().keep_away("KILL");
        node.neighbour().exec(&["/bin/true", &mark, "away"]);
        api::admin().send("DELETE", deleted.path(), None).unwrap();
        forced.patch(json!({"metadata": {"finalizers": null}}));
        forced.delete();
        stopped.annotate("stop");
        drop(away);

        stopped.wait_for_status(json!({"state": "Stopped", "operationWarning": null}));
        assert_eq!(marks(&stopped, &mark), ["away"]);
        eventually("only the probe of cgroups to be left", || {
            let runs = node.sh(&format!("ls {PINS}/runs; ls {PINS}/programs | wc -l"));
            let programs = node.bpf_objects("prog");
            let of_execs = programs.iter().find(|program| program["name"].to_string().starts_with("\"exec"));
            if runs == "cgroups\n1\n" && of_execs.is_none() { Ok(()) } else { Err(format!("{runs} {of_execs:?}")) }
        });
    });
}

#[test]
fn a_node_that_the_daemon_set_no_longer_covers_is_left_clean() {
    struct Uncovered(&'static Node);

    impl Drop for Uncovered {
        fn drop(&mut self) {
            kubectl(&["label", "node", &self.0.name, "type-"]);
            self.0.agent().wait_ready();
        }
    }

    on_each_node(|node| {
        let trace = execs(node);
        // The probes are then the earlier agent's, and held by their pins alone.
        node.agent().restart_with("KILL");
        kubectl(&["label", "node", &node.name, "type=virtual-kubelet"]);
        let uncovered = Uncovered(node);
        node.wait_until_nothing_is_left();
        drop(uncovered);
        trace.wait_for_status(json!({"run": {"gaps": 1}}));
    });
}

#[test]
fn without_a_bpf_file_system_a_restart_leaves_a_gap_and_the_status_says_why() {
    struct Unmounted(&'static Node);

    impl Drop for Unmounted {
        fn drop(&mut self) {
            self.0.sh("umount /sys/fs/bpf");
            self.0.agent().restart_with("TERM");
        }
    }

    let (node, mark) = (any_node(), unique("mark"));
    node.sh("mount -t tmpfs cover /sys/fs/bpf");
    let _unmounted = Unmounted(node);
    node.agent().restart_with("TERM");
    let trace = execs(node);
    assert!(trace.status()["conditions"].to_string().contains("no BPF file system"), "{}", trace.status());
    for (gaps, signal) in [(1, "TERM"), (2, "KILL")] {
        node.neighbour().exec(&["/bin/true", &mark, signal]);
        trace.wait_for_event(json!({"args": ["/bin/true", mark, signal]}));
        node.agent().restart_with(signal);
        trace.wait_for_status(json!({"run": {"gaps": gaps}}));
    }
    let status = trace.stop();
    assert!(status["operationWarning"].as_str().unwrap().contains("(2 gaps in all)"), "{status}");
    assert_eq!(marks(&trace, &mark), ["TERM", "KILL"]);
    assert_eq!(status["events"]["seen"], trace.events().len());
}

#[test]
fn probes_fall_silent_when_no_agent_renews_their_lease() {
    struct ShortLease;

    impl Drop for ShortLease {
        fn drop(&mut self) {
            roll_out(&["TRACELET_PROBE_LEASE-"]);
        }
    }

    let _short = ShortLease;
    roll_out(&["TRACELET_PROBE_LEASE=15s"]);
    on_each_node(|node| {
        let (trace, mark) = (execs(node), unique("mark"));
        let away = node.agent().keep_away("KILL");
        node.neighbour().sh(&format!("/bin/true {mark} early; sleep 16; /bin/true {mark} late"));
        drop(away);
        assert_includes(&resumed(&trace), json!({"run": {"gaps": 1}}));
        node.neighbour().exec(&["/bin/true", &mark, "renewed"]);
        trace.stop();
        assert_eq!(marks(&trace, &mark), ["early", "renewed"]);
    });
}
