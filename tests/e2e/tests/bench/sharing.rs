//! What File Traces add to an open, with pod identity, on a node whose clock counts instructions.

use tracelet_e2e::*;

use super::Targets;

const TRACED_OPENS: u32 = 50_000;
const OTHER_OPENS: u32 = 500_000;

#[test]
fn ten_traces_cost_little_more_than_one() {
    let node = any_node();
    let (traced, other) = (node.neighbour(), node.privileged_neighbour());
    let mut traces = Vec::new();
    let mut costs_under = |count: usize| {
        let in_file = || Trace::of("opensnoop").on(node).pod(traced).spec(json!({"outputMode": "File"})).start();
        traces.resize_with(count, in_file);
        let before = Vec::from_iter(traces.iter().map(kept));
        let agent_before = agent_instructions(node);
        let in_pod = instructions_of_opens(traced, TRACED_OPENS);
        for (trace, before) in traces.iter().zip(before) {
            let is_written =
                |status: &Value| status["events"]["kept"].as_u64() >= Some(before + u64::from(TRACED_OPENS));
            assert_eq!(trace.wait_for("every open", is_written)["events"]["lost"], 0);
        }
        let in_agent = if count == 0 { 0.0 } else { agent_instructions(node) - agent_before };
        let unselected = instructions_of_opens(other, OTHER_OPENS) / f64::from(OTHER_OPENS);
        [in_pod / f64::from(TRACED_OPENS), in_agent / f64::from(TRACED_OPENS), unselected]
    };
    let untraced = costs_under(0);
    println!(
        "\n{:<24}{:>16}{:>16}{:>16}{:>18}",
        "Instructions for each", "traced open", "in the pod", "in the agent", "unselected open"
    );
    let [one, ten] = [1, 10].map(|count| {
        let costs = costs_under(count);
        let [in_pod, in_agent, unselected] = [0, 1, 2].map(|part| costs[part] - untraced[part]);
        let title = format!("{count} Traces");
        println!("{title:<24}{:>+16.0}{in_pod:>+16.0}{in_agent:>+16.0}{unselected:>+18.0}", in_pod + in_agent);
        (in_pod + in_agent, unselected)
    });
    let mut targets = Targets::default();
    targets.at_most("Traced open, 10 Traces, times one Trace", ten.0 / one.0, 6.0);
    targets.at_most("Unselected open, 10 Traces, times one Trace", ten.1 / one.1, 1.2);
    targets.assert_met();
}

fn kept(trace: &Trace) -> u64 {
    trace.status()["events"]["kept"].as_u64().unwrap_or_default()
}

/// By the pod's own cgroup, read from within so that the runtime's exec is left out.
fn instructions_of_opens(pod: &Pod, opens: u32) -> f64 {
    let usage = "grep usage_usec /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cpu.stat";
    let lines = pod.sh(&format!("{usage}; workload bench open {opens}; {usage}"));
    let [before, after] = Vec::from_iter(lines.lines().map(instructions))[..] else { panic!("{lines}") };
    after - before
}

fn agent_instructions(node: &Node) -> f64 {
    instructions(&node.sh(&format!("grep usage_usec {}/cpu.stat", node.agent().cgroup())))
}

fn instructions(usage: &str) -> f64 {
    usage.trim().trim_start_matches("usage_usec ").parse::<f64>().unwrap() * 1000.0
}
