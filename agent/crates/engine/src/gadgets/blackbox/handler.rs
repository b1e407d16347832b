//! Follows each container from its start to its verdict.

use std::time::Duration;

use aya::maps::{HashMap, MapData};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tracelet_core::gadgets::blackbox::KEEP;
use tracelet_core::messages::shortened;
use tracelet_records::Header;
use tracelet_records::blackbox::{Happening, Repeats};
use zerocopy::FromBytes as _;

use super::recording::Recording;
use super::register::Register;
use super::usage::Sample;
use super::verdict::Case;
use crate::containers::life::Life;
use crate::kernel::{Plain, clock, without_preemption};
use crate::output::{Output, Restorer, Saver, Source};
use crate::stacks::{ById, Programs};
use crate::tracer::{Context, Departure, Handler, Setup};

const SECOND: u64 = 1_000_000_000;
/// How many containers have a history. Of others, only the end is recorded.
const HISTORIES: usize = 512;
/// How long a verdict waits for the API server, and how many may wait.
const PATIENCE: u64 = 10 * SECOND;
const WAITING: usize = 64;
const SAMPLE_EVERY: u64 = 10 * SECOND;
/// The pause between two looks at a container's code doubles from the first of these to the second.
const LOOK_PAUSES: (u64, u64) = (SECOND / 16, 600 * SECOND);
const FRAME_CHARS: usize = 200;
/// The topic of a warning.
const CROWDED: &str = "crowded";

pub struct BlackBox {
    /// By container id.
    running: FxHashMap<String, Running>,
    /// Oldest first.
    ended: Vec<(Source, Ended)>,
    register: Register,
    repeats: HashMap<MapData, [u64; 2], Plain<Repeats>>,
    stacks: ById,
    is_tenant: bool,
    /// Without a cluster no container ends, so each process that was started from outside stands for one.
    is_standalone: bool,
    has_gap: bool,
    /// False while the containers join that are older than the run.
    is_recording: bool,
    next_sample: u64,
}

struct Running {
    source: Source,
    recording: Recording,
    has_history: bool,
    next_look: u64,
    look_pause: u64,
}

#[derive(Serialize, Deserialize)]
struct Ended {
    recording: Recording,
    /// When its main process ended, and when the agent learnt of its end.
    time: u64,
    noticed: u64,
}

impl Ended {
    fn case<'a>(&'a self, source: &'a Source, life: Option<&'a Life>) -> Case<'a> {
        let (container_id, container_name) = (&source.container().id, &source.container().name);
        let has_pod: bool = !source.container().pod.uid.is_empty();
        Case { recording: &self.recording, container_id, container_name, time: self.time, has_pod, life }
    }
}

impl BlackBox {
    pub fn new(setup: &mut Setup<'_>) -> anyhow::Result<Self> {
        let programs: Programs = Programs::of(setup.probe)?;
        Ok(Self {
            running: FxHashMap::default(),
            ended: Vec::new(),
            register: Register::default(),
            repeats: setup.probe.take_map("REPEATS")?,
            stacks: ById::start(setup.probe, Some(programs))?,
            is_tenant: setup.tenant.is_some(),
            is_standalone: setup.node.name.is_empty(),
            has_gap: setup.resumed,
            is_recording: false,
            next_sample: 0,
        })
    }

    fn follow(&mut self, source: &Source, recording: Recording) -> &mut Running {
        let has_history: bool = self.running.values().filter(|running| running.has_history).count() < HISTORIES;
        let recording = Recording { is_incomplete: recording.is_incomplete || !has_history, ..recording };
        let new = Running { source: source.clone(), recording, has_history, next_look: 0, look_pause: LOOK_PAUSES.0 };
        self.running.entry(source.container().id.clone()).or_insert(new)
    }

    /// Adds what only the kernel still has: the last repeats, and the stack of a crash.
    fn freeze(&mut self, source: &Source, mut recording: Recording) {
        recording.lookups.settle(u64::MAX, &mut recording.history);
        for entry in recording.history.entries_mut() {
            if let Ok(Plain(repeats)) = without_preemption(|| self.repeats.get(&entry.fold, 0)) {
                entry.count = entry.count.saturating_add(repeats.total.saturating_sub(repeats.reported));
                entry.last = entry.last.max(repeats.last);
            }
        }
        if let Some(crash) = &mut recording.crash {
            self.stacks.learn([(crash.stack_id, source.container(), crash.cgroup)]);
            let frames = self.stacks.get(crash.stack_id).into_iter().flat_map(|stack| stack.user());
            crash.stack = frames.map(|frame| shortened(frame, FRAME_CHARS)).collect();
            self.stacks.keep_only(&Default::default());
        }
        let noticed: u64 = clock::since_boot();
        let time: u64 = recording.main.as_ref().map_or(noticed, |main| main.time);
        self.ended.push((source.clone(), Ended { recording, time, noticed }));
    }

    /// Gives its verdict to each container that has waited `patience`, or need not.
    fn judge(&mut self, patience: u64, context: &mut Context<'_>) {
        let (now, mut surplus): (u64, usize) = (clock::since_boot(), self.ended.len().saturating_sub(WAITING));
        let (register, mut has_news) = (&mut self.register, false);
        self.ended.retain(|(source, ended)| {
            let life = context.selection.life_of(source);
            let case: Case<'_> = ended.case(source, life.as_deref());
            if surplus == 0 && now.saturating_sub(ended.noticed) < patience && !case.is_ripe() {
                return true;
            }
            surplus = surplus.saturating_sub(1);
            if let Some(verdict) = case.verdict() {
                register.enter(source, ended.time, &verdict, &ended.recording, context.output);
                has_news = true;
            }
            false
        });
        if has_news {
            register.tidy(context.params.number(KEEP), context.output);
        }
    }

    fn sample(&mut self, now: u64, context: &mut Context<'_>) {
        self.next_sample = now + SAMPLE_EVERY;
        for Running { source, recording, .. } in self.running.values_mut().filter(|running| running.has_history) {
            Sample::of(&source.container().cgroup_folder, now)
                .into_iter()
                .for_each(|sample| recording.usage.add(sample));
        }
        // A container that was deselected while no agent ran never leaves.
        let selected: FxHashSet<String> = context.selection.running().map(|it| it.container().id.clone()).collect();
        self.running.retain(|id, _| selected.contains(id));
        self.stacks.namer.remember_only(selected);
        self.register.tidy(context.params.number(KEEP), context.output);
        if self.running.values().all(|running| running.has_history) {
            context.output.clear_warning(CROWDED);
        } else {
            context.output.warn(
                CROWDED,
                format!("Only {HISTORIES} containers have a history; of others, only the end is recorded"),
            );
        }
    }
}

impl Handler for BlackBox {
    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.register.adopt(context.output);
        self.is_recording = true;
        Ok(())
    }

    fn record(&mut self, source: &Source, _: &Header, record: &[u8], _: &mut Output) {
        let Some((running, (happening, tail))) =
            self.running.get_mut(&source.container().id).zip(Happening::read_from_prefix(record).ok())
        else {
            return;
        };
        running.recording.note_ending(&happening);
        if running.has_history && running.recording.note(&happening, tail, self.is_tenant) {
            // Its libraries are about to be loaded. A container that runs ever new commands gets a look each second.
            let is_young: bool = running.look_pause < SECOND;
            running.look_pause = if is_young { LOOK_PAUSES.0 } else { SECOND };
            running.next_look = running.next_look.min(happening.header.time + if is_young { 0 } else { SECOND });
        }
        if self.is_standalone && running.recording.main.as_ref().is_some_and(|main| main.status.exit_code() != 0) {
            let recording: Recording = std::mem::take(&mut running.recording);
            if self.ended.len() < WAITING {
                self.freeze(source, recording);
            }
        } else if self.is_standalone {
            running.recording.main = None;
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let now: u64 = clock::since_boot();
        self.stacks.namer.collect_snapshots();
        for running in self.running.values_mut().filter(|running| running.has_history && running.next_look <= now) {
            self.stacks.namer.remember(running.source.container());
            running.next_look = now + running.look_pause;
            running.look_pause = (2 * running.look_pause).min(LOOK_PAUSES.1);
        }
        self.judge(PATIENCE, context);
        if now >= self.next_sample {
            self.sample(now, context);
        }
        Ok(())
    }

    fn idle_for(&self) -> Duration {
        let looks = self.running.values().filter(|running| running.has_history).map(|running| running.next_look);
        if self.ended.is_empty() { clock::until(looks.fold(self.next_sample, u64::min)) } else { Duration::ZERO }
    }

    fn container_joined(&mut self, source: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        let is_incomplete: bool = !self.is_recording && !self.is_standalone;
        self.follow(source, Recording { is_incomplete, ..Recording::default() });
        Ok(())
    }

    fn container_left(&mut self, source: &Source, why: Departure, _: &mut Context<'_>) -> anyhow::Result<()> {
        if let Some(running) = self.running.remove(&source.container().id).filter(|_| why == Departure::Ended) {
            self.freeze(source, running.recording);
        }
        self.stacks.namer.close_files_of(&source.container().id);
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.judge(0, context);
        Ok(())
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&self.register)?;
        saver.put_by_source(self.ended.iter().map(|(source, ended)| (source, ended)))?;
        saver.put_by_source(self.running.values().map(|running| (&running.source, &running.recording)))
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.register, self.ended) = (restorer.take()?, restorer.take_by_source()?);
        for (source, recording) in restorer.take_by_source::<Recording>()? {
            self.follow(&source, Recording { is_incomplete: recording.is_incomplete || self.has_gap, ..recording });
        }
        Ok(())
    }
}

/// The records are one container's life.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let mut recording = Recording::default();
    for (mut happening, tail) in records.iter().filter_map(|record| Happening::read_from_prefix(record).ok()) {
        // Most numbers are no kind at all.
        happening.kind %= 16;
        recording.note_ending(&happening);
        recording.note(&happening, tail, false);
    }
    recording.lookups.settle(u64::MAX, &mut recording.history);
    let ended = Ended { time: recording.main.as_ref().map_or(0, |main| main.time), noticed: 0, recording };
    if let Some(verdict) = ended.case(source, None).verdict() {
        Register::default().enter(source, ended.time, &verdict, &ended.recording, output);
    }
}
