//! What each operation does, and how a run is begun and resumed.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tracelet_core::api::{Accepted, RUNNING};
use tracelet_core::gadgets::{Operation, OutputMode, Shape};
use tracelet_core::messages::{NOT_STARTED, quoted};
use tracelet_core::spec::ValidSpec;
use tracelet_engine::output::Earlier;
use tracelet_engine::tracer::RunError;

use super::assess::{Assessment, Plan};
use super::effects::{Effects, StartError};
use super::memory::Ending;
use super::notices::Notice;
use super::parting::AGENT_STOPPED;
use super::reconciler::Reconciler;

/// How often an `Auto` Trace asks for a place on a full node.
const QUEUE_POLL: Duration = Duration::from_secs(2);

/// Loading probes is costly, so an `Auto` Trace that keeps failing waits up to about four minutes.
pub fn restart_delay(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.min(8))
}

impl<E: Effects> Reconciler<E> {
    pub(super) async fn operate(&mut self, accepted: Accepted, assessment: Assessment) {
        self.memory.error = None;
        self.memory.warnings.passing.clear();
        if let Err(error) = self.carry_out(&accepted, assessment).await {
            self.memory.fail(error);
        }
        self.memory.status.last_operation = Some(accepted.acknowledgement(self.effects.now().wall));
    }

    pub(super) async fn begin_unasked(&mut self, assessment: Assessment) {
        let outcome = async {
            let plan = assessment.wanted?.plan(Default::default(), &self.trace, &self.config)?;
            self.begin(plan, None).await
        };
        if let Err(error) = outcome.await {
            let now = self.effects.now();
            if self.memory.starts.at <= now.steady {
                self.memory.starts.fail(now, restart_delay);
            }
            self.memory.fail(error);
        }
    }

    async fn carry_out(&mut self, accepted: &Accepted, assessment: Assessment) -> Result<(), String> {
        if let Some(Ok(plan)) = assessment.run {
            return self.operate_on_run(accepted, plan).await;
        }
        let wanted = assessment.wanted?;
        let operation = wanted.spec.operation(&accepted.name)?;
        if operation == Operation::Stop {
            self.memory.status.suspended = true;
            check_recorder_mode(&wanted.spec, operation)?;
            return Err(NOT_STARTED.into());
        }
        let begins = operation == wanted.spec.first_operation();
        if begins {
            self.memory.status.suspended = false;
            // Like a Job that fails, a Trace that cannot begin is finished, and may expire.
            self.memory.status.finished_at = Some(Time(self.effects.now().wall));
        }
        accepted.refusal.clone().map_or(Ok(()), Err)?;
        let plan = wanted.plan(accepted.parameters.clone(), &self.trace, &self.config)?;
        match helped_trace(&plan)? {
            _ if begins => self.begin(plan, Some(accepted.count)).await,
            Some(target) => self.help(&plan, &target, operation).await,
            None => Err(NOT_STARTED.into()),
        }
    }

    async fn operate_on_run(&mut self, accepted: &Accepted, plan: Plan) -> Result<(), String> {
        let operation = match plan.spec.operation(&accepted.name)? {
            Operation::Start => {
                // A policy in the status would pass for one of the recording that was just asked for.
                if plan.spec.gadget.shape == Shape::Policy {
                    self.memory.status.output = Some(String::new());
                }
                return Ok(());
            }
            Operation::Stop => {
                self.memory.status.suspended = true;
                self.end(Ending::Asked { completes: plan.spec.gadget.shape.completes() }).await;
                return Ok(());
            }
            other => other,
        };
        accepted.refusal.clone().map_or(Ok(()), Err)?;
        let mut overrides = plan.record.parameters;
        overrides.extend(accepted.parameters.clone());
        match self.effects.operate(operation, plan.spec.params(&overrides)?).await {
            Ok(report) => {
                self.absorb(report, Some(accepted.count));
                // What the next report no longer says was about this operation, and must outlast it.
                let (output, mut said) = (self.memory.status.output.clone(), self.memory.warnings.reported.clone());
                self.refresh().await;
                said.retain(|warning| !self.memory.warnings.reported.contains(warning));
                self.memory.warnings.passing.extend(said);
                if output.is_some() {
                    self.memory.status.output = output;
                }
                Ok(())
            }
            Err(RunError::Refused(error)) => Err(error),
            Err(error) => {
                self.abandon(error).await;
                Ok(())
            }
        }
    }

    /// Starts a run, or takes a snapshot. `operation` is the number of the one that asked.
    async fn begin(&mut self, plan: Plan, operation: Option<u64>) -> Result<(), String> {
        if plan.spec.first_operation() == Operation::Collect {
            let report = self.effects.collect(&plan).await.map_err(|error| error.to_string())?;
            let now = self.effects.now();
            self.memory.begin(&plan, now);
            self.memory.absorb(report, &plan, operation);
            self.memory.end(Ending::Asked { completes: true }, now);
            return Ok(());
        }
        check_recorder_mode(&plan.spec, Operation::Start)?;
        match self.effects.start(&plan, None).await {
            Ok(()) => {}
            Err(StartError::Failed(error)) => return Err(error),
            Err(StartError::NoRoom(error)) => {
                self.memory.starts.at = self.effects.now().steady + QUEUE_POLL;
                return Err(error);
            }
        }
        let now = self.effects.now();
        let note = format!("{} is recording on node {}", plan.spec.gadget.name, self.trace.spec.node);
        self.memory.notify(Notice::normal("Started", &note));
        self.memory.begin(&plan, now);
        self.memory.attach(plan, "Started", now);
        self.refresh().await;
        Ok(())
    }

    pub(super) async fn resume(&mut self, mut plan: Plan) {
        let version = self.trace.metadata.resource_version.clone();
        let output = match self.read().await {
            Ok(output) if self.trace.metadata.resource_version == version => output,
            // The plan is out of date.
            Ok(_) => return,
            Err(failure) => return self.settle(Err(failure)).await,
        };
        let output_bytes = output.as_ref().map_or(0, String::len);
        let earlier = Earlier { output, events: self.memory.status.events.unwrap_or_default() };
        if let Err(StartError::Failed(error) | StartError::NoRoom(error)) =
            self.effects.start(&plan, Some(earlier)).await
        {
            return self.end(Ending::Failed(error)).await;
        }
        let now = self.effects.now();
        plan.record.gaps = plan.record.gaps.saturating_add(1);
        let mut warning = self.gap_warning(&format!("{:.0}", now.wall));
        if plan.record.gaps > 1 {
            warning += &format!(" ({} gaps in all)", plan.record.gaps);
        }
        self.memory.notify(Notice::warning("Resumed", &warning));
        self.memory.warnings.gap = Some(warning);
        self.memory.attach(plan, "Resumed", now);
        if let Some(running) = &mut self.memory.running {
            running.output_bytes = output_bytes;
        }
        self.refresh().await;
    }

    pub(super) fn gap_warning(&self, until: &str) -> String {
        let running = self.memory.status.conditions.get(RUNNING);
        let since = match running.filter(|condition| condition.reason == AGENT_STOPPED) {
            Some(condition) => format!("{:.0}", condition.last_transition_time.0),
            None => "its last status update".into(),
        };
        format!("The agent restarted, leaving a gap in the recording from {since} to {until}")
    }

    /// Reads or frees part of another Trace's recording.
    async fn help(&mut self, plan: &Plan, target: &str, operation: Operation) -> Result<(), String> {
        let no_such_trace = |cause: &str| Err(format!("no global trace with name {}: {cause}", quoted(target)));
        let namespace = target.split_once('/').map(|(namespace, _)| namespace);
        if plan.spec.tenant.as_deref().is_some_and(|own| Some(own) != namespace) {
            return no_such_trace("only an admin namespace can name a Trace outside itself");
        }
        if !self.effects.can_help(plan, target) {
            return no_such_trace("no such <namespace>/<name> is recording on this node");
        }
        check_recorder_mode(&plan.spec, operation)?;
        let report = self.effects.help(plan, target, operation).await.map_err(|error| error.to_string())?;
        let now = self.effects.now();
        self.memory.begin(plan, now);
        self.memory.status.events = None;
        self.memory.warnings.reported = report.warnings;
        self.memory.end(Ending::Asked { completes: true }, now);
        Ok(())
    }
}

/// The `<namespace>/<name>` that a helper Trace's parameters point at.
fn helped_trace(plan: &Plan) -> Result<Option<String>, String> {
    let parameters = plan.spec.parameters(&plan.record.parameters)?;
    Ok(plan.spec.gadget.helper_parameter.and_then(|key| parameters?.remove(key)))
}

/// In the two-Trace protocol, a helper's `collect` needs a stream and all else the status.
fn check_recorder_mode(spec: &ValidSpec, operation: Operation) -> Result<(), String> {
    let needed = if operation == Operation::Collect { OutputMode::Stream } else { OutputMode::Status };
    if spec.gadget.helper_parameter.is_none() || spec.output_mode == needed {
        return Ok(());
    }
    Err(format!(
        "\"{operation}\" operation can only be used with \"{needed}\" trace while \"{}\" was given",
        spec.output_mode
    ))
}
