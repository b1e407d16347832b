use std::collections::BTreeMap;
use std::os::fd::{AsFd as _, AsRawFd as _, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use aya::maps::MapInfo;
use aya::programs::{ProgramInfo, loaded_programs};
use aya::sys::{Stats, enable_stats};
use tracelet_core::api::total;
use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::ebpftop::{
    COLUMNS, CUMUL_RUN_COUNT, CUMUL_RUNTIME, CURRENT_RUN_COUNT, CURRENT_RUNTIME, GADGET, HOLDER_COMM, HOLDER_PID,
    MAP_COUNT, MAP_MEMORY, NAME, PER_CPU_USAGE, PROCESSES, PROGID, TOTAL_CPU_USAGE, TOTAL_RUN_COUNT, TOTAL_RUNTIME,
    TYPE,
};
use tracelet_core::output::top::Ranking;
use tracelet_core::text::until_nul;
use tracelet_records::summary::Holder;
use zerocopy::FromBytes as _;

use super::top;
use crate::kernel::maps::online_cpus;
use crate::kernel::{Hook, Probe};
use crate::output::{Intervals, Source};
use crate::probe_object;
use crate::tracer::{Context, Handler, Implementation, Setup};

const LIST_HOLDERS: &str = "list_holders";
/// Finding holders visits every descriptor on the node, so it is repeated only this often, or for a new program.
const SURVEY_PERIOD: Duration = Duration::from_secs(10);
const MAX_HOLDERS: usize = 16;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("ebpftop"),
    hooks: &[Hook::new(LIST_HOLDERS, &["task_file"])],
    shares_programs: false,
    // The kernel measures only while a process asks it to.
    outlives_agent: false,
    handler: &ProgramTop::start,
    ..top::implementation(&GADGET)
};

/// In the order of `enum bpf_prog_type`.
const TYPES: &str = "UnspecifiedProgram SocketFilter Kprobe SchedCLS SchedACT TracePoint XDP PerfEvent CGroupSKB \
    CGroupSock LWTIn LWTOut LWTXmit SockOps SkSKB CGroupDevice SkMsg RawTracepoint CGroupSockAddr LWTSeg6Local \
    LircMode2 SkReuseport FlowDissector CGroupSysctl RawTracepointWritable CGroupSockopt Tracing StructOps Extension \
    LSM SkLookup Syscall Netfilter";

/// Nanoseconds and runs.
#[derive(Clone, Copy, Default)]
struct Usage(u64, u64);

impl Usage {
    fn of(program: &ProgramInfo) -> Self {
        Self(u64::try_from(program.run_time().as_nanos()).unwrap_or(u64::MAX), program.run_count())
    }

    fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0), self.1.saturating_sub(earlier.1))
    }
}

#[derive(Default)]
struct Known {
    at_start: Usage,
    at_last_line: Usage,
    map_count: usize,
    map_bytes: u64,
    holders: Vec<Holder>,
}

struct ProgramTop {
    /// The kernel measures for as long as this is open.
    _measuring: OwnedFd,
    node: Source,
    cpus: usize,
    intervals: Intervals,
    programs: BTreeMap<u32, Known>,
    read_at: Instant,
    surveyed_at: Option<Instant>,
}

/// A program that is unloaded while it is being listed is left out.
fn programs() -> Vec<ProgramInfo> {
    loaded_programs().flatten().collect()
}

fn map_bytes(id: u32) -> Option<u64> {
    let map = MapInfo::from_id(id).ok()?.fd().ok()?;
    let details = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", map.as_fd().as_raw_fd())).ok()?;
    details.lines().find_map(|line| line.strip_prefix("memlock:")?.trim().parse().ok())
}

impl ProgramTop {
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
        let measuring = enable_stats(Stats::RunTime).context("turning on the kernel's BPF statistics")?;
        let known = |program: &ProgramInfo| {
            let usage = Usage::of(program);
            (program.id(), Known { at_start: usage, at_last_line: usage, ..Known::default() })
        };
        Ok(Box::new(Self {
            _measuring: measuring,
            node: Source::of_node(&setup.node.name),
            cpus: online_cpus()?.len(),
            intervals: Intervals::begin(),
            programs: programs().iter().map(known).collect(),
            read_at: Instant::now(),
            surveyed_at: None,
        }))
    }

    /// Finds each program's maps and holders.
    fn survey(&mut self, programs: &[ProgramInfo], probe: &mut Probe) -> anyhow::Result<()> {
        let mut sizes = BTreeMap::new();
        for program in programs {
            // One that has just been unloaded keeps its last figures.
            let Ok(Some(maps)) = program.map_ids() else { continue };
            let known = self.programs.entry(program.id()).or_default();
            known.map_count = maps.len();
            known.map_bytes =
                total(maps.into_iter().filter_map(|id| *sizes.entry(id).or_insert_with(|| map_bytes(id))));
            known.holders.clear();
        }
        let listing = probe.iterate(LIST_HOLDERS)?;
        for holder in listing.chunks_exact(size_of::<Holder>()).flat_map(Holder::read_from_bytes) {
            if let Some(Known { holders, .. }) = self.programs.get_mut(&holder.program)
                && holders.len() < MAX_HOLDERS
                && holders.iter().all(|other| other.pid != holder.pid)
            {
                holders.push(holder);
            }
        }
        self.surveyed_at = Some(Instant::now());
        Ok(())
    }

    fn write_line(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let programs = programs();
        let elapsed = std::mem::replace(&mut self.read_at, Instant::now()).elapsed();
        let has_new = programs.iter().any(|program| !self.programs.contains_key(&program.id()));
        if has_new || self.surveyed_at.is_none_or(|time| time.elapsed() >= SURVEY_PERIOD) {
            self.survey(&programs, context.probe)?;
        }
        let none = Known::default();
        let reading = |program: &ProgramInfo| Reading {
            id: program.id(),
            kind: program.program_type() as usize,
            name: program.name().into(),
            ever: Usage::of(program),
            known: self.programs.get(&program.id()).unwrap_or(&none),
            elapsed,
            cpus: self.cpus,
        };
        let mut rows: Vec<Reading<'_>> = programs.iter().map(reading).collect();
        Ranking::of(&COLUMNS, context.params).sort(&mut rows, |row, event| row.describe(&self.node, event));
        top::write_rows(
            &rows,
            |row, event| row.describe(&self.node, event),
            &mut self.intervals,
            context.params,
            context.output,
        );

        let mut earlier = std::mem::take(&mut self.programs);
        for program in &programs {
            let known = earlier.remove(&program.id()).unwrap_or_default();
            self.programs.insert(program.id(), Known { at_last_line: Usage::of(program), ..known });
        }
        Ok(())
    }
}

impl Handler for ProgramTop {
    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.intervals.has_ended(context.params) { self.write_line(context) } else { Ok(()) }
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.write_line(context)
    }
}

/// One program at the end of an interval.
struct Reading<'a> {
    id: u32,
    kind: usize,
    name: Vec<u8>,
    ever: Usage,
    known: &'a Known,
    elapsed: Duration,
    cpus: usize,
}

impl Reading<'_> {
    fn describe(&self, node: &Source, event: &mut Event<'_>) {
        let Self { ever, known, elapsed, .. } = *self;
        let (current, cumulative) = (ever.since(known.at_last_line), ever.since(known.at_start));
        let percent = 100.0 * current.0 as f64 / elapsed.as_nanos().max(1) as f64;
        node.write(event)
            .put(PROGID, self.id)
            .put(TYPE, Word(TYPES.split(' ').nth(self.kind).unwrap_or("Unknown")))
            .put_some(NAME, &self.name)
            .objects(PROCESSES, &known.holders, |holder, event| {
                event.put(HOLDER_PID, holder.pid).put(HOLDER_COMM, until_nul(&holder.comm));
            })
            .put(CURRENT_RUNTIME, current.0)
            .put(CURRENT_RUN_COUNT, current.1)
            .put(CUMUL_RUNTIME, cumulative.0)
            .put(CUMUL_RUN_COUNT, cumulative.1)
            .put(TOTAL_RUNTIME, ever.0)
            .put(TOTAL_RUN_COUNT, ever.1)
            .put(MAP_MEMORY, known.map_bytes)
            .put(MAP_COUNT, known.map_count)
            .put(TOTAL_CPU_USAGE, percent)
            .put(PER_CPU_USAGE, percent / self.cpus.max(1) as f64);
    }
}

/// Each record is a holder, whose numbers also stand in for what the kernel would say of its program.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], params: &tracelet_core::parameters::Params, output: &mut crate::output::Output) {
    let holders: Vec<Holder> = crate::gadgets::replay::each(records).collect();
    let known = |holder: &Holder| {
        let number = u64::from(holder.pid);
        Known {
            at_start: Usage(number, 1),
            at_last_line: Usage(2 * number, 2),
            map_count: 3,
            map_bytes: 4096 * number,
            holders: vec![*holder; holder.program as usize % 3],
        }
    };
    let known: Vec<Known> = holders.iter().map(known).collect();
    let row = |(holder, known): (&Holder, _)| {
        let (id, number) = (holder.program, u64::from(holder.pid));
        let (name, ever) = (until_nul(&holder.comm).into(), Usage(1000 * number, number));
        Reading { id, kind: id as usize, name, ever, known, elapsed: Duration::from_secs(1), cpus: 4 }
    };
    let rows: Vec<Reading<'_>> = holders.iter().zip(&known).map(row).collect();
    let node = Source::of_node("node-1");
    top::write_rows(&rows, |row, event| row.describe(&node, event), &mut Intervals::begin(), params, output);
}
