//! The tracer manager. The runs of one gadget share its programs, but each has its own rings and thread, so a flood in one
//! starves no other and never blocks the reconciler. A [`Run`] is the handle to that thread.

mod context;
mod feed;
mod feed_worker;
mod footprint;
mod handler;
mod implementation;
mod node;
mod pace;
mod pending;
mod poller;
mod prefilter;
mod reader;
mod selection;
mod worker;

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::task::Wake as _;

use tokio::sync::{oneshot, watch};
use tracelet_core::containers::Selector;
use tracelet_core::gadgets::{Operation, Scope};
use tracelet_core::parameters::Params;

use crate::containers::{Census, Details};
use crate::kernel::{Kernel, Pins};
use crate::output::{Destination, Earlier, Exports, Report};
pub use context::LINEAGE;
pub use feed::{Change, Feed, FeedHealth, ObjectSource};
use feed_worker::FeedWorker;
pub use footprint::{footprint, query_footprint};
pub use handler::{Context, Departure, Handler, Setup, plain_events};
pub use implementation::{Implementation, NewHandler};
pub use node::{NodeContext, Peer, PeerKind, PeerLookup};
use poller::Wakeup;
pub use prefilter::{Placed, Testable};
pub use selection::{Attribution, Selection};
use worker::{Command, Worker};

/// The queue has some room, because commands whose callers gave up may still be in it.
const QUEUED_COMMANDS: usize = 16;

/// Why a request to a run failed. The text is for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    /// The run did not start, or has failed and is over.
    #[error("{0}")]
    Ended(String),
    /// The request was not carried out, and the run goes on.
    #[error("{0}")]
    Refused(String),
}

/// What can change while a run goes on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Which containers are traced.
    pub selector: Selector,
    /// The gadget's parameters.
    pub params: Params,
    /// The cap on `status.output`.
    pub output_bytes: usize,
}

/// Everything that is needed to start a run.
pub struct RunSpec {
    /// The gadget.
    pub implementation: &'static Implementation,
    /// The settings that it starts with.
    pub settings: Settings,
    /// Where its results go.
    pub destination: Destination,
    /// A power of two.
    pub ring_bytes: u32,
    /// The namespace that confines a Trace outside the admin namespaces.
    pub tenant: Option<String>,
    /// Set when the run goes on after an agent restart.
    pub earlier: Option<Earlier>,
    /// The name under which the run outlives the agent in the kernel's [`Pins`], until they are told to forget it.
    pub kept_as: Option<String>,
    /// Serves the parameter `export`.
    pub exports: Option<Arc<dyn Exports>>,
}

/// How a run fares with restarts of the agent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Continuity {
    /// Whether it went on after a restart during which it did not record everything.
    pub has_gap: bool,
    /// Why the next restart will leave a gap, if it will.
    pub cannot_last: Option<String>,
}

/// A run as its agent leaves it.
pub struct Suspended {
    /// Its results so far.
    pub report: Report,
    /// Whether its probe goes on recording for the next agent.
    pub is_recording: bool,
}

/// The processes from which runs can select.
#[derive(Clone)]
pub enum Population {
    /// A node's containers, without their runtime's set-up.
    Containers(watch::Receiver<Arc<Census>>),
    /// The census's cgroups, with everything in them.
    Cgroups(watch::Receiver<Arc<Census>>),
    /// Every process but this one.
    Host,
}

/// Starts runs on one node.
#[derive(Clone)]
pub struct Tracer {
    kernel: Arc<Kernel>,
    population: Population,
    node: NodeContext,
    details: Details,
}

impl Tracer {
    /// A tracer of the containers in `census`.
    pub fn new(kernel: Arc<Kernel>, census: watch::Receiver<Arc<Census>>, node: NodeContext) -> Self {
        Self::of(kernel, Population::Containers(census), node)
    }

    /// A tracer of any population, such as a whole machine.
    pub fn of(kernel: Arc<Kernel>, population: Population, node: NodeContext) -> Self {
        Self { kernel, population, node, details: Details::default() }
    }

    /// Without them, `host` selects nothing, and `origin` tells no probe or hook from an exec.
    pub fn with_details(self, details: Details) -> Self {
        Self { details, ..self }
    }

    /// Where its runs outlive the agent, if they can.
    pub fn pins(&self) -> Option<&Pins> {
        self.kernel.pins().ok()
    }

    /// Returns once the probes are attached and recording.
    pub async fn start(&self, spec: RunSpec) -> Result<Run, RunError> {
        let gadget = spec.implementation.gadget;
        let failure = |cause: String| RunError::Ended(format!("{}: {cause}", gadget.start_failure));
        let wake: Arc<Wakeup> = Wakeup::new().map_err(|error| failure(error.to_string()))?;
        let (unreported_sender, unreported) = watch::channel(true);
        let (commands, queue) = sync_channel(QUEUED_COMMANDS);
        let (started_sender, started) = oneshot::channel();
        let (ended_sender, ended) = watch::channel(None);
        let (tracer, worker_wake) = (self.clone(), Arc::clone(&wake));
        let work = move || {
            if gadget.scope == Scope::Cluster {
                let cannot_last: Option<String> = Some("this gadget watches only while the agent runs".into());
                let continuity = Continuity { has_gap: spec.earlier.is_some(), cannot_last };
                return match FeedWorker::start(&tracer.node, spec) {
                    Ok(worker) => {
                        let _ = started_sender.send(Ok(continuity));
                        worker.serve(&queue);
                    }
                    Err(error) => drop(started_sender.send(Err(format!("{error:#}")))),
                };
            }
            match Worker::start(&tracer, spec, worker_wake, unreported_sender) {
                Ok((worker, continuity)) => {
                    // If the caller has gone, so has the sender of commands, which ends the worker.
                    let _ = started_sender.send(Ok(continuity));
                    worker.serve(&queue, &ended_sender);
                }
                Err(error) => drop(started_sender.send(Err(format!("{error:#}")))),
            }
            crate::kernel::release_free_memory();
        };
        std::thread::Builder::new().name(gadget.name.into()).spawn(work).map_err(|error| failure(error.to_string()))?;
        let continuity: Continuity =
            started.await.unwrap_or_else(|_| Err("its thread ended".into())).map_err(failure)?;
        Ok(Run { commands, wake, ended, unreported, continuity })
    }

    /// Takes a snapshot gadget's snapshot.
    pub async fn collect(&self, spec: RunSpec) -> Result<Report, RunError> {
        let params = spec.settings.params.clone();
        let run = self.start(spec).await?;
        let report = run.operate(Operation::Collect, params).await;
        run.stop().await?;
        report
    }
}

/// A running gadget. Dropping it detaches everything.
pub struct Run {
    commands: SyncSender<Command>,
    wake: Arc<Wakeup>,
    unreported: watch::Receiver<bool>,
    /// Why it failed, if it has.
    ended: watch::Receiver<Option<String>>,
    continuity: Continuity,
}

impl Run {
    /// Takes effect with no gap and no duplicate.
    pub async fn update(&self, settings: Settings) -> Result<(), RunError> {
        self.call(|reply| Command::Update(settings, reply)).await
    }

    /// The results so far.
    pub async fn report(&self) -> Result<Report, RunError> {
        self.call(Command::Report).await
    }

    /// Holds `true` while a [report](Self::report) could differ from the last one, and closes when the run ends.
    ///
    /// It does not follow the kernel's count of skipped probes, so even a quiet run needs a report now and then.
    pub fn unreported(&self) -> watch::Receiver<bool> {
        self.unreported.clone()
    }

    /// Carries out `generate`, `collect` or `delete`, and returns the results after it.
    pub async fn operate(&self, operation: Operation, params: Params) -> Result<Report, RunError> {
        self.call(|reply| Command::Operate(operation, params, reply)).await
    }

    /// Detaches, reads what is left, and gives the final output.
    pub async fn stop(self) -> Result<Report, RunError> {
        self.call(Command::Stop).await
    }

    /// Like [`Self::stop`], but while the [`Pins`] are being handed over, a probe that is kept there goes on recording.
    pub async fn suspend(self) -> Result<Suspended, RunError> {
        self.call(Command::Suspend).await
    }

    /// How it fares with restarts.
    pub fn continuity(&self) -> &Continuity {
        &self.continuity
    }

    async fn call<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<Result<T, RunError>>) -> Command,
    ) -> Result<T, RunError> {
        let (reply, answer) = oneshot::channel();
        if let Err(std::sync::mpsc::TrySendError::Full(_)) = self.commands.try_send(command(reply)) {
            return Err(RunError::Refused("The tracer is not answering".into()));
        }
        self.wake.wake_by_ref();
        match answer.await {
            Ok(result) => result,
            Err(_) => Err(self.cause_of_end()),
        }
    }

    /// Waits until the run ends by itself, which only a failure makes it do.
    pub async fn failure(&self) -> RunError {
        let _ = self.ended.clone().wait_for(Option::is_some).await;
        self.cause_of_end()
    }

    fn cause_of_end(&self) -> RunError {
        RunError::Ended(self.ended.borrow().clone().unwrap_or_else(|| "The tracer has ended".into()))
    }
}
