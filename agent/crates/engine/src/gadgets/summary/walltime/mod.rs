//! Each thread's time by state. The probe keeps running sums, and an interval is the difference of two readings.

mod split;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use split::{Reading, Spent, Split};
use tracelet_core::event::Event;
use tracelet_core::event::common::{COMM, PID};
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::processtop::CPU_LIMIT;
use tracelet_core::gadgets::walltime::{
    BUSY, COLUMNS, CONTAINER, GADGET, IDLE_THREADS, LEVEL, STATES, THREAD, THREADS, TID, TIME, percents,
};
use tracelet_core::output::top::Ranking;
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::schedule::ThreadReading;
use tracelet_records::{Header, Process};
use zerocopy::FromBytes as _;

use super::cpu_limit::CpuLimit;
use super::top;
use crate::kernel::Hook;
use crate::output::{Intervals, Output, Source};
use crate::probe_object;
use crate::tracer::{Attribution, Context, Handler, Implementation};

const LIST_THREADS: &str = "list_threads";
/// Further threads that end in one interval count only for their containers.
const MAX_ENDED: usize = 16_384;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("walltime"),
    // What ends a state is attached before what begins it.
    hooks: &[
        Hook::new("node_reclaim_ended", &["mm_vmscan_direct_reclaim_end"]).optional(),
        Hook::new("cgroup_reclaim_ended", &["mm_vmscan_memcg_reclaim_end"]).optional(),
        Hook::new("woken", &["sched_wakeup"]),
        Hook::new("waking", &["sched_waking"]),
        Hook::new("switching", &["sched_switch"]),
        Hook::new("born", &["sched_wakeup_new"]),
        Hook::new("node_reclaim_begun", &["mm_vmscan_direct_reclaim_begin"]).optional(),
        Hook::new("cgroup_reclaim_begun", &["mm_vmscan_memcg_reclaim_begin"]).optional(),
        Hook::new(LIST_THREADS, &["task"]),
    ],
    uses_ring: true,
    shares_programs: false,
    outlives_agent: false,
    handler: &|_| Ok(Box::new(WallTime::new())),
    ..top::implementation(&GADGET)
};

/// A thread's id and start.
type ThreadKey = (u32, u64);

struct WallTime {
    intervals: Intervals,
    /// As of the start of this interval.
    earlier: FxHashMap<ThreadKey, Reading>,
    /// This interval's so far.
    threads: Vec<Row>,
    /// By id.
    containers: BTreeMap<String, (Source, Split)>,
    has_newcomers: bool,
}

struct Row {
    source: Source,
    split: Split,
    level: Level,
}

enum Level {
    Container { limit: Option<u64> },
    Thread(Process),
}

impl Row {
    fn describe(&self, event: &mut Event<'_>) {
        self.source.write(event);
        match &self.level {
            Level::Container { limit } => {
                event
                    .put(LEVEL, Word(CONTAINER))
                    .put(THREADS, self.split.threads)
                    .put(IDLE_THREADS, self.split.idle_threads);
                limit.iter().for_each(|limit| _ = event.put(CPU_LIMIT, limit));
            }
            Level::Thread(Process { pid, tid, comm, .. }) => {
                event.put(LEVEL, Word(THREAD)).put(PID, pid).put(TID, tid).put_some(COMM, until_nul(comm));
            }
        }
        STATES.into_iter().zip(percents(self.split.amounts())).for_each(|(state, share)| _ = event.put(state, share));
        event.put(BUSY, self.split.busy).put(TIME, self.split.time);
    }
}

impl WallTime {
    fn new() -> Self {
        let (earlier, threads, containers) = Default::default();
        Self { intervals: Intervals::begin(), earlier, threads, containers, has_newcomers: true }
    }

    /// Gives what the next interval begins with.
    fn add(&mut self, source: &Source, thread: &ThreadReading, may_have_row: bool) -> (ThreadKey, Reading) {
        let (key, now): (ThreadKey, Reading) = ((thread.process.tid, thread.time.started), Reading::of(thread));
        let spent: Spent = now.since(&self.earlier.remove(&key).unwrap_or_default());
        if spent.iter().any(|&time| time > 0) {
            let id: String = source.container().id.clone();
            self.containers.entry(id).or_insert_with(|| (source.clone(), Split::default())).1.add(spent);
            let row = || Row { source: source.clone(), split: Split::of(spent), level: Level::Thread(thread.process) };
            self.threads.extend(may_have_row.then(row));
        }
        (key, now)
    }

    fn end_interval(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let listing: Vec<u8> = context.probe.iterate(LIST_THREADS)?;
        let mut readings: FxHashMap<ThreadKey, Reading> = FxHashMap::default();
        for thread in listing.chunks_exact(size_of::<ThreadReading>()).flat_map(ThreadReading::read_from_bytes) {
            if let Attribution::Selected(source) = context.attribute(thread.header.cgroup) {
                readings.extend([self.add(source, &thread, true)]);
            }
        }
        // A thread that has just ended is in no listing, and its last record may still be on its way.
        let unlisted = std::mem::take(&mut self.earlier).into_iter().filter(|(_, reading)| !reading.is_unlisted);
        readings.extend(unlisted.map(|(key, reading)| (key, Reading { is_unlisted: true, ..reading })));
        self.earlier = readings;
        self.write_line(context.params, context.output);
        Ok(())
    }

    fn write_line(&mut self, params: &Params, output: &mut Output) {
        let containers = std::mem::take(&mut self.containers).into_values().map(|(source, split)| {
            let limit: Option<u64> = CpuLimit::of(&source.container().cgroup_folder).map(|limit| limit.millicores);
            Row { source, split, level: Level::Container { limit } }
        });
        let mut rows: Vec<Row> = containers.chain(std::mem::take(&mut self.threads)).collect();
        Ranking::of(&COLUMNS, params).sort(&mut rows, Row::describe);
        top::write_rows(&rows, Row::describe, &mut self.intervals, params, output);
    }
}

impl Handler for WallTime {
    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.intervals = Intervals::begin();
        self.tick(context)
    }

    /// A thread has ended.
    fn record(&mut self, source: &Source, _: &Header, record: &[u8], output: &mut Output) {
        let has_room: bool = self.threads.len() < MAX_ENDED;
        ThreadReading::read_from_bytes(record).iter().for_each(|thread| _ = self.add(source, thread, has_room));
        output.omit((!has_room).into());
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if std::mem::take(&mut self.has_newcomers) {
            context.probe.iterate(LIST_THREADS)?;
        }
        if self.intervals.has_ended(context.params) { self.end_interval(context) } else { Ok(()) }
    }

    fn container_joined(&mut self, _: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.has_newcomers = true;
        Ok(())
    }

    fn stop(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.end_interval(context)
    }
}

/// Each record is a thread that has ended.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], params: &Params, source: &Source, output: &mut Output) {
    let mut handler = WallTime::new();
    crate::gadgets::replay::feed(&mut handler, records, source, output);
    handler.write_line(params, output);
}
