//! The DaemonSet's memory while its black box records 100 containers.

use std::thread::sleep;
use std::time::Duration;

use tracelet_e2e::*;

use super::Targets;

/// Fills the history's places for files and commands with the longest texts, and then stays as a program with libraries.
const NOISE: &str = "exec 2>/dev/null; long=$(printf %0240d 0)
    for file in $(seq 40); do true </$file/$long; done
    for run in $(seq 12); do /bin/true $run $long; done
    exec perl -e '$| = 1; print qq(full); sleep'";

#[test]
fn a_hundred_containers_take_little() {
    let (node, namespace) = (any_node(), Namespace::new("hundred"));
    let trace = Trace::of("blackbox").on(node).filter(json!({"namespace": namespace.name})).start();
    for pod in 0..10 {
        let mut object = namespace.pod(&format!("pod-{pod}")).crun().with_programs().script(NOISE).into_json();
        let mut container = object["spec"]["containers"][0].take();
        let named = (0..10).map(|number| {
            container["name"] = json!(format!("container-{number}"));
            container.clone()
        });
        object["spec"]["containers"] = named.collect();
        api::create(&api::pods(&namespace.name), &object);
        Pod::named(&namespace.name, &format!("pod-{pod}")).wait_running();
    }
    trace.wait_for_status(json!({"containers": 100}));
    eventually("every history", || {
        Some(node.sh("pidof perl | wc -w")).filter(|it| it.trim() == "100").ok_or(String::new())
    });

    let (pid, script) = (node.agent().pid(), node.agent().memory_command());
    // By then each container has all its samples.
    let mebibytes = (0..130).map(|_| {
        sleep(Duration::from_secs(1));
        node.sh(&script).trim().parse::<f64>().unwrap() / f64::from(1 << 20)
    });
    let mut targets = Targets::default();
    targets.at_most("The agent with 100 containers recorded, peak, MiB", mebibytes.fold(0.0, f64::max), 64.0);
    assert_eq!(node.agent().pid(), pid, "the agent was restarted");
    targets.assert_met();
}
