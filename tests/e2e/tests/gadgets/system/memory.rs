use std::collections::BTreeMap;

use tracelet_e2e::*;

use super::{assert_sequence, finish};

#[test]
fn oomkill_names_the_victim_and_its_limit() {
    on_each_node(|node| {
        let (tenant, stranger) = (Namespace::new("oom"), Namespace::new("oom"));
        let trace = Trace::of("oomkill").on(node).in_namespace(&tenant.name).start();
        let limited = json!({
            "resources": {"limits": {"memory": "24Mi"}},
            "securityContext": {"runAsUser": 1000, "runAsGroup": 2000},
        });
        let pods = [&tenant, &stranger].map(|namespace| {
            let pod = namespace.pod("greedy").on(node).crun().container(limited.clone());
            pod.command(&["/bin/workload", "system", "exhaust", "glutton"]).create()
        });
        for pod in &pods {
            assert_eq!(pod.wait_ended()["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 137);
        }
        let events = finish(&trace, &pods[0]);
        let kill = json!({"kcomm": "glutton", "tcomm": "glutton", "tuid": 1000, "tgid": 2000, "pages": 24 * 256});
        assert_sequence(&events, &[kill]);
        assert!(events[0]["kpid"].is_u64() && events[0]["kpid"] == events[0]["tpid"], "{events:?}");
    });
}

#[test]
fn a_kill_of_a_whole_container_names_each_victim_with_its_memory() {
    on_each_node(|node| {
        let tenant = Namespace::new("oom");
        let trace = Trace::of("oomkill").on(node).in_namespace(&tenant.name).start();
        let script =
            "/bin/tail -f /dev/null & until pidof tail; do :; done; /bin/workload system exhaust glutton; true";
        let limit = json!({"resources": {"limits": {"memory": "32Mi"}}});
        let pod = tenant.pod("greedy").on(node).crun().container(limit).script(script).create();
        pod.wait_ended();
        let events = finish(&trace, &pod);

        // The kernel's own log has each victim with its memory, in three parts. `tail` may end with its PID namespace
        // before the killer comes to it.
        let log = node.sh("dmesg");
        let report = log.split("invoked oom-killer").find(|report| report.contains(&pod.container_id())).unwrap();
        let mut logged: BTreeMap<u64, u64> = BTreeMap::new();
        for (_, kill) in report.lines().filter_map(|line| line.split_once("Killed process ")) {
            let number = |text: &str| text.split([' ', 'k']).next().unwrap().parse::<u64>().unwrap();
            logged.entry(number(kill)).or_insert(kill.split("-rss:").skip(1).map(number).sum::<u64>() << 10);
        }
        let mut victims = Vec::from_iter(events.iter().map(|event| event["kpid"].as_u64().unwrap()));
        victims.sort_unstable();
        assert!(victims.len() > 1 && victims.iter().eq(logged.keys()), "{events:?}\n{report}");
        for event in &events {
            assert_includes(event, json!({"limit": 32 << 20, "tcomm": "glutton"}));
            assert_eq!(event["chosen"] == true, event["kcomm"] == "glutton", "{event}");
            // A kernel may add what each CPU has not yet handed in.
            let bytes: u64 = logged[&event["kpid"].as_u64().unwrap()];
            assert!(event["rss"].as_u64().unwrap().abs_diff(bytes) <= 1 << 20, "{event}\n{report}");
        }
    });
}
