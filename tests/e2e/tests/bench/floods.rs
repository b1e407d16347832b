//! Each gadget's memory under a flood, beside what the agent sets aside for it.

use tracelet_e2e::plugin::plugin_output;
use tracelet_e2e::*;

use super::Targets;

const MEBIBYTE: f64 = (1 << 20) as f64;
const SECONDS: u32 = 20;
/// Snapshots have no reservation. They come out of what is left for the agent itself.
const AGENT_MIB: f64 = 96.0;
/// No pod can flood these: they report BPF programs and Kubernetes objects.
const OUT_OF_REACH: [&str; 2] = ["ebpftop", "objectsnoop"];

/// Each container's calls have a loop of their own, and so has each cgroup that it makes.
const NEW_CGROUPS: &str = "for name in $(seq 260); do
        mkdir $own/$name; echo $$ >$own/$name/cgroup.procs; dd if=/dev/zero of=/dev/null bs=1 count=260
    done; workload bench getppid 1000000000";
const OOM_KILLS: &str = "echo 0 >$own/memory.oom.group; echo 8M >$own/memory.max
    while true; do workload system exhaust victim; done";

/// Gadgets, the parameters with which they keep the most, and what floods them.
const FLOODS: [(&str, &str, &str); 24] = [
    ("audit-seccomp", "", "while true; do workload system filtered mark; done"),
    ("bindsnoop", "", "workload bench bind 1000000000"),
    ("biolatency biotop", "", "workload flood disk $DISK"),
    ("blackbox", "", "workload flood files & workload flood execs & workload flood queries"),
    ("capabilities", "", "workload bench chroot 1000000000"),
    ("dns", "paths=true timeout=300", "workload flood queries"),
    ("execsnoop", "paths=true", "workload flood execs"),
    ("filetop", "paths=true interval=600", "workload flood files"),
    ("fsslower", "paths=true filesystem=tmpfs minlatency=0", "workload flood files"),
    ("memleak", "sample=1", "workload flood stacks leak"),
    ("mountsnoop", "paths=true", "workload bench umount 1000000000"),
    ("network-graph", "", "workload flood queries"),
    ("offcpu", "", "workload flood stacks sleep"),
    ("oomkill", "", OOM_KILLS),
    ("opensnoop", "paths=true", "workload flood files"),
    ("processtop", "", "workload flood processes"),
    ("profile", "frequency=999", "workload flood stacks spin"),
    ("requests tcpconnect tcpdump tcptop tcptracer socket-collector file-collector", "", "workload flood requests"),
    ("seccomp traceloop", "", NEW_CGROUPS),
    ("sigsnoop", "", "workload bench kill 1000000000"),
    ("snisnoop", "", "workload flood hellos"),
    ("tcpdrop tcpretrans", "", "workload flood unanswered"),
    ("walltime", "", "workload flood threads"),
    ("process-collector", "show-threads=true", "workload flood threads"),
];

#[test]
fn each_gadget_stays_within_what_is_set_aside_for_it() {
    let (node, namespace) = (any_node(), Namespace::new("flood"));
    let (agent, mut targets) = (node.agent(), Targets::default());
    let (pid, memory) = (agent.pid(), agent.memory_command());
    let disk = node.sh("truncate -s 1M /var/tmp/flooded; losetup --find --show /var/tmp/flooded");
    let catalogue: Vec<Value> = serde_json::from_str(&plugin_output("gadgets -o json")).unwrap();
    for gadget in catalogue.iter().filter(|gadget| !OUT_OF_REACH.iter().any(|name| gadget["name"] == *name)) {
        let name: &str = gadget["name"].as_str().unwrap();
        let (_, parameters, flood) =
            FLOODS.iter().find(|(names, ..)| names.split(' ').any(|it| it == name)).expect(name);
        let script = format!(
            "DISK={disk} own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); ip route add local 198.18.0.0/15 dev lo
             mkfifo /tmp/go; workload summary leak idle & read go </tmp/go; exec >/dev/null; {flood}"
        );
        let pod = namespace.pod(name).on(node).privileged().script(&script).start();
        let idle: f64 = node.sh(&memory).trim().parse().unwrap();
        let pairs = parameters.split_whitespace().filter_map(|pair| pair.split_once('='));
        let trace =
            pairs.fold(Trace::of(name).on(node).pod(&pod), |trace, (key, value)| trace.param(key, value)).create();
        let can = |operation: &str| gadget["operations"].as_array().unwrap().contains(&json!(operation));
        can("start").then(|| trace.start());
        let reserved =
            if can("start") { agent.metric("tracelet_reserved_memory_bytes").unwrap() / MEBIBYTE } else { AGENT_MIB };

        // The kernel's tables and rings fill up while the agent is frozen, and the agent's own afterwards.
        let frozen = agent.freeze();
        node.sh(&format!(
            "(while [ ! -e /tmp/enough ]; do {memory}; sleep 0.3; done; rm /tmp/enough) >/tmp/samples 2>&1 &"
        ));
        pod.sh("echo >/tmp/go");
        node.sh("sleep 5");
        drop(frozen);
        node.sh(&format!("sleep {SECONDS}"));
        agent.reset_peak_rss();
        let before: u64 = agent.memory_kib("VmHWM");
        let results = ["collect", "stop"].into_iter().filter(|it| can(it)).map(|operation| trace.operate(operation));
        let events: Value = Vec::from_iter(results).pop().unwrap()["events"].take();
        let peak: f64 = node
            .sh("touch /tmp/enough; while [ -e /tmp/enough ]; do sleep 0.1; done; sort -n /tmp/samples | tail -1")
            .trim()
            .parse()
            .unwrap();
        // A snapshot can be over between two samples.
        let brief: u64 = if can("start") { 0 } else { agent.memory_kib("VmHWM").saturating_sub(before) << 10 };
        let taken: f64 = (peak - idle).max(brief as f64);

        assert_eq!(pod.get()["status"]["phase"], "Running", "the flood of {name} has ended: {}", pod.logs());
        assert!(events["seen"].as_u64() > Some(0), "{name} saw nothing of its flood");
        targets.at_most(&format!("{name}, {} seen, MiB", events["seen"]), taken / MEBIBYTE, reserved.ceil());
        let flooder = node.try_container_pid(&pod.container_id()).unwrap();
        trace.delete();
        pod.delete();
        node.sh(&format!("while [ -e /proc/{flooder} ]; do sleep 0.5; done"));
    }
    node.sh(&format!("losetup --detach {disk}"));
    assert_eq!(agent.pid(), pid, "the agent was restarted");
    targets.assert_met();
}
