use tracelet_e2e::{
    SHARED_NAMESPACE, Trace, Value, any_node, api, assert_includes, eventually, json, json_lines, unique,
};

const CONFIG: &str = "/apis/gadget.kinvolk.io/v1alpha1/gadgetconfigs/default";
/// The Rust runtime reads /proc/self/maps as the workload starts.
const START_UP_OPENS: u64 = 1;
const DEFAULT_CAP: usize = 256 * 1024;

/// Changes the cluster's limits until it is dropped.
struct Limits(Value);

impl Limits {
    fn set(limits: Value) -> Self {
        let before = Self(api::get(CONFIG)["spec"]["limits"].clone());
        api::patch(CONFIG, &json!({"spec": {"limits": limits}}));
        api::wait_for(CONFIG, "the new limits", |config| {
            config["status"]["observedGeneration"] == config["metadata"]["generation"]
        });
        before
    }
}

impl Drop for Limits {
    fn drop(&mut self) {
        api::patch(CONFIG, &json!({"spec": {"limits": self.0}}));
    }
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
    let _limits = Limits::set(json!({"ringBufferBytes": 65_536}));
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
    let _limits = Limits::set(json!({"tracesPerNode": 32, "ringBufferBytes": 8 << 20, "statusOutputBytes": 1 << 20}));
    let pid = agent.pid();
    let traces: Vec<Trace> = (0..32).map(|_| Trace::of("opensnoop").on(node).pod(pod).start()).collect();
    pod.workload(&["bench", "open", "20000"]);
    for trace in &traces {
        assert_eq!(count(&trace.stop(), "seen"), 20_000 + START_UP_OPENS);
    }
    assert_eq!(agent.pid(), pid, "the agent was restarted");
    let events = node.sh(&format!("cat /sys/fs/cgroup$(cut -d: -f3 /proc/{pid}/cgroup)/memory.events"));
    assert!(events.lines().any(|line| line == "oom 0"), "{events}");
}
