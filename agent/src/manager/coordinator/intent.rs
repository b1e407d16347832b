//! What a cluster-wide Trace asks of its nodes at this moment, read from the Trace alone.

use jiff::Timestamp;
use kube::ResourceExt;
use tracelet_core::api::{Accepted, Parameters, RunRecord, State, Trace, TraceSpec, TraceStatus};
use tracelet_core::config::Config;
use tracelet_core::gadgets::{Operation, OutputMode};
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

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// A new run, or a snapshot.
    Begin,
    /// An operation on the run that goes on.
    Pass(Operation),
    Stop,
    Refuse(String),
}

pub struct Intent {
    /// Without its output.
    pub status: TraceStatus,
    /// What is wrong with the spec as it stands.
    pub error: Option<String>,
    pub run: Option<Run>,
    /// The operation that awaits its result.
    pub pending: Option<(Accepted, Order)>,
}

/// The operation to accept now: the user's, or the one that `runMode: Auto` stands for.
pub fn operation_to_accept(trace: &Trace, wanted: &Result<ValidSpec, String>) -> Option<Accepted> {
    let status = trace.status.clone().unwrap_or_default();
    let open = status.state == Some(State::Started);
    if trace.requested_operation().is_some() || trace.pending_operation().is_some() {
        // An invalid spec must not keep a run from being stopped.
        let is_stop = |operation: &Accepted| operation.name.parse() == Ok(Operation::Stop);
        return trace.next_operation().filter(|operation| wanted.is_ok() || (open && is_stop(operation)));
    }
    let wanted = wanted.as_ref().ok().filter(|spec| spec.auto && spec.params(&Default::default()).is_ok())?;
    let tried = status.run.as_ref().is_some_and(|run| match status.state {
        Some(State::Completed) => run.spec.gadget == trace.spec.gadget,
        _ => run.spec == trace.spec,
    });
    (!open && !status.suspended && !tried).then(|| Accepted {
        count: status.acknowledged().saturating_add(1),
        name: wanted.first_operation().to_string(),
        uid: trace.uid().unwrap_or_default(),
        ..Accepted::default()
    })
}

impl Intent {
    pub fn of(trace: &Trace, wanted: Result<ValidSpec, String>, config: &Config) -> Self {
        let status = trace.status.clone().unwrap_or_default();
        let open = status.state == Some(State::Started);
        let earlier = status.run.as_ref().and_then(|record| Run::recorded(record, trace, config));
        let parameters = status.run.as_ref().map(|record| record.parameters.clone()).unwrap_or_default();
        let edited = Run::begun(trace, &wanted, parameters);
        let error = edited.as_ref().err().cloned();
        let run = match (earlier, edited) {
            (Some(earlier), Ok(edited)) if open && earlier.spec.can_become(&edited.spec) => Some(edited),
            (Some(earlier), Ok(_)) if open => Some(Run { may_go_on: false, ..earlier }),
            (earlier, _) => earlier,
        };
        let mut intent = Self { status, error, run, pending: None };
        if let Some(accepted) = trace.pending_operation() {
            let order = intent.take(&accepted, trace, &wanted).unwrap_or_else(Order::Refuse);
            intent.pending = Some((accepted, order));
        }
        intent
    }

    fn take(
        &mut self,
        accepted: &Accepted,
        trace: &Trace,
        wanted: &Result<ValidSpec, String>,
    ) -> Result<Order, String> {
        let running = self.run.as_ref().filter(|_| self.is_open());
        let spec = running.map_or(wanted.as_ref(), |run| Ok(&run.spec))?;
        let operation = spec.operation(&accepted.name)?;
        if operation == Operation::Stop {
            return Ok(Order::Stop);
        }
        accepted.refusal.clone().map_or(Ok(()), Err)?;
        if running.is_some() {
            return spec.params(&accepted.parameters).map(|_| Order::Pass(operation));
        }
        if operation != spec.first_operation() {
            let is_helper = spec.gadget.helper_parameter.is_some();
            return Err(if is_helper { "A helper Trace needs spec.node" } else { NOT_STARTED }.into());
        }
        self.run = Some(Run::begun(trace, wanted, accepted.parameters.clone())?);
        self.error = None;
        Ok(Order::Begin)
    }

    pub fn order(&self) -> Option<&Order> {
        self.pending.as_ref().map(|(_, order)| order)
    }

    pub fn begins(&self) -> bool {
        self.order() == Some(&Order::Begin)
    }

    pub fn is_open(&self) -> bool {
        self.status.state == Some(State::Started)
    }

    /// The number of the newest operation.
    pub fn count(&self) -> u64 {
        self.pending.as_ref().map_or(self.status.acknowledged(), |(accepted, _)| accepted.count)
    }

    pub fn must_stop(&self) -> bool {
        let ended = self.status.suspended || self.run.as_ref().is_some_and(|run| !run.may_go_on);
        self.order() == Some(&Order::Stop) || (ended && !self.begins())
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        let started = self.status.started_at.as_ref().filter(|_| self.is_open())?;
        started.0.checked_add(self.run.as_ref()?.spec.duration?).ok()
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    /// Whether a node that is not part of the run should join it.
    pub fn recruits(&self, now: Timestamp) -> bool {
        let auto = self.run.as_ref().is_some_and(|run| run.spec.auto) && self.status.state != Some(State::Completed);
        self.begins() || ((self.is_open() || auto) && !self.must_stop() && !self.is_overdue(now))
    }

    /// Whether the run is over on every node, so that the children have nothing more to say.
    pub fn is_settled(&self, now: Timestamp) -> bool {
        let complete = self.status.nodes.as_ref().is_none_or(|nodes| nodes.ready == nodes.total);
        complete && !self.is_open() && self.pending.is_none() && !self.recruits(now)
    }

    /// The error of a pending operation, where the leader itself knows one.
    pub fn refusal(&self) -> Option<String> {
        match self.order()? {
            Order::Refuse(error) => Some(error.clone()),
            Order::Stop if !self.is_open() => Some(NOT_STARTED.into()),
            _ => None,
        }
    }
}

impl Run {
    fn begun(trace: &Trace, wanted: &Result<ValidSpec, String>, parameters: Parameters) -> Result<Self, String> {
        let spec = wanted.clone()?;
        let params = spec.params(&parameters)?;
        let record = RunRecord { spec: trace.spec.clone(), parameters, ..RunRecord::default() };
        Ok(Self { record, spec, params, may_go_on: true })
    }

    /// A run that the GadgetConfig has since forbidden is still read, so that its results are merged.
    fn recorded(record: &RunRecord, trace: &Trace, config: &Config) -> Option<Self> {
        let allowed = ValidSpec::of(&record.spec, trace, config);
        let may_go_on = allowed.is_ok();
        let lenient = || Config::defaults(&trace.namespace().unwrap_or_default());
        let spec = allowed.or_else(|_| ValidSpec::of(&record.spec, trace, &lenient())).ok()?;
        Some(Self { params: spec.params(&record.parameters).ok()?, record: record.clone(), spec, may_go_on })
    }

    /// The children's spec, but for the node.
    pub fn child_spec(&self, parent: &Trace) -> TraceSpec {
        let mut spec = self.record.spec.clone();
        spec.node_selector.clear();
        spec.ttl_seconds_after_finished = None;
        if self.spec.output_mode == OutputMode::File && self.spec.output.is_none() {
            spec.output = parent.name_any();
        }
        spec
    }
}
