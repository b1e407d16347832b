//! Which containers have a recording, and the operations on them.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tracelet_core::event::Event;
use tracelet_core::gadgets::traceloop::{
    CONTAINER_ID, FILTERS, GADGET, LISTED_CONTAINER, LISTED_ENDED, LISTED_ID, LISTED_NAMESPACE, LISTED_NODE,
    LISTED_POD, POD_NAME, RECORDER_NAME,
};
use tracelet_core::gadgets::{Operation, Query};
use tracelet_core::output::budget::fit_array;
use tracelet_core::parameters::Params;
use tracelet_core::text::quoted;
use tracelet_records::syscall::{CALLS_PER_LOOP, Call, LOOPS};

use super::events::Answer;
use super::loops::Loops;
use crate::containers::CgroupId;
use crate::gadgets::syscall::signatures;
use crate::output::{Output, Raw, Restorer, RowSieve, Saver, Source};
use crate::tracer::{Attribution, Context, Departure, Handler, Setup};

const ENDED_CONTAINERS: usize = 64;
/// This limit keeps a pod from taking every loop by creating cgroups.
const LOOPS_PER_CONTAINER: usize = 16;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How many ids an error message lists.
const IDS_SHOWN: usize = 32;

// Topics of warnings.
const CUT: &str = "cut";
const FULL: &str = "full";

pub struct Traceloop {
    loops: Loops,
    /// In the order in which they began or, if they have, ended.
    recordings: Vec<Recording>,
    /// The running containers whose recording was deleted, and must not come back when they join again after a restart.
    deleted: FxHashSet<String>,
    /// Calls taken by loops that have since been freed.
    retired: u64,
    standalone: bool,
    list_changed: bool,
    /// Set while the status shows the answer to `collect`, which the list must not replace.
    shown: Option<Shown>,
    next_sweep: Instant,
}

/// How many calls an answer has, and how many `where` has kept out of it.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shown {
    calls: u64,
    rejected: u64,
}

struct Recording {
    source: Source,
    /// What its loops held when it ended or was last deselected, newest first.
    saved: Vec<Call>,
    running: bool,
}

impl Recording {
    fn id(&self) -> &str {
        &self.source.container().id
    }
}

/// The cgroups that have a loop, by container id.
type Owners<'a> = FxHashMap<&'a str, Vec<CgroupId>>;

impl Traceloop {
    pub fn new(setup: &mut Setup<'_>) -> anyhow::Result<Self> {
        Ok(Self {
            loops: Loops::take_from(setup.probe)?,
            recordings: Vec::new(),
            deleted: FxHashSet::default(),
            retired: 0,
            standalone: setup.node.name.is_empty(),
            list_changed: true,
            shown: None,
            next_sweep: Instant::now(),
        })
    }

    fn owners<'a>(&self, context: &Context<'a>) -> Owners<'a> {
        let mut owners = Owners::default();
        for cgroup in self.loops.cgroups() {
            if let Attribution::Selected(source) = context.attribute(cgroup) {
                owners.entry(&source.container().id).or_default().push(cgroup);
            }
        }
        owners
    }

    /// The latest calls of all of a container's cgroups, newest first.
    fn calls(&self, recording: &Recording, owners: &Owners<'_>) -> anyhow::Result<Vec<Call>> {
        let mut calls = recording.saved.clone();
        for &cgroup in owners.get(recording.id()).into_iter().flatten() {
            calls.extend(self.loops.read(cgroup)?);
            calls.sort_by_key(|call| Reverse(call.time));
            calls.truncate(CALLS_PER_LOOP as usize);
        }
        calls.shrink_to_fit();
        Ok(calls)
    }

    /// Frees the loops of cgroups that have turned out not to be selected, and those that are no longer wanted.
    fn sweep(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let cgroups = self.loops.cgroups();
        warn_if_full(cgroups.len(), context.output);
        for cgroup in cgroups {
            match context.attribute(cgroup) {
                Attribution::Rejected => drop(self.loops.free(cgroup)?),
                Attribution::Unknown => context.output.leave_unattributed(self.loops.free(cgroup)?),
                Attribution::Selected(_) | Attribution::Undecided => {}
            }
        }
        for (id, mut cgroups) in self.owners(context) {
            let is_deleted = !self.recordings.iter().any(|recording| recording.id() == id);
            let surplus = if self.standalone { 0 } else { cgroups.len().saturating_sub(LOOPS_PER_CONTAINER) };
            // The container's own cgroup, which has the lowest id, stays with the newest nested ones.
            cgroups.sort_unstable();
            for (index, cgroup) in cgroups.into_iter().enumerate() {
                if (1..=surplus).contains(&index) {
                    self.retired += self.loops.free(cgroup)?;
                } else if is_deleted {
                    self.retired += self.loops.close(cgroup)?;
                }
            }
        }
        Ok(())
    }

    /// This is not done on every tick, or a Trace that nobody reads would write its status for ever.
    fn count(&self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let owners = self.owners(context);
        let (mut seen, mut kept) = (self.retired, 0);
        for recording in &self.recordings {
            let cgroups = owners.get(recording.id()).into_iter().flatten();
            let recorded = cgroups.map(|&cgroup| self.loops.recorded(cgroup)).sum::<anyhow::Result<u64>>()?;
            seen += recorded;
            kept += CALLS_PER_LOOP.min(recorded + recording.saved.len() as u64);
        }
        if let Some(shown) = self.shown {
            (seen, kept) = (seen.saturating_sub(shown.rejected), shown.calls);
        }
        context.output.summarise(kept, seen.saturating_sub(kept));
        Ok(())
    }

    fn publish_list(&mut self, output: &mut Output) {
        if self.shown.is_some() || !output.is_status() || !std::mem::take(&mut self.list_changed) {
            return;
        }
        let items = self.recordings.iter().map(|recording| {
            let container = recording.source.container();
            Event::json(|event| {
                event.put(LISTED_NODE, &container.pod.node).put(LISTED_NAMESPACE, &container.pod.namespace);
                event.put(LISTED_POD, &container.pod.name).put(LISTED_CONTAINER, &container.name);
                event.put(LISTED_ID, &container.id).put_some(LISTED_ENDED, !recording.running);
            })
        });
        let (list, shown) = fit_array(items, output.budget());
        output.answer(list.into());
        warn_of_cut(self.recordings.len() - shown, "recorded containers", output);
    }

    /// The indices of the recordings that an operation is for.
    fn chosen(&self, operation: Operation, params: &Params) -> anyhow::Result<Vec<usize>> {
        // A pod's status puts the runtime's name in front of a container id, and users copy it from there.
        let id = params.text(CONTAINER_ID).map(|id| id.split_once("://").map_or(id, |(_, bare)| bare));
        let (pod, is_helper) = (params.text(POD_NAME), params.text(RECORDER_NAME).is_some());
        let is_chosen = |recording: &Recording| match (id, pod) {
            (None, None) => !is_helper && (operation == Operation::Collect || !recording.running),
            _ => {
                id.is_none_or(|id| id == recording.id())
                    && pod.is_none_or(|pod| pod == recording.source.container().pod.name)
            }
        };
        let chosen: Vec<usize> =
            (0..).zip(&self.recordings).filter(|(_, it)| is_chosen(it)).map(|(at, _)| at).collect();
        if let (true, Some(pod)) = (chosen.is_empty(), pod) {
            bail!("This trace has no such recording of a pod named {}", quoted(pod));
        }
        let mut valid: Vec<&str> = self.recordings.iter().rev().take(IDS_SHOWN).map(Recording::id).collect();
        valid.reverse();
        ensure!(
            !chosen.is_empty() || (id.is_none() && !is_helper),
            "{} is not a valid ID for this trace, valid IDs are: {}",
            quoted(id.unwrap_or_default()),
            valid.join(",")
        );
        Ok(chosen)
    }

    fn collect(&mut self, chosen: &[usize], context: &mut Context<'_>) -> anyhow::Result<()> {
        let is_helper = context.params.text(RECORDER_NAME).is_some();
        // A helper's answer goes to a stream, and one container's calls have a bound of their own.
        let budget = if is_helper && chosen.len() == 1 { usize::MAX } else { context.output.budget() };
        // An operation, or a helper, can ask for less than the run does, but never for more.
        let queries: [Query; 2] =
            [context.output.query().clone(), GADGET.query(context.params).map_err(anyhow::Error::msg)?];
        let sieve = RowSieve { queries: &queries, with_values: context.output.wants_values() };
        let (owners, mut answer) = (self.owners(context), Answer::new(budget, chosen.len(), sieve));
        for recording in chosen.iter().filter_map(|&at| self.recordings.get(at)) {
            answer.add(&recording.source, &self.calls(recording, &owners)?);
        }
        if !is_helper {
            self.shown = Some(Shown { calls: answer.len() as u64, rejected: answer.rejected as u64 });
            warn_of_cut(answer.left_out, "older calls", context.output);
        }
        context.output.answer(answer.into_document());
        // The answer may have taken the place of a list that was not reported yet.
        self.list_changed = true;
        Ok(())
    }

    fn delete(&mut self, chosen: &[usize], context: &mut Context<'_>) -> anyhow::Result<()> {
        for &at in chosen.iter().rev() {
            let recording: Recording = self.recordings.remove(at);
            self.deleted.extend(recording.running.then(|| recording.id().into()));
        }
        self.sweep(context)?;
        (self.list_changed, self.shown) = (true, None);
        // Anything written now would be taken for the helper Trace's result.
        if context.params.text(RECORDER_NAME).is_none() {
            self.publish_list(context.output);
        }
        Ok(())
    }
}

fn warn_if_full(loops: usize, output: &mut Output) {
    if loops >= LOOPS as usize {
        output.warn(FULL, format!("A Trace records at most {LOOPS} cgroups at one time; the calls of others are lost"));
    }
}

fn warn_of_cut(left_out: usize, what: &str, output: &mut Output) {
    match left_out {
        0 => output.clear_warning(CUT),
        _ => output.warn(CUT, format!("{left_out} {what} did not fit in the output")),
    }
}

impl Handler for Traceloop {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        context.probe.write_settings(signatures::rules(&context.params.list(FILTERS).collect::<Vec<_>>()))
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if Instant::now() >= self.next_sweep {
            self.next_sweep = Instant::now() + SWEEP_INTERVAL;
            self.sweep(context)?;
        }
        self.publish_list(context.output);
        Ok(())
    }

    fn container_joined(&mut self, source: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        if self.deleted.contains(&source.container().id) {
            return Ok(());
        }
        let earlier = self.recordings.iter().position(|recording| recording.id() == source.container().id);
        let saved = earlier.map(|at| self.recordings.remove(at).saved).unwrap_or_default();
        self.recordings.push(Recording { source: source.clone(), saved, running: true });
        self.list_changed = true;
        Ok(())
    }

    fn container_left(&mut self, source: &Source, _: Departure, context: &mut Context<'_>) -> anyhow::Result<()> {
        let (owners, id) = (self.owners(context), source.container().id.as_str());
        self.deleted.remove(id);
        if let Some(at) = self.recordings.iter().position(|recording| recording.id() == id) {
            let recording = self.recordings.remove(at);
            let saved = self.calls(&recording, &owners)?;
            self.recordings.push(Recording { source: source.clone(), saved, running: false });
        }
        for &cgroup in owners.get(id).into_iter().flatten() {
            self.retired += self.loops.retire(cgroup)?;
        }
        let mut ended = self.recordings.iter().enumerate().rev().filter(|(_, recording)| !recording.running);
        if let Some((oldest, _)) = ended.nth(ENDED_CONTAINERS) {
            self.recordings.remove(oldest);
        }
        self.list_changed = true;
        self.count(context)
    }

    fn operate(&mut self, operation: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        let chosen = self.chosen(operation, context.params)?;
        match operation {
            Operation::Delete => self.delete(&chosen, context)?,
            _ => self.collect(&chosen, context)?,
        }
        self.count(context)
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        // The loops may have run out since the last sweep.
        warn_if_full(self.loops.cgroups().len(), context.output);
        self.publish_list(context.output);
        self.count(context)
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&(self.retired, self.shown, &self.loops.retired, &self.deleted))?;
        saver.put_by_source(self.recordings.iter().map(|Recording { source, saved, running }| {
            (source, (saved.iter().copied().map(Raw).collect::<Vec<_>>(), running))
        }))
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.retired, self.shown, self.loops.retired, self.deleted) = restorer.take()?;
        for (source, (saved, running)) in restorer.take_by_source::<(Vec<Raw<Call>>, bool)>()? {
            self.recordings.push(Recording { source, saved: saved.into_iter().map(|call| call.0).collect(), running });
        }
        Ok(())
    }

    fn unreleased(&self) -> usize {
        self.loops.retired.len()
    }

    fn release(&mut self) -> anyhow::Result<()> {
        self.loops.release()
    }
}
