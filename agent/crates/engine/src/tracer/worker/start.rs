//! Begins a run, or takes one over from an earlier agent.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tokio::sync::watch;
use tracelet_core::containers::Container;
use tracelet_records::Header;
use tracelet_records::selection::Mode;

use super::Worker;
use super::checkpoint::{Checkpoints, Head};
use super::query::{lineage_for, query_of};
use crate::containers::Census;
use crate::kernel::{self, Pins, Probe, Recipe, Seat};
use crate::output::{Output, Restorer, Source};
use crate::tracer::footprint::undecided_ring_bytes;
use crate::tracer::pace::Pace;
use crate::tracer::poller::{Poller, Wakeup};
use crate::tracer::reader::{Delivery, Progress, RingReader};
use crate::tracer::selection::Criteria;
use crate::tracer::{Continuity, Handler, Implementation, Population, RunSpec, Selection, Settings, Setup, Tracer};

/// The topic of a warning.
const SHORTFALLS: &str = "shortfalls";

/// What a worker is assembled from, which is done again if its first probe proves of no use.
struct Plan<'a> {
    tracer: &'a Tracer,
    implementation: &'static Implementation,
    settings: Settings,
    tenant: Option<String>,
    census: Option<watch::Receiver<Arc<Census>>>,
    wake: Arc<Wakeup>,
    unreported: watch::Sender<bool>,
    /// Whose sources the restored events have, so that the run's first selection can go on with them.
    seed: Selection,
    /// The earlier agent's checkpoint, from the reader's part on.
    saved: Option<(Head, Vec<u8>)>,
}

/// The parts of a worker that depend on its probe.
struct Parts {
    probe: Probe,
    reader: RingReader,
    handler: Box<dyn Handler>,
    has_gap: bool,
    has_lost_state: bool,
}

impl Worker {
    pub fn start(
        tracer: &Tracer,
        spec: RunSpec,
        wake: Arc<Wakeup>,
        unreported: watch::Sender<bool>,
    ) -> anyhow::Result<(Self, Continuity)> {
        let RunSpec { implementation, settings, destination, ring_bytes, tenant, earlier, kept_as, exports } = spec;
        let (mode, census) = population(tracer, if implementation.uses_ring { ring_bytes } else { 0 });
        let pins = tracer.kernel.pins().map_err(String::from).and_then(|pins| {
            let run: &str = kept_as.as_deref().ok_or("the run has no name")?;
            Ok((pins, run, Checkpoints::open(&pins.folder_of(run).ok_or("the run's name is not fit for a folder")?)))
        });
        let left: Option<Probe> = pins.as_ref().ok().and_then(|(pins, run, _)| pins.claim(run));
        // It comes first, so that it knows the process of the run's first event.
        let left_lineage = pins.as_ref().ok().and_then(|(pins, run, _)| pins.claim(&Pins::second_of(run)));
        let lineage: Option<Probe> = lineage_for(&query_of(implementation, &settings.params)?, tracer, left_lineage)?;
        let seed = Selection::default();
        let mut plan = Plan { tracer, implementation, settings, tenant, census, wake, unreported, seed, saved: None };

        let (mut pins, mut output) =
            (pins, Output::open(destination, plan.settings.output_bytes)?.exporting_by(exports));
        if let Some(earlier) = &earlier
            && !pins.as_mut().is_ok_and(|(_, _, checkpoints)| plan.restore(checkpoints, &mut output))
        {
            output.resume(earlier, implementation.gadget.shape.is_lines());
        }
        let left: Option<Probe> = left.filter(|probe| {
            plan.saved.as_ref().is_some_and(|(head, _)| probe.seat().map(Seat::run) == Some(head.seat))
        });
        let planned: Option<u64> = implementation.plan.map(kernel::plan_hash);
        let (mut worker, has_gap): (Self, bool) = match left {
            Some(probe) if probe.is_readable() && probe.plan_hash() == planned => plan.adopt(probe, mode, output)?,
            outdated => plan.begin(mode, output, earlier.is_some(), outdated)?,
        };
        worker.lineage = lineage;
        worker.give_context()?;
        worker.handler.begin(context!(worker))?;
        match worker.probe.shortfalls().as_slice() {
            [] => worker.output.clear_warning(SHORTFALLS),
            shortfalls => worker.output.warn(SHORTFALLS, shortfalls.join("; ")),
        }
        let kept =
            pins.and_then(|(pins, run, store)| worker.keep(pins, run, store).map_err(|error| format!("{error:#}")));
        let measures_itself = || "this gadget measures only while the agent runs".into();
        let cannot_last: Option<String> = kept.err().or_else(|| (!implementation.outlives_agent).then(measures_itself));
        Ok((worker, Continuity { has_gap, cannot_last }))
    }
}

fn population(tracer: &Tracer, ring_bytes: u32) -> (Mode, Option<watch::Receiver<Arc<Census>>>) {
    let (undecided_ring_bytes, node_pid_level) = (undecided_ring_bytes(ring_bytes), kernel::own_pid_level());
    let mode = Mode { ring_bytes, undecided_ring_bytes, node_pid_level, ..Mode::default() };
    match &tracer.population {
        Population::Containers(census) => (Mode { hide_runtime: 1, ..mode }, Some(census.clone())),
        Population::Cgroups(census) => (mode, Some(census.clone())),
        Population::Host => (Mode { all_but_pid: std::process::id(), undecided_ring_bytes: 0, ..mode }, None),
    }
}

impl Plan<'_> {
    /// Restores the output from the run's checkpoint, and says whether there was one.
    fn restore(&mut self, checkpoints: &mut Checkpoints, output: &mut Output) -> bool {
        let Some((head, bytes)) = checkpoints.recover(self.implementation.gadget, output) else { return false };
        if let Some(census) = &self.census {
            let criteria = Criteria::new(&self.settings.selector, self.implementation.gadget.scope);
            self.seed = self.seed.next(Arc::clone(&census.borrow()), &criteria);
        }
        let mut restorer = Restorer { bytes: &bytes, current: &|id| self.seed.source_of(id) };
        let restored =
            output.restore(&mut restorer).inspect_err(|error| tracing::warn!("unusable checkpoint: {error:#}"));
        self.saved = restored.ok().map(|()| (head, restorer.bytes.to_vec()));
        self.saved.is_some()
    }

    /// Goes on with the earlier agent's probe, or else with a new one. It also says whether the run has a gap.
    fn adopt(&self, probe: Probe, mode: Mode, output: Output) -> anyhow::Result<(Worker, bool)> {
        let has_lapsed: bool =
            self.saved.as_ref().map(|(head, _)| head.last_lapse) != probe.seat().map(Seat::last_lapse);
        match self.parts(probe, true, has_lapsed) {
            Ok(parts) => {
                let has_gap: bool = parts.has_gap;
                let mut worker: Worker = self.assemble(parts, output)?;
                worker.probe.attach().map(|()| (worker, has_gap))
            }
            Err(error) => {
                tracing::warn!("cannot go on with the earlier probe: {error:#}");
                self.begin(mode, output, true, None)
            }
        }
    }

    /// Attaches a new probe, and only then lets go of an `outdated` one, whose records it cannot decode.
    fn begin(
        &self,
        mode: Mode,
        output: Output,
        has_gap: bool,
        outdated: Option<Probe>,
    ) -> anyhow::Result<(Worker, bool)> {
        let Implementation { object, plan, hooks, shares_programs, .. } = *self.implementation;
        let unwinds: bool = query_of(self.implementation, &self.settings.params)?.has_stack;
        // Seats make a load slower, with an unwinder too slow, and outside a cluster there is only one run.
        let is_shared: bool =
            shares_programs && !unwinds && matches!(self.tracer.population, Population::Containers(_));
        let start = self.tracer.kernel.begin_start(Recipe { object, plan, hooks, mode, is_shared, unwinds });
        let prepare = |probe: Probe, output: Output| -> anyhow::Result<Worker> {
            let mut worker: Worker = self.assemble(self.parts(probe, false, has_gap)?, output)?;
            worker.select_first().map(|()| worker)
        };
        let mut worker: Worker = prepare(start.probe()?, output)?;
        if let Err(refusal) = worker.probe.attach() {
            let (refused, output) = (worker.probe.build(), into_output(worker));
            worker = prepare(start.instead_of(refused, refusal)?, output)?;
            worker.probe.attach()?;
        }
        start.finish(&worker.probe);
        if let Some(outdated) = outdated {
            self.count_as_lost(outdated, &mut worker)?;
        }
        Ok((worker, has_gap))
    }

    fn parts(&self, mut probe: Probe, is_adopted: bool, has_gap: bool) -> anyhow::Result<Parts> {
        let current = |id: &str| self.seed.source_of(id);
        let mut restorer: Option<Restorer<'_>> =
            self.saved.as_ref().map(|(_, bytes)| Restorer { bytes, current: &current });
        let progress: Option<Progress> = restorer.as_mut().map(Restorer::take).transpose()?;
        let reader = RingReader::take_from(&mut probe, progress.filter(|_| is_adopted))?;
        let mut new_handler = |resumed: bool| {
            let (node, tenant) = (&self.tracer.node, self.tenant.as_deref());
            (self.implementation.handler)(&mut Setup { probe: &mut probe, node, tenant, resumed })
        };
        let mut handler: Box<dyn Handler> = new_handler(has_gap)?;
        let has_lost_state: bool = restorer.is_some_and(|mut restorer| handler.restore(&mut restorer).is_err());
        if has_lost_state {
            handler = new_handler(true)?;
        }
        Ok(Parts { probe, reader, handler, has_gap: has_gap || has_lost_state, has_lost_state })
    }

    /// Everything but selecting, and attaching the hooks.
    fn assemble(&self, parts: Parts, mut output: Output) -> anyhow::Result<Worker> {
        let Parts { probe, reader, handler, has_lost_state, .. } = parts;
        if has_lost_state {
            output.lose_summary();
        }
        let ended = self.saved.iter().flat_map(|(head, _)| &head.ended);
        let host = Container { cgroup_folder: self.tracer.node.cgroup_root.clone(), ..Container::default() };
        let mut worker = Worker {
            tracer: self.tracer.clone(),
            lineage: None,
            kept_as: None,
            implementation: self.implementation,
            settings: self.settings.clone(),
            last_lapse: probe.seat().map_or(0, Seat::last_lapse),
            poller: Poller::new(&reader.rings(), &self.wake)?,
            probe,
            handler,
            reader,
            output,
            census: self.census.clone(),
            selection: if self.census.is_some() { self.seed.clone() } else { Selection::everything(host) },
            members: ended.map(|id| (id.clone(), true)).collect::<FxHashMap<_, _>>(),
            checkpoints: None,
            pace: Pace::Busy,
            progress: Default::default(),
            has_reselected: false,
            unreported: self.unreported.clone(),
        };
        worker.ask(query_of(self.implementation, &self.settings.params)?)?;
        worker.handler.configure(context!(worker))?;
        if let Some(host) = worker.selection.running().next().filter(|_| self.census.is_none()) {
            worker.handler.container_joined(host, context!(worker))?;
        }
        Ok(worker)
    }

    /// Every record begins with the same header in all layouts, which is enough to tell whose it was.
    fn count_as_lost(&self, mut outdated: Probe, worker: &mut Worker) -> anyhow::Result<()> {
        struct Counting(u64);

        impl Handler for Counting {
            fn record(&mut self, _: &Source, _: &Header, _: &[u8], _: &mut Output) {
                self.0 += 1;
            }
        }

        outdated.detach();
        let saved = self.saved.as_ref().map(|(_, bytes)| Restorer { bytes, current: &|_| None }.take());
        let (mut reader, mut unread) = (RingReader::take_from(&mut outdated, saved.transpose()?)?, Counting(0));
        let (output, selection, ends) = (&mut worker.output, &worker.selection, reader.ends());
        let delivery = &mut Delivery { decode: None, handler: &mut unread, output, selection };
        while !reader.drain(ends, delivery) {
            reader.release();
        }
        reader.deliver_held(delivery, true);
        reader.count_losses(delivery, true)?;
        worker.output.lose(unread.0 + reader.unaccounted()?);
        Ok(())
    }
}

/// Drops the rest, and so the probe.
fn into_output(worker: Worker) -> Output {
    worker.output
}
