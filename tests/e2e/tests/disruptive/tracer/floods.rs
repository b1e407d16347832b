use tracelet_e2e::*;

/// The Rust runtime reads /proc/self/maps as the workload starts.
const START_UP_OPENS: u64 = 1;
const DEFAULT_CAP: usize = 256 * 1024;

/// Changes the cluster's limits until it is dropped.
fn with_limits(limits: Value) -> ConfigChange {
    let change = ConfigChange::new();
    change.set(json!({"limits": limits}));
    change
}

fn count(status: &Value, name: &str) -> u64 {
    status["events"][name].as_u64().unwrap_or_default()
}

#[track_caller]
fn assert_accounted_for(status: &Value) {
    let output = status["output"].as_str().unwrap();
    assert_eq!(count(status, "seen"), count(status, "kept") + count(status, "omitted") + count(status, "lost"));
    assert_eq!(json_lines(output).len() as u64, count(status, "kept"));
    assert!(serde_json::to_string(output).unwrap().len() <= DEFAULT_CAP + 2);
}

#[test]
fn a_million_opens_into_a_small_ring_are_all_accounted_for() {
    let node = any_node();
    let pod = node.neighbour();
    let _limits = with_limits(json!({"ringBufferBytes": 65_536}));
    let trace = Trace::of("opensnoop").on(node).pod(pod).start();
    {
        // Makes sure of an overflow, however fast the agent reads.
        let _frozen = node.agent().freeze();
        pod.workload(&["bench", "open", "10000"]);
    }
    pod.workload(&["bench", "open", "990000"]);
    let status = trace.stop();
    assert_accounted_for(&status);
    assert_includes(&status["events"], json!({"seen": 1_000_000 + 2 * START_UP_OPENS, "unattributed": 0}));
    assert!(count(&status, "lost") > 9000, "{}", status["events"]);
}

#[test]
fn a_flood_fills_the_cap_and_neither_crowds_out_a_quiet_pod_nor_holds_up_others() {
    let node = any_node();
    let (quiet, noisy, tag) = (node.target(), node.neighbour(), unique("quiet"));
    let shared = Trace::of("opensnoop").on(node).filter(json!({"namespace": SHARED_NAMESPACE})).start();
    let own = Trace::of("opensnoop").on(node).pod(quiet).start();
    let open_once = |name: &str| quiet.sh(&format!(": >/tmp/{tag}-{name}"));
    let event = |name: &str| json!({"path": format!("/tmp/{tag}-{name}")});
    open_once("before");
    // Alone, after silence, with nothing to push it out of the ring.
    own.wait_for_event(event("before"));

    let flood = noisy.sh("/bin/workload bench open 100000000 >/dev/null 2>&1 & echo $!");
    // At over 400 bytes a line, more than ten megabytes.
    shared.wait_for("the flood", |status| count(status, "omitted") > 30_000);
    open_once("during");
    let (own_status, shared_status) = (own.stop(), shared.stop());
    noisy.sh(&format!("kill {flood}"));
    eventually("the flood's end", || {
        (!noisy.try_exec(&["/bin/pidof", "workload"]).succeeded()).then_some(()).ok_or(String::new())
    });

    assert_includes(&own_status["events"], json!({"seen": 2, "kept": 2}));
    assert_accounted_for(&shared_status);
    assert!(shared.output().len() > DEFAULT_CAP / 2);
    shared.wait_for_event(event("before"));
}

#[test]
fn the_most_traces_that_a_node_allows_stay_within_the_memory_limit_under_a_flood() {
    let node = any_node();
    let (agent, pod) = (node.agent(), node.neighbour());
    let _limits = with_limits(json!({"tracesPerNode": 32, "ringBufferBytes": 8 << 20, "statusOutputBytes": 1 << 20}));
    let pid = agent.pid();
    let traces: Vec<Trace> = (0..32).map(|_| Trace::of("opensnoop").on(node).pod(pod).start()).collect();
    pod.workload(&["bench", "open", "20000"]);
    let taken = unreclaimable_mib(node);
    println!("32 flooded Traces take {taken} MiB");
    assert!(taken < 512);
    for trace in &traces {
        assert_eq!(count(&trace.stop(), "seen"), 20_000 + START_UP_OPENS);
    }
    assert_never_out_of_memory(node, pid);
}

/// Far fewer of these fit than a node has places for. The pod makes cgroups, each of which gets a loop of calls.
#[test]
fn traces_whose_worst_cases_would_pass_the_memory_limit_are_refused_and_the_rest_survive_a_flood() {
    let node = any_node();
    // What earlier tests have left behind would count as the idle agent's.
    node.agent().wait_for_no_traces();
    node.agent().restart_with("TERM");
    let (pid, pod) = (node.agent().pid(), node.privileged_neighbour());
    let idle = unreclaimable_mib(node);
    let mut traces = Vec::new();
    let mut fill = |namespace: &str| loop {
        let trace = Trace::of("traceloop").on(node).in_namespace(namespace).pod(pod).create();
        match trace.try_operate("start", &[])["operationError"].as_str() {
            Some(refusal) => break (trace, refusal.to_owned()),
            None => traces.push(trace),
        }
    };
    let (_, refusal) = fill(SHARED_NAMESPACE);
    assert!(refusal.contains("in its half of the agent's memory limit of 1024 MiB"), "{refusal}");
    let (waiting, refusal) = fill(ADMIN_NAMESPACE);
    assert!(refusal.contains("within the agent's memory limit of 1024 MiB"), "{refusal}");
    let reserved: u64 = refusal.split_whitespace().find_map(|word| word.parse().ok()).unwrap();

    {
        // An agent that runs frees a container's surplus loops within a second.
        let _frozen = node.agent().freeze();
        pod.sh("own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
            for name in $(seq 260); do
                mkdir $own/flood-$name && echo $$ >$own/flood-$name/cgroup.procs
                dd if=/dev/zero of=/dev/null bs=1 count=260 2>/dev/null
            done
            echo $$ >$own/cgroup.procs && rmdir $own/flood-*");
        let each = (unreclaimable_mib(node) - idle) / traces.len() as u64;
        println!("each of {} Traces takes {each} MiB of its {reserved}, over {idle} in all", traces.len());
        assert!((reserved / 2..reserved).contains(&each));
    }
    traces.pop().unwrap().stop();
    waiting.start();
    traces.iter().for_each(|trace| drop(trace.stop()));
    assert_never_out_of_memory(node, pid);
}

/// The kernel merges pages only now and then, so a flood seldom shows what that would cost.
#[test]
fn the_agent_declines_the_huge_pages_that_other_pods_get() {
    on_each_node(|node| {
        let setting = |pid: u32| node.sh(&format!("awk '/^THP_enabled/ {{ print $2 }}' /proc/{pid}/status"));
        let ordinary = node.try_container_pid(&node.target().container_id()).unwrap();
        assert_eq!([ordinary, node.agent().pid()].map(setting), ["1\n", "0\n"]);
    });
}

fn unreclaimable_mib(node: &Node) -> u64 {
    node.sh(&node.agent().memory_command()).trim().parse::<u64>().unwrap() >> 20
}

#[track_caller]
fn assert_never_out_of_memory(node: &Node, pid: u32) {
    assert_eq!(node.agent().pid(), pid, "the agent was restarted");
    let events = node.sh(&format!("cat {}/memory.events", node.agent().cgroup()));
    assert!(events.lines().any(|line| line == "oom 0"), "{events}");
}
