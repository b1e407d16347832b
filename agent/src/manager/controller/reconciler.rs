//! Carries out the decisions for one Trace, one action at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use serde_json::Value;
use tracelet_core::api::{Trace, status_patch};
use tracelet_core::apiserver::Failure;
use tracelet_core::config::Config;
use tracelet_core::gadgets::{Catalogue, OutputMode};
use tracelet_engine::output::Report;
use tracelet_engine::tracer::RunError;

use super::assess::{Assessment, Obstacle, assess};
use super::decide::{Action, decide, decide_while_queued};
use super::effects::{Effects, Now, Part};
use super::local::LocalState;
use super::plan::Plan;
use super::status::Ending;

/// Each status write is a new revision in etcd, so refreshes slow as the output grows.
const SHORTEST_REFRESH: Duration = Duration::from_secs(2);
const TRACE_BYTES_PER_SECOND: usize = 16 << 10;
const NODE_BYTES_PER_SECOND: usize = 256 << 10;
/// After this many failures in a row, an object that a run asked for no longer holds up the status.
const CREATE_ATTEMPTS: u32 = 12;
const CONFLICTS_WITHOUT_PAUSE: u32 = 3;

pub struct Reconciler<E> {
    pub(super) effects: E,
    /// The newest version known, without its output.
    pub(super) trace: Trace,
    pub(super) config: Arc<Config>,
    catalogue: Arc<Catalogue>,
    pub(super) local: LocalState,
}

pub enum Step {
    Acted,
    /// Idle until the Trace, the GadgetConfig or the run changes, or this time comes.
    Idle(Option<Instant>),
}

impl<E: Effects> Reconciler<E> {
    pub fn new(effects: E, mut trace: Trace, config: Arc<Config>) -> Self {
        take_output(&mut trace);
        let local = LocalState::new(&trace, effects.now());
        Self { effects, trace, config, catalogue: Arc::default(), local }
    }

    pub fn configure(&mut self, config: Arc<Config>) {
        self.config = config;
        self.local.retries.starts.reset(self.effects.now());
    }

    /// Takes in the CustomGadgets.
    pub fn learn(&mut self, catalogue: Arc<Catalogue>) {
        let own = |catalogue: &Catalogue| catalogue.find(&self.trace.spec.gadget, None);
        if own(&catalogue) != own(&self.catalogue) {
            self.local.retries.starts.reset(self.effects.now());
        }
        self.catalogue = catalogue;
    }

    pub fn has_run_to_resume(&self) -> bool {
        self.local.is_open() && self.local.running.is_none() && self.trace.metadata.deletion_timestamp.is_none()
    }

    /// Takes in a newer version of the Trace.
    pub async fn observe(&mut self, mut trace: Trace) {
        take_output(&mut trace);
        let stored = trace.status.clone().unwrap_or_default();
        let run_node = self.local.desired.status.run.as_ref().map(|run| &run.spec.node);
        let awaited = self.local.is_open() && run_node != Some(&trace.spec.node);
        // Another agent has served the Trace meanwhile, so what it stored is the truth.
        if awaited || stored.acknowledged() > self.local.desired.status.acknowledged() {
            self.discard().await;
            let handover_at = self.local.handover_at;
            self.local = LocalState::new(&trace, self.effects.now());
            self.local.handover_at = handover_at;
        }
        self.trace = trace;
    }

    /// Reads the Trace afresh, and returns its output.
    pub async fn read(&mut self) -> Result<Option<String>, Failure> {
        let mut trace = self.effects.get().await?;
        // The watch is about to take the Trace away.
        if trace.uid() != self.trace.uid() || trace.spec.node != self.trace.spec.node {
            return Err(Failure::NotFound);
        }
        let output = take_output(&mut trace);
        self.observe(trace).await;
        Ok(output)
    }

    pub async fn step(&mut self) -> Step {
        if self.catalogue.is_pending(&self.trace.spec.gadget) {
            return Step::Idle(None);
        }
        if let Some(running) = &mut self.local.running {
            running.is_quiet = !self.effects.has_unreported();
        }
        self.local.is_kept = self.effects.is_kept();
        let assessment = self.assess();
        match self.next_action(&assessment) {
            Action::Wait(until) => return Step::Idle(until),
            Action::Discard => self.discard().await,
            Action::Forget => self.effects.forget().await,
            Action::End(ending) => self.end(ending).await,
            Action::ResolveKind(kind) => {
                let answer = self.effects.resolve_kind(&kind).await;
                self.local.retries.lookups.fail(self.effects.now());
                self.local.kind = Some((kind, answer));
            }
            Action::Resume(plan) => self.resume(*plan).await,
            Action::Update(plan) => self.update(*plan).await,
            Action::Operate(operation) => self.operate(operation, assessment).await,
            Action::Begin => self.begin_auto(assessment).await,
            Action::Claim { operation, finalizer } => {
                let patch = self.trace.metadata_patch(operation.as_ref(), finalizer);
                let outcome = self.write(Part::Metadata, patch).await;
                self.settle(outcome).await;
            }
            Action::CreateResource => self.create_resource().await,
            Action::WriteStatus => {
                let outcome = self.write_status().await;
                self.settle(outcome).await;
            }
            Action::AnnounceWait(status) => {
                let outcome = self.write(Part::Status, status_patch(&self.trace, &status)).await;
                self.settle(outcome).await;
            }
            Action::Refresh => self.refresh().await,
            Action::Expire => match self.effects.delete(&self.trace).await {
                // The watch brings the deletion; until then, this must not repeat at once.
                Ok(()) => self.local.retries.requests.fail(self.effects.now()),
                failure => self.settle(failure).await,
            },
        }
        Step::Acted
    }

    /// Holds a start back until its turn.
    fn next_action(&mut self, assessment: &Assessment) -> Action {
        let now: Now = self.effects.now();
        let action: Action = decide(&self.trace, assessment, &self.local, now);
        let needs_turn: bool = action.needs_turn(assessment);
        if !needs_turn {
            self.effects.leave_queue();
        }
        let must_wait: bool = needs_turn && !self.effects.take_turn();
        self.local.queued_at = must_wait.then(|| self.local.queued_at.unwrap_or(now.steady));
        self.local.queued_at.map_or(action, |queued_at| decide_while_queued(&self.trace, queued_at, &self.local, now))
    }

    pub(super) fn assess(&mut self) -> Assessment {
        let assessment = assess(&self.trace, &self.config, &self.catalogue, &self.local);
        if !matches!(assessment.run, Some(Err(Obstacle::Moved(_)))) {
            let (generation, now) = (self.trace.metadata.generation, self.effects.now());
            if self.local.desired.status.observed_generation != generation {
                // An edit may have mended what kept the Trace from starting.
                self.local.retries.starts.reset(now);
            }
            self.local.desired.describe(generation, assessment.error.as_deref(), &assessment.warnings, now);
        }
        let resumed = assessment.run.iter().flatten().map(|plan| &plan.spec);
        let mut specs = assessment.wanted.iter().map(|wanted| &wanted.spec).chain(resumed);
        if self.trace.metadata.deletion_timestamp.is_some() && self.local.running.is_none() {
            self.effects.close_stream();
        } else if specs.any(|spec| spec.output_mode == OutputMode::Stream) {
            self.effects.open_stream(&self.trace);
        }
        assessment
    }

    async fn discard(&mut self) {
        if self.local.running.take().is_some() {
            let _ = self.effects.stop().await;
        }
    }

    /// Stops the run and takes in its final report.
    pub(super) async fn detach(&mut self) {
        if let Some(running) = self.local.running.take() {
            match self.effects.stop().await {
                Ok(report) => self.local.absorb(report, &running.plan, None),
                Err(error) => self.local.desired.fail(error.to_string()),
            }
        }
    }

    pub(super) async fn end(&mut self, ending: Ending) {
        let unattended = self.local.running.is_none() && !matches!(ending, Ending::Moved(_));
        if unattended {
            self.local.desired.warnings.gap = Some(self.gap_warning("the end of the run"));
        }
        self.detach().await;
        self.local.end(ending, self.effects.now());
    }

    async fn update(&mut self, plan: Plan) {
        let Some(running) = &mut self.local.running else {
            return;
        };
        let retrace = !running.plan.traces_like(&plan);
        match if retrace { self.effects.update(&plan).await } else { Ok(()) } {
            Ok(()) => {
                self.local.desired.status.run = Some(plan.record.clone());
                running.plan = plan;
                self.refresh().await;
            }
            // There is nothing to fall back on when it is the last good spec that is refused.
            Err(RunError::Refused(error)) if running.plan.record.spec != plan.record.spec => {
                self.local.refused_edit = Some((plan, error));
            }
            Err(error) => self.abandon(error).await,
        }
    }

    pub(super) async fn refresh(&mut self) {
        match self.effects.report().await {
            Ok(report) => self.absorb(report, None),
            Err(error) => self.abandon(error).await,
        }
    }

    pub(super) fn absorb(&mut self, report: Report, operation: Option<u64>) {
        let Some(running) = &mut self.local.running else {
            return;
        };
        running.refresh_at = self.effects.now().steady + SHORTEST_REFRESH;
        let plan = running.plan.clone();
        self.local.absorb(report, &plan, operation);
    }

    /// Ends a run that has failed.
    pub(super) async fn abandon(&mut self, error: RunError) {
        self.discard().await;
        let now = self.effects.now();
        self.local.end(Ending::Failed(error.to_string()), now);
        self.local.retries.starts.fail(now);
    }

    pub(super) async fn create_resource(&mut self) {
        let Some(pending) = self.local.resources.pop_front() else {
            return;
        };
        match self.effects.create(&self.trace, &pending).await {
            Ok(()) => self.local.retries.requests.reset(self.effects.now()),
            Err(Failure::Conflict | Failure::Unavailable(_))
                if self.local.retries.requests.failures() < CREATE_ATTEMPTS =>
            {
                self.local.resources.push_front(pending);
                self.local.retries.requests.fail(self.effects.now());
            }
            Err(failure) => self.local.desired.fail(format!("Failed to update resource: {failure}")),
        }
    }

    pub(super) async fn write_status(&mut self) -> Result<(), Failure> {
        let patch = status_patch(&self.trace, &self.local.desired.status);
        let outcome = self.write(Part::Status, patch).await;
        if outcome == Err(Failure::TooLarge) {
            self.local.desired.status.output = Some(String::new());
            self.local.desired.fail(
                "The API server refused the output as too large; lower limits.statusOutputBytes in the GadgetConfig"
                    .into(),
            );
        }
        outcome?;
        self.local.desired.mark_written(&self.trace);
        if let Some(running) = &mut self.local.running {
            let share = NODE_BYTES_PER_SECOND / self.effects.runs_on_node().max(1);
            let seconds = running.output_bytes as f32 / share.clamp(1, TRACE_BYTES_PER_SECOND) as f32;
            running.refresh_at = self.effects.now().steady + Duration::from_secs_f32(seconds).max(SHORTEST_REFRESH);
        }
        self.publish_events();
        Ok(())
    }

    pub(super) fn publish_events(&mut self) {
        for event in std::mem::take(&mut self.local.desired.events) {
            self.effects.publish_event(&self.trace, event);
        }
    }

    async fn write(&mut self, part: Part, patch: Value) -> Result<(), Failure> {
        self.trace = self.effects.patch(part, patch).await?;
        take_output(&mut self.trace);
        // A patch that removes the last finalizer is answered with the object as it was.
        if self.trace.metadata.deletion_timestamp.is_some() && part == Part::Metadata {
            self.trace.finalizers_mut().clear();
        }
        Ok(())
    }

    /// Decides when the next request may go. After a conflict that is at once, on a fresh copy.
    pub(super) async fn settle(&mut self, outcome: Result<(), Failure>) {
        let Err(failure) = outcome else {
            self.local.retries.requests.reset(self.effects.now());
            return;
        };
        let caught_up = failure == Failure::Conflict && self.read().await.is_ok();
        let (retry, now) = (&mut self.local.retries.requests, self.effects.now());
        retry.fail(now);
        if caught_up && retry.failures() <= CONFLICTS_WITHOUT_PAUSE {
            retry.at = now.steady;
        }
    }
}

pub fn take_output(trace: &mut Trace) -> Option<String> {
    trace.status.as_mut()?.output.take()
}
