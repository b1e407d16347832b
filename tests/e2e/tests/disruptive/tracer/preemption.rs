//! A kernel skips all kprobes on a CPU while a task is preempted there in a syscall on a map. That seldom happens,
//! so ftrace shows instead that it cannot.

use std::collections::HashSet;

use tracelet_e2e::*;

const MOUNTS: &str = "/run/preemption";
const MODE: &str = "debugfs/sched/preempt";
const BUFFER: &str = "tracefs/instances/map-calls";

struct Preemptible(&'static Node);

impl Preemptible {
    fn new(node: &'static Node) -> Self {
        let preemptible = Self(node);
        node.sh(&format!(
            "mkdir {MOUNTS}; cd {MOUNTS}; for kind in debugfs tracefs; do mount --mkdir -t $kind none $kind; done
             grep -o '(.*)' {MODE} | tr -d '()' >earlier; echo full >{MODE}"
        ));
        preemptible
    }

    /// Lookups, updates and deletions are the commands 1 to 3.
    fn record_map_calls(&self) {
        self.0.sh(&format!(
            "cd {MOUNTS}; mkdir {BUFFER}; cd {BUFFER}; echo mono >trace_clock; cd events/syscalls
             echo 1 >sys_enter_sched_setscheduler/enable
             echo 'cmd >= 1 && cmd <= 3' >sys_enter_bpf/filter; echo 1 >sys_enter_bpf/enable"
        ));
    }

    /// Those that were made at a real-time priority, and the others.
    fn map_calls(&self) -> (Vec<String>, Vec<String>) {
        let trace = self.0.sh(&format!("grep -v '^#' {MOUNTS}/{BUFFER}/trace"));
        let (mut real_time, mut raised, mut ordinary) = (HashSet::new(), Vec::new(), Vec::new());
        for line in trace.lines() {
            let thread = line.split_once(" [").unwrap().0.trim_end().rsplit_once('-').unwrap().1;
            match line.split_once("policy: ") {
                Some((_, policy)) if policy.starts_with('1') => drop(real_time.insert(thread)),
                Some(_) => drop(real_time.remove(thread)),
                None if real_time.contains(thread) => raised.push(line.into()),
                None => ordinary.push(line.into()),
            }
        }
        (raised, ordinary)
    }
}

impl Drop for Preemptible {
    fn drop(&mut self) {
        self.0.try_sh(&format!(
            "cd {MOUNTS}; cat earlier >{MODE}; rmdir {BUFFER} || true; umount debugfs tracefs; rm -r {MOUNTS}"
        ));
    }
}

#[test]
fn no_ordinary_task_can_preempt_the_agent_in_a_call_on_a_map() {
    // The second node's kernel cannot change its mode.
    let node = &nodes()[0];
    let preemptible = Preemptible::new(node);
    let start = |gadget: &str| Trace::of(gadget).on(node).pod(node.target()).start();
    let resumed = ["opensnoop", "tcpdrop", "filetop", "traceloop"].map(start);
    preemptible.record_map_calls();

    node.agent().restart_with("KILL");
    let namespace = Namespace::new("preemption");
    namespace.pod("passer-by").on(node).crun().command(&["/bin/true"]).create().wait_ended();
    // The first joins programs that are loaded, and the others load their own.
    let later = ["opensnoop", "execsnoop", "profile"].map(start);
    node.target().workload(&["bench", "write", "100"]);
    for trace in later.iter().chain(&resumed) {
        assert_includes(&trace.stop(), json!({"operationWarning": null}));
        trace.delete();
    }

    let (raised, ordinary) = preemptible.map_calls();
    assert!(ordinary.is_empty(), "{}", ordinary.join("\n"));
    for command in 1..=3 {
        assert!(raised.iter().any(|call| call.contains(&format!("cmd: {command},"))), "{raised:#?}");
    }
}
