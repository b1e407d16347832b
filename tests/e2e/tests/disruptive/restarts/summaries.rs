//! Results that build up over a run have what happened before, during and after the agent's absence.

use tracelet_e2e::*;

use super::resumed;

fn sum(items: &[Value], wanted: Value, field: &str) -> u64 {
    items.iter().filter(|item| includes(item, &wanted)).map(|item| item[field].as_u64().unwrap_or_default()).sum()
}

#[test]
fn profiles_histograms_tops_policies_and_recordings_carry_on() {
    on_each_node(|node| {
        let namespace = Namespace::new("summaries");
        let of =
            |gadget: &str| Trace::of(gadget).on(node).in_namespace(&namespace.name).filter(json!({"podname": "app"}));
        let disk =
            node.sh("modprobe null_blk nr_devices=3 irqmode=2 completion_nsec=20000000; cat /sys/block/nullb0/dev");
        let [seccomp, traceloop, graph] = ["seccomp", "traceloop", "network-graph"].map(|gadget| of(gadget).start());
        let profile = of("profile").param("user", "").param("frequency", "199").start();
        let histogram = of("biolatency").param("disk", "nullb0").start();
        let top = of("filetop").param("interval", "3600").param("max_rows", "999").start();
        let pod = namespace.pod("app").on(node).label("app", "app").crun().privileged().start();
        pod.sh(&format!("mknod /dev/slow b {}", disk.trim().replace(':', " ")));
        let peer = node.neighbour().ipv4();
        let act = |stage: &str, port: u16, own_call: &str| {
            pod.sh(&format!(
                "workload summary spin {stage} 500; workload summary disk {stage} /dev/slow 5 0; workload bench write 100
                 nc {peer} {port} </dev/null; {own_call}; true"
            ))
        };

        act("before", 1001, "workload recorder curious");
        graph.wait_for("the first edge", |status| status["events"]["kept"].as_u64() > Some(0));
        node.agent().restart_with("TERM");
        let away = node.agent().keep_away("KILL");
        act("during", 1002, "sync");
        drop(away);
        [&seccomp, &traceloop, &graph, &profile, &histogram, &top].into_iter().for_each(|trace| drop(resumed(trace)));
        node.agent().wait_ready();
        let recorded = traceloop.operate("collect")["output"].to_string();
        assert!(recorded.contains(r#"\"syscall\":\"sync\""#), "{recorded}");
        act("after", 1003, "true");

        let whole = |status: Value| {
            let count = |name: &str| status["events"][name].as_u64().unwrap_or_default();
            assert_includes(&status, json!({"operationWarning": null, "events": {"lost": 0}}));
            assert_eq!(count("seen"), count("kept") + count("omitted"), "{}", status["events"]);
            count("kept")
        };
        whole(seccomp.operate("generate"));
        assert!(["\"getsid\"", "\"sync\"", "\"execve\""].iter().all(|name| seccomp.output().contains(name)));
        whole(graph.operate("generate"));
        assert!(
            (1001..=1003).all(|port| graph.output().matches(&format!("\"port\": {port}")).count() == 1),
            "{}",
            graph.output()
        );
        assert_eq!(whole(histogram.stop()), 15);
        assert_eq!(sum(histogram.document()["intervals"].as_array().unwrap(), json!({}), "count"), 15);
        whole(top.stop());
        assert_eq!(sum(top.document()["stats"].as_array().unwrap(), json!({"filename": "repeated"}), "writes"), 300);
        let (kept, stacks) = (whole(profile.stop()), profile.document());
        assert_eq!(sum(stacks.as_array().unwrap(), json!({}), "count"), kept);
        for stage in ["before", "during", "after"] {
            assert!(sum(stacks.as_array().unwrap(), json!({"comm": stage}), "count") > 10, "no samples from {stage}");
        }
    });
}
