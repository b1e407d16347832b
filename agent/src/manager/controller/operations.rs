//! What each operation does, and how a run is begun and resumed.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tracelet_core::api::{Accepted, RUNNING};
use tracelet_core::gadgets::{Operation, OutputMode, Shape};
use tracelet_core::lifecycle::Command;
use tracelet_core::messages::{NOT_STARTED, quoted};
use tracelet_core::spec::ValidSpec;
use tracelet_engine::output::Earlier;
use tracelet_engine::tracer::{Continuity, RunError};

use super::assess::Assessment;
use super::effects::{Effects, StartError};
use super::events::KubeEvent;
use super::plan::Plan;
use super::reconciler::Reconciler;
use super::shutdown::AGENT_STOPPED;
use super::status::Ending;

/// How often an `Auto` Trace tries again to start on a full node.
const QUEUE_POLL: Duration = Duration::from_secs(2);

impl<E: Effects> Reconciler<E> {
    pub(super) async fn operate(&mut self, accepted: Accepted, assessment: Assessment) {
        self.local.desired.error = None;
        self.local.desired.warnings.passing.clear();
        if let Err(error) = self.execute(&accepted, assessment).await {
            self.local.desired.fail(error);
        }
        self.local.desired.status.last_operation = Some(accepted.acknowledgement(self.effects.now().wall));
    }

    pub(super) async fn begin_auto(&mut self, assessment: Assessment) {
        let outcome = async {
            let plan = assessment.wanted?.plan(Default::default(), &self.trace, &self.config)?;
            self.begin(plan, None).await
        };
        if let Err(error) = outcome.await {
            let now = self.effects.now();
            if self.local.retries.starts.at <= now.steady {
                self.local.retries.starts.fail(now);
            }
            self.local.desired.fail(error);
        }
    }

    async fn execute(&mut self, accepted: &Accepted, assessment: Assessment) -> Result<(), String> {
        if let Some(Ok(plan)) = assessment.run {
            return match self.take_command(accepted, &plan.spec, true)? {
                Command::Stop => {
                    self.end(Ending::Asked { completes: plan.spec.gadget.shape.completes() }).await;
                    Ok(())
                }
                Command::Begin | Command::OnRun(Operation::Start) => {
                    // A policy in the status would pass for one of the recording that was just asked for.
                    if plan.spec.gadget.shape == Shape::Policy {
                        self.local.desired.status.output = Some(String::new());
                    }
                    Ok(())
                }
                Command::OnRun(operation) | Command::WithoutRun(operation) => {
                    self.operate_on_run(accepted, operation, plan).await
                }
            };
        }
        let wanted = assessment.wanted?;
        let command: Command = self.take_command(accepted, &wanted.spec, false)?;
        if command == Command::Stop {
            check_helper_mode(&wanted.spec, Operation::Stop)?;
            return Err(NOT_STARTED.into());
        }
        if command == Command::Begin {
            // Like a Job that fails, a Trace that cannot begin is finished, and may expire.
            self.local.desired.status.finished_at = Some(Time(self.effects.now().wall));
        }
        accepted.refusal.clone().map_or(Ok(()), Err)?;
        let plan = wanted.plan(accepted.parameters.clone(), &self.trace, &self.config)?;
        match (command, helped_trace(&plan)?) {
            (Command::Begin, _) => self.begin(plan, Some(accepted.count)).await,
            (Command::WithoutRun(operation), Some(target)) => self.help(&plan, &target, operation).await,
            _ => Err(NOT_STARTED.into()),
        }
    }

    fn take_command(&mut self, accepted: &Accepted, spec: &ValidSpec, run_is_open: bool) -> Result<Command, String> {
        let command = Command::of(accepted, spec, run_is_open)?;
        self.local.desired.status.suspended = command.suspends(self.local.desired.status.suspended);
        Ok(command)
    }

    async fn operate_on_run(&mut self, accepted: &Accepted, operation: Operation, plan: Plan) -> Result<(), String> {
        accepted.refusal.clone().map_or(Ok(()), Err)?;
        let params = plan.spec.params_of_operation(&plan.record.parameters, &accepted.parameters)?;
        match self.effects.operate(operation, params).await {
            Ok(report) => {
                self.absorb(report, Some(accepted.count));
                // What the next report no longer says was about this operation, and must outlast it.
                let (output, mut said) =
                    (self.local.desired.status.output.clone(), self.local.desired.warnings.reported.clone());
                self.refresh().await;
                said.retain(|warning| !self.local.desired.warnings.reported.contains(warning));
                self.local.desired.warnings.passing.extend(said);
                if output.is_some() {
                    self.local.desired.status.output = output;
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
            self.local.begin(&plan, now);
            self.local.absorb(report, &plan, operation);
            self.local.end(Ending::Asked { completes: true }, now);
            return Ok(());
        }
        check_helper_mode(&plan.spec, Operation::Start)?;
        let continuity: Continuity = match self.effects.start(&plan, None).await {
            Ok(continuity) => continuity,
            Err(StartError::Failed(error)) => return Err(error),
            Err(StartError::NoRoom(error)) => {
                self.local.retries.starts.at = self.effects.now().steady + QUEUE_POLL;
                return Err(error);
            }
        };
        let now = self.effects.now();
        let note = format!("{} is recording on node {}", plan.spec.gadget.name, self.trace.spec.node);
        self.local.desired.notify(KubeEvent::normal("Started", &note));
        self.local.begin(&plan, now);
        self.local.attach(plan, "Started", &continuity, now);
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
        let earlier = Earlier { output, events: self.local.desired.status.events.unwrap_or_default() };
        let continuity: Continuity = match self.effects.start(&plan, Some(earlier)).await {
            Ok(continuity) => continuity,
            Err(StartError::Failed(error) | StartError::NoRoom(error)) => return self.end(Ending::Failed(error)).await,
        };
        let now = self.effects.now();
        if continuity.has_gap {
            plan.record.gaps = plan.record.gaps.saturating_add(1);
            let mut warning = self.gap_warning(&format!("{:.0}", now.wall));
            if plan.record.gaps > 1 {
                warning += &format!(" ({} gaps in all)", plan.record.gaps);
            }
            self.local.desired.notify(KubeEvent::warning("Resumed", &warning));
            self.local.desired.warnings.gap = Some(warning);
        } else {
            self.local
                .desired
                .notify(KubeEvent::normal("Resumed", "The agent restarted, and the run went on meanwhile"));
            let gaps = plan.record.gaps;
            self.local.desired.warnings.gap = (gaps > 0)
                .then(|| format!("An earlier restart of the agent left a gap in the recording ({gaps} in all)"));
        }
        self.local.attach(plan, "Resumed", &continuity, now);
        if let Some(running) = &mut self.local.running {
            running.output_bytes = output_bytes;
        }
        self.refresh().await;
    }

    pub(super) fn gap_warning(&self, until: &str) -> String {
        let running = self.local.desired.status.conditions.get(RUNNING);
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
        check_helper_mode(&plan.spec, operation)?;
        let report = self.effects.help(plan, target, operation).await.map_err(|error| error.to_string())?;
        let now = self.effects.now();
        self.local.begin(plan, now);
        self.local.desired.status.events = None;
        self.local.desired.warnings.reported = report.warnings;
        self.local.end(Ending::Asked { completes: true }, now);
        Ok(())
    }
}

/// The `<namespace>/<name>` that a helper Trace's parameters point at.
fn helped_trace(plan: &Plan) -> Result<Option<String>, String> {
    let parameters = plan.spec.parameters(&plan.record.parameters)?;
    Ok(plan.spec.gadget.helper_parameter.and_then(|key| parameters?.remove(key)))
}

/// In the two-Trace protocol, a helper's `collect` needs a stream and all else the status.
fn check_helper_mode(spec: &ValidSpec, operation: Operation) -> Result<(), String> {
    let needed = if operation == Operation::Collect { OutputMode::Stream } else { OutputMode::Status };
    if spec.gadget.helper_parameter.is_none() || spec.output_mode == needed {
        return Ok(());
    }
    Err(format!(
        "\"{operation}\" operation can only be used with \"{needed}\" trace while \"{}\" was given",
        spec.output_mode
    ))
}
