//! A node on which fewer CPUs are online than are possible.

use tracelet_e2e::*;

const SWITCH: &str = "/sys/devices/system/cpu/cpu1/online";

struct Unplugged(&'static Node);

impl Drop for Unplugged {
    fn drop(&mut self) {
        self.0.try_sh(&format!("echo 1 >{SWITCH}"));
    }
}

#[test]
fn a_cpu_that_comes_online_during_a_run_is_traced_and_sampled() {
    let node = any_node();
    let (pod, name) = (node.target(), unique("spin"));
    let unplugged = Unplugged(node);
    node.sh(&format!("echo 0 >{SWITCH}"));
    let execs = Trace::of("execsnoop").on(node).pod(pod).start();
    let profile = Trace::of("profile").on(node).pod(pod).param("user", "").start();
    drop(unplugged);

    // It takes its name only once it is pinned to that CPU.
    let command = ["/bin/workload", "summary", "spin", &name, "500"];
    eventually("samples", || {
        pod.exec(&[&["/bin/taskset", "2"], &command[..]].concat());
        let status = profile.status();
        if status["events"]["seen"].as_u64() > Some(100) { Ok(()) } else { Err(status.to_string()) }
    });
    profile.stop();
    assert!(profile.document().as_array().unwrap().iter().any(|stack| stack["comm"] == name));
    execs.wait_for_event(json!({"args": command}));
}
