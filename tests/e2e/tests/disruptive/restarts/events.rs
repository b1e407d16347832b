//! Each event arrives once, or is counted.

use std::time::Duration;

use tracelet_e2e::*;

use super::resumed;

fn count(status: &Value, name: &str) -> u64 {
    status["events"][name].as_u64().unwrap_or_default()
}

#[test]
fn numbered_opens_arrive_once_through_kills_a_lack_of_memory_and_a_rollout() {
    let namespace = |_| Namespace::new("numbered");
    let namespaces = Vec::from_iter(nodes().iter().map(namespace));
    let all = Vec::from_iter(nodes().iter().zip(&namespaces).map(|(node, own)| Numbered::start(own, node, 10)));
    on_each_node(|node| {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3 {
            node.agent().restart_with("KILL");
            std::thread::sleep(Duration::from_millis(random.u64(..2000)));
        }
        node.agent().run_out_of_memory();
    });
    roll_out(&[]);
    all.into_iter().for_each(|numbered| numbered.finish().assert_whole());
}

#[test]
fn kills_in_the_middle_of_a_flood_repeat_nothing_and_count_every_loss() {
    let (node, namespace) = (any_node(), Namespace::new("flood"));
    let trace = Trace::of("opensnoop").on(node).filter(json!({"namespace": namespace.name}));
    let trace = trace.spec(json!({"outputMode": "File"})).start();
    let pod = namespace.pod("flood").on(node).crun().start();
    let file = format!("/var/log/tracelet/{}/{}", trace.namespace, trace.name);
    const OPENS: u64 = 60_000;
    let away = node.agent().keep_away("KILL");
    pod.workload(&["bench", "numbered-open", &OPENS.to_string()]);
    drop(away);
    // Each agent is killed as soon as it has written some of what waits in the ring.
    for _ in 0..3 {
        node.sh(&format!(
            "size=$(stat -c %s {file}); SECONDS=0
             until (($(stat -c %s {file}) > size + 500000 || SECONDS > 100)); do sleep 0.05; done
             kill -s KILL $(grep -lx tracelet /proc/[0-9]*/comm | cut -d/ -f3); ((SECONDS <= 100))"
        ));
    }
    let status = trace.stop();
    let lines = node.sh(&format!("cat {file}; rm {file}"));
    let kept = lines.lines().count() as u64;
    assert_includes(&status["events"], json!({"seen": OPENS + 1, "kept": kept, "lost": OPENS + 1 - kept}));
    assert!(kept < OPENS && numbers_in(&lines, &pod.name).into_iter().eq(0..kept - 1), "{kept} lines");
}

#[test]
fn pods_that_start_or_end_while_no_agent_runs_keep_their_names() {
    on_each_node(|node| {
        let (namespace, mark) = (Namespace::new("away"), unique("mark"));
        let trace = Trace::of("execsnoop").on(node).in_namespace(&namespace.name).start();
        let old = namespace.pod("old").on(node).crun().start();
        trace.wait_for_status(json!({"containers": 1}));

        let away = node.agent().keep_away("KILL");
        old.exec(&["/bin/true", &mark]);
        old.delete();
        node.neighbour().exec(&["/bin/true", &mark]);
        namespace.pod("brief").on(node).crun().command(&["/bin/true", &mark]).create().wait_ended();
        drop(away);

        resumed(&trace);
        let status = trace.stop();
        let marked = trace.events().into_iter().filter(|event| event["args"][1] == mark);
        assert_eq!(Vec::from_iter(marked.map(|mut event| event["k8s"]["podName"].take())), ["old", "brief"]);
        assert_includes(&status, json!({"operationWarning": null, "events": {"seen": 3, "kept": 3, "lost": 0}}));
    });
}

#[test]
fn an_upgrade_that_changes_the_layout_of_records_counts_what_it_cannot_read() {
    let (node, namespace) = (any_node(), Namespace::new("layout"));
    let numbered = Numbered::start(&namespace, node, 10);
    let programs = node.agent().bpf_ids("prog");
    let away = node.agent().keep_away("TERM");
    node.sh(&format!("for layout in {PINS}/programs/*/layout; do rm $layout; ln -s another $layout; done"));
    drop(away);
    numbered.wait_for_more();
    eventually("the old programs to go", || {
        let left =
            node.bpf_objects("prog").into_iter().find(|program| programs.contains(&program["id"].as_u64().unwrap()));
        left.map_or(Ok(()), |program| Err(program.to_string()))
    });

    let Results { opened, file, stream, status } = numbered.finish();
    for (lines, status) in [&file, &stream] {
        let numbers = numbers_in(lines, Numbered::POD);
        assert!(numbers.windows(2).all(|pair| pair[0] < pair[1]), "a path is there twice");
        assert_eq!(
            (numbers[0], numbers.last(), numbers.len() as u64 + 1),
            (0, Some(&(opened - 1)), count(status, "kept"))
        );
    }
    for (_, status) in [file, stream, status] {
        let missing = opened + 1 - count(&status, "kept") - count(&status, "omitted");
        // An open between the new probe's start and the old one's end is both shown and counted as lost.
        assert!(
            missing > 0 && (missing..missing + 10).contains(&count(&status, "lost")),
            "{missing} missing: {status}"
        );
        assert!(status["operationWarning"].as_str().unwrap().contains("gap"), "{status}");
    }
}

#[test]
fn groups_and_the_ancestry_of_what_ended_meanwhile_outlast_a_killed_agent() {
    let (node, namespace) = (any_node(), Namespace::new("asking"));
    let pod = namespace.pod("web").on(node).crun().start();
    let before = node.agent().bpf_ids("prog").len();
    let parameters = json!({"where": "comm==true", "by": "origin,ancestors.comm", "interval": "1h"});
    let trace = Trace::of("execsnoop").on(node).pod(&pod).spec(json!({"parameters": parameters})).start();
    let act = || pod.sh("/bin/ash -c '/bin/true; true'; true");
    act();
    let away = node.agent().keep_away("KILL");
    act();
    drop(away);
    resumed(&trace);
    act();
    assert_includes(&trace.stop(), json!({"events": {"seen": 3, "kept": 3}, "operationWarning": null}));
    assert_eq!(trace.rows(), [json!({"origin": "exec", "ancestors": [{"comm": "ash"}, {"comm": "sh"}], "count": 3})]);
    eventually("both probes to go", || {
        let now = node.agent().bpf_ids("prog").len();
        if now <= before { Ok(()) } else { Err(format!("{now} programs, and {before} before")) }
    });
}
