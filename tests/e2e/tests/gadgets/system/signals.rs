use tracelet_e2e::*;

use super::{Action, assert_sequence, finish, set_parameters, tenant_pod, tenant_trace};

#[test]
fn sigsnoop_reports_sent_failed_and_kernel_signals_under_each_parameter() {
    on_each_node(|node| {
        let pod = tenant_pod(node);
        let trace = tenant_trace("sigsnoop", node).start();
        let all = Action::run_with_neighbour(node, "signals", &[]);
        let under = |parameters| {
            set_parameters(&trace, parameters);
            Action::run(node, "signals", &[])
        };
        let by_name = under(json!({"signal": "SIGTERM"}));
        let failed = under(json!({"failed": "true"}));
        let kills = under(json!({"kill-only": "true"}));
        let first_process = node.try_container_pid(&pod.container_id()).unwrap();
        let by_another = under(json!({"pid": first_process.to_string()}));
        pod.sh("kill -USR2 1");
        trace.wait_for_event(json!({"signal": "SIGURG", "pid": first_process, "tpid": first_process}));
        let events = finish(&trace, pod);

        let sent = all.among(&events);
        let (own, child) = (&sent[0]["pid"], &sent[1]["tpid"]);
        assert!(own.is_u64() && child.is_u64() && own != child);
        let to_nobody = json!({"signal": "SIGUSR2", "tpid": 5_000_000, "ret": -libc::ESRCH, "syscall": "kill"});
        let expected = [
            json!({"signal": "SIGUSR1", "signalRaw": 10, "tpid": own, "ret": 0, "uid": 0, "gid": 0, "kernel": null}),
            json!({"signal": "SIGTERM", "pid": own, "ret": 0, "syscall": null}),
            json!({"signal": "SIGCHLD", "pid": child, "tpid": own}),
            to_nobody.clone(),
            json!({"signal": "SIGALRM", "pid": own, "tpid": own, "kernel": true}),
            json!({"signal": "SIGCHLD", "pid": own}),
        ];
        assert_sequence(&sent, &expected);
        assert_sequence(&by_name.among(&events), &[json!({"signal": "SIGTERM"})]);
        assert_sequence(&failed.among(&events), std::slice::from_ref(&to_nobody));
        let [own, child] = kills.numbers()[..] else { panic!("{}", kills.printed) };
        let expected = [
            json!({"syscall": "tgkill", "signal": "SIGUSR1", "tpid": own, "ret": 0}),
            json!({"syscall": "kill", "signal": "SIGTERM", "tpid": child, "ret": 0}),
            to_nobody,
            json!({"syscall": "tkill", "signal": null, "signalRaw": 0, "tpid": own}),
        ];
        assert_sequence(&kills.among(&events), &expected);
        assert_sequence(&by_another.among(&events), &[]);
    });
}

#[test]
fn the_runtimes_signal_to_a_pod_is_shown_on_request_and_its_sender_to_admins() {
    on_each_node(|node| {
        let tenant = Namespace::new("received");
        let script = "trap '' 37; trap 'kill -37 1; exit' TERM; echo ready; /bin/sleep 1000d & wait";
        let pod =
            tenant.pod("web").on(node).crun().spec(json!({"terminationGracePeriodSeconds": 60})).script(script).start();
        pod.wait_for_log("ready");
        let first_process = node.try_container_pid(&pod.container_id()).unwrap();
        let signals = || Trace::of("sigsnoop").on(node).pod(&pod);
        let (sent, admin) = (signals().start(), signals().param("received", "true").start());
        let own = signals().in_namespace(&tenant.name).param("received", "true").start();
        pod.delete();

        let term = json!({"signal": "SIGTERM", "received": true, "tpid": first_process, "tcomm": "sh"});
        let sender = admin.wait_for_event(term.clone());
        assert_eq!(sender["uid"], 0, "{sender}");
        // crun may run again from a copy of itself, whose name is that of its descriptor.
        let name: &str = sender["comm"].as_str().unwrap();
        assert!((name == "crun" || name.parse::<u8>().is_ok()) && sender["pid"] != first_process, "{sender}");
        assert_includes(&own.wait_for_event(term), json!({"pid": null, "comm": null}));
        sent.wait_for_event(json!({"signal": "SIGRTMIN+3", "signalRaw": 37, "pid": first_process}));
        assert!(!sent.output().contains("SIGTERM"), "{}", sent.output());
    });
}
