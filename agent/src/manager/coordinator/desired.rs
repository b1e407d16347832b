//! What a cluster-wide Trace asks of its nodes at this moment, read from the Trace alone.

use jiff::Timestamp;
use kube::ResourceExt;
use tracelet_core::api::{Accepted, Parameters, RunRecord, State, Trace, TraceSpec, TraceStatus};
use tracelet_core::config::Config;
use tracelet_core::declaration::Outline;
use tracelet_core::gadgets::{Catalogue, OutputMode, Shape};
use tracelet_core::lifecycle::{self, Command};
use tracelet_core::messages::NOT_STARTED;
use tracelet_core::parameters::Params;
use tracelet_core::spec::ValidSpec;

/// The newest run, whether it is about to begin, goes on or is over.
pub struct Run {
    pub record: RunRecord,
    pub spec: ValidSpec,
    pub params: Params,
    /// False once the spec needs a new run, or the GadgetConfig forbids this one.
    pub may_go_on: bool,
}

pub struct DesiredState {
    /// Without its output.
    pub status: TraceStatus,
    /// What is wrong with the spec as it stands.
    pub error: Option<String>,
    pub run: Option<Run>,
    /// The operation that awaits its result, and what it means or why it is refused.
    pub pending: Option<(Accepted, Result<Command, String>)>,
}

/// The operation to accept now: the user's, or the one that `runMode: Auto` stands for.
pub fn operation_to_accept(trace: &Trace, wanted: &Result<ValidSpec, String>) -> Option<Accepted> {
    let status = trace.status.clone().unwrap_or_default();
    if trace.has_operation_waiting() {
        return lifecycle::operation_to_accept(trace, wanted.is_ok(), status.is_started());
    }
    let wanted = wanted.as_ref().ok().filter(|spec| spec.auto && spec.params(&Default::default()).is_ok())?;
    // The children of a run that failed try again by themselves, so the same spec gets no second run.
    let was_tried: bool = status.run.as_ref().is_some_and(|run| run.spec == wanted.recorded(&trace.spec));
    (lifecycle::auto_may_begin(&status, &trace.spec) && !was_tried).then(|| Accepted {
        count: status.acknowledged().saturating_add(1),
        name: wanted.first_operation().to_string(),
        uid: trace.uid().unwrap_or_default(),
        ..Accepted::default()
    })
}

impl DesiredState {
    pub fn of(trace: &Trace, wanted: Result<ValidSpec, String>, config: &Config, catalogue: &Catalogue) -> Self {
        let status = trace.status.clone().unwrap_or_default();
        let open = status.is_started();
        let earlier = status.run.as_ref().and_then(|record| Run::recorded(record, trace, config, catalogue));
        let edited = Run::begun(trace, &wanted, lifecycle::surviving_overrides(&status, &trace.spec));
        let error = edited.as_ref().err().cloned();
        let run = match (earlier, edited) {
            (Some(earlier), Ok(edited))
                if open && earlier.spec.can_become(&edited.spec) && earlier.shape() == edited.shape() =>
            {
                Some(edited)
            }
            (Some(earlier), Ok(_)) if open => Some(Run { may_go_on: false, ..earlier }),
            (earlier, _) => earlier,
        };
        let mut desired = Self { status, error, run, pending: None };
        if let Some(accepted) = trace.pending_operation() {
            let command = desired.take(&accepted, trace, &wanted);
            desired.pending = Some((accepted, command));
        }
        desired
    }

    fn take(
        &mut self,
        accepted: &Accepted,
        trace: &Trace,
        wanted: &Result<ValidSpec, String>,
    ) -> Result<Command, String> {
        let running = self.run.as_ref().filter(|_| self.is_open());
        let spec = running.map_or(wanted.as_ref(), |run| Ok(&run.spec))?;
        let command = Command::of(accepted, spec, running.is_some())?;
        let refusal: Result<(), String> = accepted.refusal.clone().map_or(Ok(()), Err);
        match (command, running) {
            (Command::Stop, _) => {}
            (Command::OnRun(_), Some(run)) => {
                drop(refusal.and_then(|()| spec.params_of_operation(&run.record.parameters, &accepted.parameters))?)
            }
            (Command::Begin, _) => {
                refusal?;
                self.run = Some(Run::begun(trace, wanted, accepted.parameters.clone())?);
                self.error = None;
            }
            _ => {
                let is_helper: bool = spec.gadget.helper_parameter.is_some();
                return refusal.and(Err(if is_helper { "A helper Trace needs spec.node" } else { NOT_STARTED }.into()));
            }
        }
        Ok(command)
    }

    pub fn command(&self) -> Option<Command> {
        self.pending.as_ref().and_then(|(_, command)| command.clone().ok())
    }

    pub fn begins(&self) -> bool {
        self.command() == Some(Command::Begin)
    }

    pub fn is_open(&self) -> bool {
        self.status.is_started()
    }

    /// The number of the newest operation.
    pub fn count(&self) -> u64 {
        self.pending.as_ref().map_or(self.status.acknowledged(), |(accepted, _)| accepted.count)
    }

    pub fn must_stop(&self) -> bool {
        let ended = self.status.suspended || self.run.as_ref().is_some_and(|run| !run.may_go_on);
        self.command() == Some(Command::Stop) || (ended && !self.begins())
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        lifecycle::deadline(&self.status, self.run.as_ref()?.spec.duration)
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    /// Whether a node that is not part of the run should join it.
    pub fn accepts_nodes(&self, now: Timestamp) -> bool {
        let auto = self.run.as_ref().is_some_and(|run| run.spec.auto) && self.status.state != Some(State::Completed);
        self.begins() || ((self.is_open() || auto) && !self.must_stop() && !self.is_overdue(now))
    }

    /// Whether the run is over on every node, so that the children's statuses will not change again.
    pub fn is_settled(&self, now: Timestamp) -> bool {
        let complete = self.status.nodes.as_ref().is_none_or(|nodes| nodes.ready == nodes.total);
        complete && !self.is_open() && self.pending.is_none() && !self.accepts_nodes(now)
    }

    /// The error of a pending operation, where the leader itself knows one.
    pub fn refusal(&self) -> Option<String> {
        match &self.pending.as_ref()?.1 {
            Err(error) => Some(error.clone()),
            Ok(Command::Stop) if !self.is_open() => Some(NOT_STARTED.into()),
            _ => None,
        }
    }
}

impl Run {
    fn begun(trace: &Trace, wanted: &Result<ValidSpec, String>, parameters: Parameters) -> Result<Self, String> {
        let spec = wanted.clone()?;
        let params = spec.params(&parameters)?;
        let record = RunRecord { spec: spec.recorded(&trace.spec), parameters, ..RunRecord::default() };
        Ok(Self { record, spec, params, may_go_on: true })
    }

    /// A run that has since been forbidden, or has lost its CustomGadget, is still read, so that its results are merged.
    fn recorded(record: &RunRecord, trace: &Trace, config: &Config, catalogue: &Catalogue) -> Option<Self> {
        let allowed = ValidSpec::of_run(&record.spec, trace, config, catalogue);
        let may_go_on = allowed.is_ok();
        let spec = allowed.or_else(|_| ValidSpec::of_past_run(&record.spec, trace)).ok()?;
        Some(Self { params: spec.params(&record.parameters).ok()?, record: record.clone(), spec, may_go_on })
    }

    pub fn shape(&self) -> Shape {
        self.spec.gadget.shape_with(&self.params)
    }

    /// The spec that every child gets, apart from its node.
    pub fn child_spec(&self, parent: &Trace) -> TraceSpec {
        let mut spec = self.record.spec.clone();
        Outline::take_from(&mut spec);
        spec.node_selector.clear();
        spec.ttl_seconds_after_finished = None;
        if self.spec.output_mode == OutputMode::File && self.spec.output.is_none() {
            spec.output = parent.name_any();
        }
        spec
    }
}
