use tracelet_e2e::plugin::*;
use tracelet_e2e::*;

use super::{slow_disk, with_first_call_on_cpus};

fn planted(namespace: &Namespace, name: &str, kind: &str) -> PodBuilder {
    let node = any_node();
    let script = format!("mknod {}; exec workload summary wait app {kind} 3600", slow_disk(node));
    namespace.pod(name).on(node).crun().privileged().script(&script)
}

fn as_tenant(namespace: &Namespace, words: &str) -> String {
    let kubeconfig = kubeconfig_with(&namespace.token_with_role("tracelet-tenant"), &namespace.name);
    let screen =
        plugin_output(&format!("{words} --timeout 3m --kubeconfig {} --context tenant", kubeconfig.path().display()));
    wait_until_no_trace_has(&namespace.name);
    screen
}

#[test]
fn why_names_each_planted_cause_and_its_function_to_a_tenant() {
    for (kind, limits, cause, function) in [
        ("sleep", json!({}), "Nothing stands out: it is asleep", "waits::busy"),
        ("spin", json!({"cpu": "200m"}), "of the time by its limit of 200m.", "spin::hot_loop"),
        ("lock", json!({}), "It waits for a lock", "Mutex"),
        ("/dev/slow", json!({}), "It waits for a disk", "pread"),
        ("peer", json!({}), "It waits for a peer on the network", "recv"),
    ] {
        let namespace = Namespace::new("why");
        let pod = planted(&namespace, "web", kind).container(json!({"resources": {"limits": limits}})).start();
        // On a slow host the kubelet would keep it from a CPU, and that would rightly stand out.
        let screen = with_first_call_on_cpus(any_node(), &pod, || as_tenant(&namespace, "why web"));
        println!("{screen}");
        assert!(screen.contains(cause) && screen.contains(function) && screen.lines().count() <= 24);
        let busy: u32 = screen.split_once(" busy thread").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap();
        assert!((1..10).contains(&busy), "the 40 threads of the pool count as busy");
        pod.delete();
    }
    assert!(try_plugin("why deploy/absent").stderr.contains("has no Deployment"));
}

#[test]
fn diff_tells_what_one_replica_waits_for_and_draws_where_it_runs_more() {
    let namespace = Namespace::new("diff");
    let pods = [("locked", "lock"), ("healthy", "sleep")].map(|(name, kind)| planted(&namespace, name, kind).start());
    let screen = as_tenant(&namespace, "diff locked pod/healthy -d 5s");
    println!("{screen}");
    assert!(
        screen.contains("locked waits for a lock") && screen.contains("; healthy, 0%.") && screen.contains("Mutex")
    );
    pods[0].delete();

    planted(&namespace, "spinning", "spin").start();
    let svg = as_tenant(&namespace, "diff spinning healthy -d 5s -o svg");
    let frame = svg.split_once("spin::hot_loop (").unwrap_or_else(|| panic!("{svg}")).1;
    assert!(frame.split_once("fill=\"").unwrap().1.starts_with("rgb(255,"), "{svg}");
}

#[test]
fn diff_takes_turns_where_a_black_box_has_much_of_the_tenant_s_room() {
    let namespace = Namespace::new("crowded");
    let _pods =
        [("spinning", "spin"), ("healthy", "sleep")].map(|(name, kind)| planted(&namespace, name, kind).start());
    let recorder = Trace::of("blackbox").on(any_node()).in_namespace(&namespace.name).start();
    let outcome = try_plugin(&format!("diff spinning healthy -d 5s --timeout 3m -n {}", namespace.name));
    assert!(outcome.code == Some(0) && outcome.stderr.contains("no room for 4 Traces at once"), "{outcome:?}");
    assert!(outcome.stdout.contains("; healthy, ") && outcome.stdout.contains("spin::hot_loop"), "{outcome:?}");
    recorder.delete();
    wait_until_no_trace_has(&namespace.name);
}
