//! Each process's use of the CPU, from two listings of the threads. It attaches nothing.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracelet_core::event::Event;
use tracelet_core::event::common::{COMM, PID};
use tracelet_core::gadgets::processtop::{
    COLUMNS, CPU, CPU_LIMIT, GADGET, MEMORY, PERIODS, THREADS, THROTTLED, THROTTLED_PERIODS, THROTTLED_TIME,
};
use tracelet_core::output::top::Ranking;
use tracelet_core::text::until_nul;
use tracelet_records::schedule::ThreadUse;
use zerocopy::FromBytes as _;

use super::cpu_limit::{CpuLimit, Throttling, Totals};
use super::top;
use crate::kernel::{Hook, clock};
use crate::output::{Intervals, Source};
use crate::probe_object;
use crate::tracer::{Attribution, Context, Handler, Implementation};

const LIST_USAGE: &str = "list_usage";
const MAX_PROCESSES: usize = 32_768;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("processtop"),
    hooks: &[Hook::new(LIST_USAGE, &["task"])],
    shares_programs: false,
    outlives_agent: false,
    handler: &|_| Ok(Box::new(ProcessTop { intervals: Intervals::begin(), earlier: None })),
    ..top::implementation(&GADGET)
};

struct ProcessTop {
    intervals: Intervals,
    earlier: Option<Listing>,
}

struct Listing {
    time: u64,
    /// By process id.
    processes: BTreeMap<u32, Process>,
    /// By container id: its limit, and its throttling so far.
    limits: FxHashMap<String, Option<(u64, Totals)>>,
}

struct Process {
    source: Source,
    /// With the CPU time of all its threads.
    leader: ThreadUse,
    threads: u64,
}

struct Row<'a> {
    process: &'a Process,
    millicores: u64,
    resident_bytes: Option<u64>,
    limit: Option<(u64, Throttling)>,
}

impl Listing {
    fn take(context: &mut Context<'_>) -> anyhow::Result<Self> {
        let threads: Vec<u8> = context.probe.iterate(LIST_USAGE)?;
        let threads = || threads.chunks_exact(size_of::<ThreadUse>()).flat_map(ThreadUse::read_from_bytes);
        let mut new = Self { time: clock::since_boot(), processes: BTreeMap::new(), limits: FxHashMap::default() };
        for leader in threads().filter(|thread| thread.process.pid == thread.process.tid) {
            let Attribution::Selected(source) = context.attribute(leader.header.cgroup) else { continue };
            if new.processes.len() >= MAX_PROCESSES {
                context.output.lose(1);
                continue;
            }
            new.limits.entry(source.container().id.clone()).or_insert_with(|| {
                CpuLimit::of(&source.container().cgroup_folder).and_then(|it| Some((it.millicores, it.totals()?)))
            });
            new.processes.insert(leader.process.pid, Process { source: source.clone(), leader, threads: 1 });
        }
        for thread in threads().filter(|thread| thread.process.pid != thread.process.tid) {
            if let Some(Process { leader, threads, .. }) = new.processes.get_mut(&thread.process.pid) {
                (leader.cpu_time, *threads) = (leader.cpu_time.saturating_add(thread.cpu_time), *threads + 1);
            }
        }
        Ok(new)
    }

    /// `None` for an older process that has only now been selected, of which nothing tells when it ran.
    fn row<'a>(&self, process: &'a Process, earlier: &Self) -> Option<Row<'a>> {
        let (leader, id): (&ThreadUse, &str) = (&process.leader, &process.source.container().id);
        let before =
            earlier.processes.get(&leader.process.pid).filter(|before| before.leader.started == leader.started);
        let before: u64 =
            before.map(|before| before.leader.cpu_time).or((leader.started >= earlier.time).then_some(0))?;
        let used: u64 = leader.cpu_time.saturating_sub(before);
        let since_earlier = |(limit, now): (u64, Totals)| {
            (limit, now.since(earlier.limits.get(id).copied().flatten().map(|(_, then)| then)))
        };
        Some(Row {
            process,
            millicores: (1000.0 * used as f64 / self.time.saturating_sub(earlier.time).max(1) as f64).round() as u64,
            resident_bytes: resident_bytes(leader.local_pid),
            limit: self.limits.get(id).copied().flatten().map(since_earlier),
        })
    }
}

fn resident_bytes(local_pid: u64) -> Option<u64> {
    let pages: String = std::fs::read_to_string(format!("/proc/{local_pid}/statm")).ok()?;
    pages.split(' ').nth(1)?.parse::<u64>().ok()?.checked_mul(rustix::param::page_size() as u64)
}

impl Row<'_> {
    fn describe(&self, event: &mut Event<'_>) {
        let Process { source, leader, threads } = self.process;
        source.write(event).put(PID, leader.process.pid).put_some(COMM, until_nul(&leader.process.comm));
        event.put(CPU, self.millicores).put(MEMORY, self.resident_bytes.unwrap_or(0)).put(THREADS, threads);
        if let Some((limit, throttling @ Throttling { periods, throttled_periods, microseconds })) = self.limit {
            event
                .put(CPU_LIMIT, limit)
                .put(THROTTLED, throttling.percent())
                .put(PERIODS, periods)
                .put(THROTTLED_PERIODS, throttled_periods)
                .put(THROTTLED_TIME, microseconds);
        }
    }
}

impl ProcessTop {
    fn write_line(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let now = Listing::take(context)?;
        if let Some(earlier) = &self.earlier {
            let mut rows: Vec<Row<'_>> =
                now.processes.values().filter_map(|process| now.row(process, earlier)).collect();
            Ranking::of(&COLUMNS, context.params).sort(&mut rows, Row::describe);
            top::write_rows(&rows, Row::describe, &mut self.intervals, context.params, context.output);
        }
        self.earlier = Some(now);
        Ok(())
    }
}

impl Handler for ProcessTop {
    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.intervals = Intervals::begin();
        self.write_line(context)
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.intervals.has_ended(context.params) { self.write_line(context) } else { Ok(()) }
    }

    fn stop(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.write_line(context)
    }
}

/// Each record is a process, whose numbers also stand in for its container's.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(
    records: &[&[u8]],
    params: &tracelet_core::parameters::Params,
    source: &Source,
    output: &mut crate::output::Output,
) {
    let process = |leader: ThreadUse| Process { source: source.clone(), leader, threads: 1 };
    let processes: Vec<Process> = crate::gadgets::replay::each(records).map(process).collect();
    let rows = processes.iter().map(|process| {
        let ThreadUse { cpu_time, started: periods, local_pid: throttled_periods, .. } = process.leader;
        let limit = Some((50, Throttling { periods, throttled_periods, microseconds: cpu_time }));
        Row { process, millicores: cpu_time, resident_bytes: None, limit }
    });
    top::write_rows(&Vec::from_iter(rows), Row::describe, &mut Intervals::begin(), params, output);
}
