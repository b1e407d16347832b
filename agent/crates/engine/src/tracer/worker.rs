//! A run's thread. It alone touches the run's probe, selection and output, so the order of its steps is
//! all the synchronisation there is.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};
use tracelet_core::api::Counts;
use tracelet_core::containers::Container;
use tracelet_core::gadgets::{Operation, Scope};
use tracelet_core::messages::NO_MATCH;
use tracelet_core::parameters::Params;
use tracelet_records::selection::Mode;

use super::footprint::undecided_ring_bytes;
use super::pace::{Pace, TICK};
use super::poller::{Poller, Wakeup};
use super::reader::{Delivery, RingReader};
use super::selection::MAX_CONTAINERS;
use super::{
    Context, Departure, Handler, Implementation, Population, RunError, RunSpec, Selection, Settings, Setup, Tracer,
};
use crate::containers::Census;
use crate::kernel;
use crate::kernel::{Probe, clock};
use crate::output::{Output, Report, Source};

/// How long `stop` waits for containers to be identified whose events it holds.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// The topic of a warning.
const SHORTFALLS: &str = "shortfalls";

type Reply<T> = oneshot::Sender<Result<T, RunError>>;

pub enum Command {
    Update(Settings, Reply<()>),
    Report(Reply<Report>),
    Operate(Operation, Params, Reply<Report>),
    Stop(Reply<Report>),
}

pub struct Worker {
    implementation: &'static Implementation,
    settings: Settings,
    probe: Probe,
    handler: Box<dyn Handler>,
    reader: RingReader,
    output: Output,
    census: Option<watch::Receiver<Arc<Census>>>,
    selection: Selection,
    poller: Poller,
    pace: Pace,
    /// The records read and the account, as of the last tick.
    progress: (u64, Counts),
    /// Whether the selection has been made anew since the last tick.
    has_reselected: bool,
    /// Whether a report could differ from the last one.
    unreported: watch::Sender<bool>,
}

/// What a worker is assembled from, which is done twice if the kernel refuses to attach the first probe.
struct Plan<'a> {
    tracer: &'a Tracer,
    implementation: &'static Implementation,
    settings: Settings,
    mode: Mode,
    tenant: Option<String>,
    resumed: bool,
    census: Option<watch::Receiver<Arc<Census>>>,
    wake: Arc<Wakeup>,
    unreported: watch::Sender<bool>,
}

/// Borrows the fields that a handler's call needs, which a method could not do beside `handler`.
macro_rules! context {
    ($worker:ident, $params:expr) => {
        &mut Context {
            probe: &mut $worker.probe,
            output: &mut $worker.output,
            params: $params,
            selector: &$worker.settings.selector,
            selection: &$worker.selection,
        }
    };
    ($worker:ident) => {
        context!($worker, &$worker.settings.params)
    };
}

impl Worker {
    pub fn start(
        tracer: &Tracer,
        spec: RunSpec,
        wake: Arc<Wakeup>,
        unreported: watch::Sender<bool>,
    ) -> anyhow::Result<Self> {
        let RunSpec { implementation, settings, destination, ring_bytes, tenant, earlier } = spec;
        let mut output = Output::open(destination, settings.output_bytes)?;
        if let Some(earlier) = &earlier {
            output.resume(earlier, implementation.gadget.shape.is_lines());
        }
        let ring_bytes = if implementation.uses_ring { ring_bytes } else { 0 };
        let mut mode = Mode { ring_bytes, undecided_ring_bytes: undecided_ring_bytes(ring_bytes), ..Mode::default() };
        let census = match &tracer.population {
            Population::Containers(census) => {
                (mode.hide_runtime, mode.node_pid_level) = (1, kernel::own_pid_level());
                Some(census.clone())
            }
            Population::Cgroups(census) => Some(census.clone()),
            Population::Host => {
                (mode.all_but_pid, mode.undecided_ring_bytes) = (std::process::id(), 0);
                None
            }
        };
        let plan = Plan {
            tracer,
            implementation,
            settings,
            mode,
            tenant,
            resumed: earlier.is_some(),
            census,
            wake,
            unreported,
        };
        let mut worker =
            Self::assemble(&plan, tracer.kernel.load(implementation.object, implementation.hooks, mode)?, output)?;
        if let Err(refusal) = worker.probe.attach() {
            let (refused, output) = (worker.probe.build(), worker.into_output());
            let probe: Probe =
                tracer.kernel.load_instead_of(refused, refusal, implementation.object, implementation.hooks, mode)?;
            worker = Self::assemble(&plan, probe, output)?;
            worker.probe.attach()?;
        }
        if !worker.probe.shortfalls().is_empty() {
            worker.output.warn(SHORTFALLS, worker.probe.shortfalls().join("; "));
        }
        Ok(worker)
    }

    fn into_output(self) -> Output {
        self.output
    }

    /// Everything but attaching the hooks.
    fn assemble(plan: &Plan<'_>, mut probe: Probe, output: Output) -> anyhow::Result<Self> {
        let Plan {
            tracer,
            implementation,
            ref settings,
            mode,
            ref tenant,
            resumed,
            ref census,
            ref wake,
            ref unreported,
        } = *plan;
        let reader = RingReader::take_from(&mut probe, &mode)?;
        let setup = &mut Setup { probe: &mut probe, node: &tracer.node, tenant: tenant.as_deref(), resumed };
        let handler = (implementation.handler)(setup)?;

        let poller = Poller::new(&reader.rings(), wake)?;
        let host = Container { cgroup_folder: tracer.node.cgroup_root.clone(), ..Container::default() };
        let selection = if census.is_some() { Selection::default() } else { Selection::everything(host) };
        let mut worker = Self {
            implementation,
            settings: settings.clone(),
            probe,
            handler,
            reader,
            output,
            census: census.clone(),
            selection,
            poller,
            pace: Pace::Busy,
            progress: Default::default(),
            has_reselected: false,
            unreported: unreported.clone(),
        };
        worker.handler.configure(context!(worker))?;
        if let Some(host) = worker.selection.running().next() {
            worker.handler.container_joined(host, context!(worker))?;
        }
        worker.reselect()?;
        Ok(worker)
    }

    /// Runs until it is stopped, dropped or fails.
    pub fn serve(mut self, commands: &Receiver<Command>, ended: &watch::Sender<Option<String>>) {
        let stopped = self.serve_until_stop(commands).and_then(|reply| Ok((reply, self.finish()?)));
        // The probe is dropped before the answer is sent, so that a stopped Trace has nothing loaded.
        drop(self);
        match stopped {
            Ok((Some(reply), report)) => drop(reply.send(Ok(report))),
            Ok((None, _)) => {}
            Err(error) => drop(ended.send(Some(format!("{error:#}")))),
        }
    }

    fn serve_until_stop(&mut self, commands: &Receiver<Command>) -> anyhow::Result<Option<Reply<Report>>> {
        let mut next_tick = Instant::now();
        loop {
            let more = self.with_reader(RingReader::drain);
            if Instant::now() >= next_tick {
                self.tick()?;
                next_tick = Instant::now() + self.choose_pause()?;
            }
            // A caller that has gone is no reason to end the run.
            match commands.try_recv() {
                Ok(Command::Update(settings, reply)) => drop(reply.send(self.update(settings)?)),
                Ok(Command::Report(reply)) => {
                    self.set_unreported(self.pace == Pace::Busy);
                    drop(reply.send(Ok(self.report())));
                }
                Ok(Command::Operate(operation, params, reply)) => drop(reply.send(self.operate(operation, &params)?)),
                Ok(Command::Stop(reply)) => return Ok(Some(reply)),
                Err(TryRecvError::Disconnected) => return Ok(None),
                Err(TryRecvError::Empty) if more => {}
                Err(TryRecvError::Empty) => next_tick = self.wait_until(next_tick)?,
            }
        }
    }

    /// Returns when the next tick is due, which after a sleep is at once.
    fn wait_until(&self, next_tick: Instant) -> anyhow::Result<Instant> {
        let longest: Duration = next_tick.saturating_duration_since(Instant::now());
        if self.pace != Pace::Asleep {
            return self.poller.wait(longest).map(|()| next_tick);
        }
        // A record or an edit that was handled since the last tick will not wake the thread again.
        if self.has_reselected || self.reader.records_read() != self.progress.0 {
            return Ok(Instant::now());
        }
        match &self.census {
            Some(census) => self.poller.wait_watching(longest, census)?,
            None => self.poller.wait(longest)?,
        }
        // The records that are read next must not get their time from before a step of the clock.
        clock::synchronise();
        Ok(Instant::now())
    }

    fn choose_pause(&mut self) -> anyhow::Result<Duration> {
        let progress: (u64, Counts) = (self.reader.records_read(), self.output.arrivals());
        let has_progressed: bool = std::mem::replace(&mut self.progress, progress) != progress;
        let idle_for: Duration = self.handler.idle_for();
        self.pace = self.pace.after_tick(std::mem::take(&mut self.has_reselected) || has_progressed, idle_for);
        match self.pace {
            Pace::Busy => self.set_unreported(true),
            Pace::Settling => self.reader.request_wakeup()?,
            Pace::Asleep => {}
        }
        Ok(self.pace.pause(idle_for))
    }

    fn set_unreported(&self, value: bool) {
        self.unreported.send_if_modified(|unreported| std::mem::replace(unreported, value) != value);
    }

    fn with_reader<T>(&mut self, step: impl FnOnce(&mut RingReader, &mut Delivery<'_>) -> T) -> T {
        let Self { implementation, handler, output, selection, reader, .. } = self;
        step(reader, &mut Delivery { decode: implementation.decode, handler: handler.as_mut(), output, selection })
    }

    fn tick(&mut self) -> anyhow::Result<()> {
        clock::synchronise();
        // This is done before the selection changes, because a probe that is running just then may still write to a
        // ledger.
        self.with_reader(|reader, delivery| reader.count_losses(delivery, false))?;
        self.follow_census()?;
        self.handler.tick(context!(self))?;
        self.probe.flush_log();
        self.output.flush();
        Ok(())
    }

    fn follow_census(&mut self) -> anyhow::Result<()> {
        let changed = self.census.as_ref().is_some_and(|census| census.has_changed().unwrap_or(false));
        if changed { self.reselect() } else { Ok(()) }
    }

    fn reselect(&mut self) -> anyhow::Result<()> {
        let Some(census) = &mut self.census else { return Ok(()) };
        let census = Arc::clone(&census.borrow_and_update());
        self.has_reselected = true;
        let next = self.selection.next(census, &self.settings.selector, self.implementation.gadget.scope);

        // What a departing container did while it was selected is still shown.
        self.reader.narrow(&self.selection, &next)?;
        self.with_reader(RingReader::drain);
        for (source, _) in
            self.selection.containers().filter(|(source, ended)| !ended && next.has_ended(source).is_none())
        {
            self.handler.container_left(source, Departure::Deselected, context!(self))?;
        }

        self.reader.widen(&self.selection, &next)?;
        let previous = std::mem::replace(&mut self.selection, next);
        for (source, _) in self.selection.containers().filter(|(source, _)| previous.has_ended(source).is_none()) {
            // One that had ended before the run began has nothing to record.
            if self.selection.has_ended(source) == Some(false) || previous.watermark() > 0 {
                self.handler.container_joined(source, context!(self))?;
            }
        }
        self.with_reader(|reader, delivery| {
            reader.release(delivery, false);
            reader.drain(delivery)
        });
        let has_just_ended = |(source, ended): &(&Source, bool)| *ended && previous.has_ended(source) != Some(true);
        let mut ended =
            self.selection.containers().filter(has_just_ended).filter(|_| previous.watermark() > 0).peekable();
        if ended.peek().is_some() {
            // What is written of a container now must say whether it may be incomplete.
            self.output.note_skipped(self.probe.skipped_runs());
        }
        for (source, _) in ended {
            self.handler.container_left(source, Departure::Ended, context!(self))?;
        }
        Ok(())
    }

    fn update(&mut self, settings: Settings) -> anyhow::Result<Result<(), RunError>> {
        if settings.params != self.settings.params
            && let Err(error) = self.handler.configure(context!(self, &settings.params))
        {
            self.handler.configure(context!(self))?;
            return Ok(Err(RunError::Refused(format!("{error:#}"))));
        }
        self.output.set_budget(settings.output_bytes);
        self.settings = settings;
        self.reselect().map(Ok)
    }

    fn operate(&mut self, operation: Operation, params: &Params) -> anyhow::Result<Result<Report, RunError>> {
        self.with_reader(RingReader::drain);
        self.tick()?;
        self.count_skipped_runs();
        let done = self.handler.operate(operation, context!(self, params));
        Ok(done.map(|()| self.report()).map_err(|error| RunError::Refused(format!("{error:#}"))))
    }

    fn finish(&mut self) -> anyhow::Result<Report> {
        self.count_skipped_runs();
        self.probe.detach();
        let submitted: u64 = self.reader.submitted()?;
        let deadline = Instant::now() + LAST_WAIT;
        loop {
            while self.with_reader(RingReader::drain) && Instant::now() < deadline {}
            self.follow_census()?;
            let is_waiting = self.reader.is_holding() || self.handler.is_waiting(context!(self))?;
            if !is_waiting || Instant::now() >= deadline {
                break;
            }
            self.poller.wait(TICK)?;
        }
        self.with_reader(|reader, delivery| {
            reader.release(delivery, true);
            reader.count_losses(delivery, true)
        })?;
        self.output.lose(submitted.saturating_sub(self.reader.accounted_for()));
        self.handler.finish(context!(self))?;
        Ok(self.report())
    }

    fn count_skipped_runs(&mut self) {
        self.output.note_skipped(self.probe.skipped_runs());
    }

    fn report(&mut self) -> Report {
        self.count_skipped_runs();
        self.output.flush();
        let mut report = self.output.report();
        let containers = self.selection.running().count();
        report.containers = u32::try_from(containers).unwrap_or(u32::MAX);
        // A run that recorded pods which have since ended did match.
        if containers == 0 && report.events.seen == 0 && self.implementation.gadget.scope != Scope::Node {
            report.warnings.push(NO_MATCH.into());
        }
        if let left_out @ 1.. = self.selection.left_out() {
            let limit = format!("A Trace follows at most {MAX_CONTAINERS} containers and their nested cgroups");
            report.warnings.push(format!("{limit}; {left_out} matching cgroups are not traced"));
        }
        report
    }
}
