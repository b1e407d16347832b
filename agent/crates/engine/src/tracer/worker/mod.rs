//! A run's thread. It alone touches the run's probe, selection and output, so the order of its steps is
//! all the synchronisation there is.

/// Borrows the fields that a handler's call needs, which a method could not do beside `handler`.
macro_rules! context {
    ($worker:ident, $params:expr) => {
        &mut crate::tracer::Context {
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

mod checkpoint;
mod members;
mod query;
mod start;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use checkpoint::Checkpoints;
use rustc_hash::FxHashMap;
use tokio::sync::{oneshot, watch};
use tracelet_core::api::Counts;
use tracelet_core::gadgets::{Operation, Scope};
use tracelet_core::messages::NO_MATCH;
use tracelet_core::parameters::Params;

use super::pace::{Pace, TICK};
use super::poller::Poller;
use super::reader::{Delivery, RingReader};
use super::selection::MAX_CONTAINERS;
use super::{Handler, Implementation, RunError, Selection, Settings, Suspended, Tracer};
use crate::containers::{Census, host_cgroup};
use crate::kernel::{Probe, clock};
use crate::output::{Decode, Output, Report};

/// How long `stop` waits for containers to be identified whose events it holds.
const LAST_WAIT: Duration = Duration::from_secs(3);
/// How often a run looks whether a stream's readers have caught up.
const ROOM_POLL: Duration = Duration::from_millis(20);

type Reply<T> = oneshot::Sender<Result<T, RunError>>;

pub enum Command {
    Update(Settings, Reply<()>),
    Report(Reply<Report>),
    Operate(Operation, Params, Reply<Report>),
    Stop(Reply<Report>),
    Suspend(Reply<Suspended>),
}

pub struct Worker {
    tracer: Tracer,
    implementation: &'static Implementation,
    settings: Settings,
    probe: Probe,
    /// For `ancestry` and `stack`.
    lineage: Option<Probe>,
    /// The name under which its probes outlive the agent, if they do.
    kept_as: Option<String>,
    handler: Box<dyn Handler>,
    reader: RingReader,
    output: Output,
    census: Option<watch::Receiver<Arc<Census>>>,
    selection: Selection,
    /// By id: the containers that the handler has been told of, and whether also of their end.
    members: FxHashMap<String, bool>,
    /// `None` for a run that ends with its agent.
    checkpoints: Option<Checkpoints>,
    /// The probe's latest lapse of its lease that the run knows of.
    last_lapse: u64,
    poller: Poller,
    pace: Pace,
    /// The records read and the account, as of the last tick.
    progress: (u64, Counts),
    /// Whether the selection has been made anew since the last tick.
    has_reselected: bool,
    /// Whether a report could differ from the last one.
    unreported: watch::Sender<bool>,
}

impl Worker {
    /// Runs until it is stopped, suspended, dropped or fails.
    pub fn serve(mut self, commands: &Receiver<Command>, ended: &watch::Sender<Option<String>>) {
        let mut serve = || -> anyhow::Result<(Option<Command>, Suspended)> {
            self.catch_up()?;
            let last: Option<Command> = self.serve_until_end(commands)?;
            let is_recording: bool = !matches!(last, Some(Command::Stop(_))) && self.hand_over()?;
            let report: Report = if is_recording { self.report()? } else { self.finish()? };
            Ok((last, Suspended { report, is_recording }))
        };
        let outcome = serve();
        // The probe is dropped before the answer is sent, so that a stopped Trace has nothing loaded.
        drop(self);
        match outcome {
            Ok((Some(Command::Stop(reply)), end)) => drop(reply.send(Ok(end.report))),
            Ok((Some(Command::Suspend(reply)), end)) => drop(reply.send(Ok(end))),
            Ok(_) => {}
            Err(error) => drop(ended.send(Some(format!("{error:#}")))),
        }
    }

    /// Gives the command that ends the run, or `None` if its handle was dropped.
    fn serve_until_end(&mut self, commands: &Receiver<Command>) -> anyhow::Result<Option<Command>> {
        let mut next_tick = Instant::now();
        loop {
            self.drain()?;
            if Instant::now() >= next_tick {
                self.tick()?;
                next_tick = Instant::now() + self.choose_pause();
            }
            // A caller that has gone is no reason to end the run.
            match commands.try_recv() {
                Ok(Command::Update(settings, reply)) => drop(reply.send(self.update(settings)?)),
                Ok(Command::Report(reply)) => {
                    self.set_unreported(self.pace == Pace::Busy);
                    drop(reply.send(Ok(self.report()?)));
                }
                Ok(Command::Operate(operation, params, reply)) => drop(reply.send(self.operate(operation, &params)?)),
                Ok(last @ (Command::Stop(_) | Command::Suspend(_))) => return Ok(Some(last)),
                Err(TryRecvError::Disconnected) => return Ok(None),
                Err(TryRecvError::Empty) if self.reader.is_behind() => {}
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

    fn choose_pause(&mut self) -> Duration {
        let progress: (u64, Counts) = (self.reader.records_read(), self.output.arrivals());
        let has_progressed: bool = std::mem::replace(&mut self.progress, progress) != progress;
        // The record that woke the thread may lie behind one that another CPU is still writing.
        let has_work: bool = self.reader.has_unread() || self.output.has_waiting_lines();
        let is_busy: bool = std::mem::take(&mut self.has_reselected) || has_progressed || has_work;
        let idle_for: Duration =
            if self.output.query().grouping.is_some() { Duration::ZERO } else { self.handler.idle_for() };
        self.pace = self.pace.after_tick(is_busy, idle_for);
        match self.pace {
            Pace::Busy => self.set_unreported(true),
            Pace::Settling | Pace::Asleep => self.reader.request_wakeup(),
        }
        self.pace.pause(idle_for)
    }

    fn set_unreported(&self, value: bool) {
        self.unreported.send_if_modified(|unreported| std::mem::replace(unreported, value) != value);
    }

    fn with_reader<T>(&mut self, step: impl FnOnce(&mut RingReader, &mut Delivery<'_>) -> T) -> T {
        let Self { implementation, handler, output, selection, reader, .. } = self;
        let decode: Option<Decode> = implementation.decode.filter(|_| !implementation.handler_reads_all);
        step(reader, &mut Delivery { decode, handler: handler.as_mut(), output, selection })
    }

    /// Repeats a step of the reader until it is done, with a commit wherever it stops for one.
    fn deliver(&mut self, step: impl Fn(&mut RingReader, &mut Delivery<'_>) -> bool) -> anyhow::Result<()> {
        loop {
            while !self.output.has_room() {
                std::thread::sleep(ROOM_POLL);
            }
            let is_done: bool = self.with_reader(&step);
            if self.output.is_full() || self.reader.needs_release() {
                self.commit()?;
            }
            if is_done {
                return Ok(());
            }
        }
    }

    /// Delivers what the rings hold now and no more, so that a flood cannot keep the thread from its commands.
    fn drain(&mut self) -> anyhow::Result<()> {
        let ends = self.reader.ends();
        self.deliver(|reader, delivery| reader.drain(ends, delivery))
    }

    fn tick(&mut self) -> anyhow::Result<()> {
        clock::synchronise();
        self.renew_lease();
        // This is done before the selection changes, because a probe that is running just then may still write to a
        // ledger.
        self.with_reader(|reader, delivery| reader.count_losses(delivery, false))?;
        self.follow_census()?;
        self.handler.tick(context!(self))?;
        self.output.tick(&self.settings.params);
        self.probe.flush_log();
        self.commit_if_due()
    }

    fn update(&mut self, settings: Settings) -> anyhow::Result<Result<(), RunError>> {
        if settings.params != self.settings.params
            && let Err(error) = self.configure(&settings.params)
        {
            self.configure(&self.settings.params.clone())?;
            return Ok(Err(RunError::Refused(format!("{error:#}"))));
        }
        self.output.set_budget(settings.output_bytes);
        self.settings = settings;
        self.reselect().map(Ok)
    }

    fn configure(&mut self, params: &Params) -> anyhow::Result<()> {
        self.ask_anew(params)?;
        self.handler.configure(context!(self, params))
    }

    fn operate(&mut self, operation: Operation, params: &Params) -> anyhow::Result<Result<Report, RunError>> {
        self.drain()?;
        self.tick()?;
        self.count_skipped_runs();
        if self.output.query().grouping.is_some() {
            return Ok(Err(RunError::Refused(format!("\"{operation}\" does not work on a Trace with \"by\""))));
        }
        if let Err(error) = self.handler.operate(operation, context!(self, params)) {
            return Ok(Err(RunError::Refused(format!("{error:#}"))));
        }
        let report: Report = self.report()?;
        // Once an operation is acknowledged, the next agent will not repeat it.
        self.commit().map(|()| Ok(report))
    }

    fn finish(&mut self) -> anyhow::Result<Report> {
        self.count_skipped_runs();
        self.drain()?;
        self.handler.stop(context!(self))?;
        self.probe.detach();
        let deadline = Instant::now() + LAST_WAIT;
        loop {
            self.drain()?;
            self.follow_census()?;
            let is_waiting = self.reader.is_holding() || self.handler.is_waiting(context!(self))?;
            if !(is_waiting || self.reader.has_unread()) || Instant::now() >= deadline {
                break;
            }
            self.poller.wait(TICK)?;
        }
        self.deliver(|reader, delivery| reader.deliver_held(delivery, true))?;
        self.with_reader(|reader, delivery| reader.count_losses(delivery, true))?;
        self.output.lose(self.reader.unaccounted()?);
        self.handler.finish(context!(self))?;
        self.output.tick(&self.settings.params);
        self.output.finish();
        // The result must last until it is in the status.
        self.commit()?;
        self.report()
    }

    fn count_skipped_runs(&mut self) {
        self.output.note_skipped(self.probe.skipped_runs());
    }

    fn report(&mut self) -> anyhow::Result<Report> {
        self.count_skipped_runs();
        if self.checkpoints.is_none() || self.output.has_waiting_lines() {
            self.commit()?;
        }
        let mut report = self.output.report();
        let containers = self.selection.running().filter(|source| host_cgroup(source.container()).is_none());
        report.containers = u32::try_from(containers.count()).unwrap_or(u32::MAX);
        let is_empty: bool = self.selection.running().next().is_none();
        // A run that recorded pods which have since ended did match.
        if is_empty && report.events.seen == 0 && self.implementation.gadget.scope != Scope::Node {
            report.warnings.push(NO_MATCH.into());
        }
        if let left_out @ 1.. = self.selection.left_out() + self.reader.crowded_out() {
            let limit = format!("A Trace follows at most {MAX_CONTAINERS} containers and their nested cgroups");
            report.warnings.push(format!("{limit}; {left_out} matching cgroups are not traced"));
        }
        if let Some(checkpoints) = self.checkpoints.as_mut().filter(|_| !report.resources.is_empty()) {
            checkpoints.is_stale = true;
        }
        Ok(report)
    }
}
