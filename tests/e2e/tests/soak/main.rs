//! Rounds of Trace operations and pod churn, each with a fault, in an order that a seed decides.
//! By default each fault strikes once; `cargo xtask soak` runs longer.

mod changing;
mod exports;
mod faults;
mod subject;
mod watchers;

use std::time::Instant;

use changing::Changing;
use exports::Exports;
use faults::{Fault, OutputDisk};
use subject::{Counter, Subject};
use tracelet_e2e::*;
use watchers::Watchers;

/// What the allocator may keep after the Traces are gone.
const MEMORY_SLACK_KIB: u64 = 6 * 1024;

#[test]
fn nothing_is_lost_misnamed_or_leaked_through_faults() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let seed = setting("TRACELET_SOAK_SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let faults = schedule(&mut random, setting("TRACELET_SOAK_ROUNDS", Fault::ALL.len() as u64) as usize);

    let node = any_node();
    let pods = [("target", node.target()), ("neighbour", node.neighbour())];
    node.agent().wait_for_no_traces();
    let baseline = Footprint::of(node);
    let churn = Namespace::new("soak");
    let disk = OutputDisk::mount(node);
    let execs = || Trace::of("execsnoop");
    // The last is cluster-wide, so the faults strike the leader too.
    let subjects = [(execs().on(node), pods[0]), (execs().on(node), pods[1]), (execs(), pods[0])];
    let mut subjects = subjects.map(|(trace, (role, pod))| Subject::start(trace, role, pod));
    let mut counter = Counter::start(churn.pod("counted").on(node).crun().start());
    let numbered = Numbered::start(&churn, node, 200);
    // Its first process only reaps, and its second keeps the allocator's file in use.
    let script =
        "mkdir /tmp/www; httpd -p 8080 -h /tmp/www; workload network serve & while true; do sleep 1000d & wait; done";
    let actor = churn.pod("actor").on(node).crun().script(script).start();
    let (mut changing, exports) = (Changing::start(&actor), Exports::start(&churn, &actor));
    let mut watchers = Watchers::start(&churn, &actor);
    let mut passers_by: Vec<Pod> = Vec::new();

    let start = Instant::now();
    for (round, fault) in faults.into_iter().enumerate() {
        println!("seed {seed}, round {round}, after {} s: {fault:?}", start.elapsed().as_secs());
        fault.strike(node, &disk, || {
            passers_by.drain(..).for_each(|pod| pod.delete());
            let name = format!("passer-by-{round}");
            let role = pods[random.usize(..pods.len())].0;
            let pod = churn.pod(&name).on(node).crun().label("role", role).command(&subject::signature(&name, "once"));
            passers_by.push(pod.create());
            subjects.iter_mut().for_each(|subject| subject.ask(&mut random));
            changing.edit(&mut random);
            exports.edit(&mut random);
            watchers.stir(round);
        });
        // A fault may fail the pod. That it ends at all shows that the node works again.
        passers_by.iter().for_each(|pod| drop(pod.wait_ended()));
        std::thread::scope(|scope| subjects.iter().for_each(|subject| drop(scope.spawn(|| subject.check()))));
        counter.check(round as u64 + 100);
        changing.check(round);
        exports.check(round);
        watchers.check(round);
        numbered.assert_whole_so_far();
        subject::assert_counts_add_up(&disk.trace.wait_for_status(json!({"state": "Started"})));
    }

    subjects.iter().for_each(|subject| subject.trace.delete());
    counter.trace.delete();
    drop((changing, exports, watchers));
    numbered.finish().assert_whole();
    disk.assert_whole();
    disk.trace.delete();
    // Idle connections to the API server take minutes to close.
    let end = eventually_within(300, "the agent to be back at its baseline", || {
        let now = Footprint::of(node);
        if now.is_within(&baseline) { Ok(now) } else { Err(format!("{now:?}, from {baseline:?}")) }
    });
    println!("after {} s: {end:?}, from {baseline:?}", start.elapsed().as_secs());
}

/// Each fault in turn, shuffled. The agent is spared in the second half, so that leaks can build up.
fn schedule(random: &mut fastrand::Rng, rounds: usize) -> Vec<Fault> {
    let mut faults: Vec<_> = Fault::ALL.into_iter().cycle().take(rounds).collect();
    random.shuffle(&mut faults);
    while let Some(late) = faults.iter().rposition(|&fault| fault == Fault::AgentKilled).filter(|&at| at > rounds / 2) {
        faults.swap(late, random.usize(..=rounds / 2));
    }
    faults
}

#[derive(Debug)]
struct Footprint {
    programs: usize,
    maps: usize,
    descriptors: usize,
    anonymous_kib: u64,
}

impl Footprint {
    fn of(node: &Node) -> Self {
        let agent = node.agent();
        Self {
            programs: agent.bpf_ids("prog").len(),
            maps: agent.bpf_ids("map").len(),
            descriptors: agent.open_descriptors(),
            anonymous_kib: agent.memory_kib("RssAnon"),
        }
    }

    fn is_within(&self, baseline: &Self) -> bool {
        // Pooled connections come and go, and an agent that has become the leader watches more.
        const CONNECTIONS: usize = 10;
        (self.programs, self.maps) == (baseline.programs, baseline.maps)
            && self.descriptors <= baseline.descriptors + CONNECTIONS
            && self.anonymous_kib <= baseline.anonymous_kib + MEMORY_SLACK_KIB
    }
}
