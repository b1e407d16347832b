//! Chooses the reconciler's next action from the Trace, its assessment and the local state. It does no I/O.
//!
//! Actions on the node come before writes, and a write that failed waits its turn, so runs end on
//! time and follow the GadgetConfig while the API server is away.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracelet_core::api::{Accepted, Trace, TraceStatus};
use tracelet_core::gadgets::Scope;
use tracelet_core::lifecycle::{Command, auto_may_begin, deadline, is_stop, operation_to_accept};

use super::assess::{Assessment, Candidate, Obstacle};
use super::effects::Now;
use super::local::LocalState;
use super::plan::Plan;
use super::status::Ending;
use super::warnings::announcing_wait;

/// The wall clock may be set, so a sleep towards a deadline is checked this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// A quiet run is still asked this often, since nothing announces that the kernel has skipped its probes.
const QUIET_REFRESH: Duration = Duration::from_secs(30);
/// A shorter wait for a turn to start is not worth a write of the status.
const UNMENTIONED_WAIT: Duration = Duration::from_secs(2);

pub enum Action {
    /// Detach without a result.
    Discard,
    /// Remove what the node keeps of a run that is over.
    Forget,
    End(Ending),
    ResolveKind(String),
    Resume(Box<Plan>),
    Update(Box<Plan>),
    Operate(Accepted),
    /// What `runMode: Auto` does in place of an annotation.
    Begin,
    /// One patch that accepts the operation, if any, and sets the finalizer.
    Claim {
        operation: Option<Accepted>,
        finalizer: bool,
    },
    CreateResource,
    WriteStatus,
    /// Write this status, which says that the start is waiting for its turn.
    AnnounceWait(Box<TraceStatus>),
    Refresh,
    Expire,
    /// Nothing to do until something changes, or this time comes.
    Wait(Option<Instant>),
}

impl Action {
    /// Whether it begins a run or a snapshot of a gadget that has probes. A resumed run has waited long enough.
    pub fn needs_turn(&self, assessment: &Assessment) -> bool {
        let Ok(Candidate { spec, .. }) = &assessment.wanted else { return false };
        let begins: bool = match self {
            Self::Begin => true,
            Self::Operate(operation) => {
                assessment.run.is_none() && Command::of(operation, spec, false) == Ok(Command::Begin)
            }
            _ => false,
        };
        begins && spec.gadget.scope != Scope::Cluster
    }
}

/// Remembers the earliest of the times that have not come yet.
struct Timers {
    now: Now,
    wake: Option<Instant>,
}

impl Timers {
    fn is_due(&mut self, at: Instant) -> bool {
        let due = at <= self.now.steady;
        if !due {
            self.wake = Some(self.wake.map_or(at, |wake| wake.min(at)));
        }
        due
    }

    fn has_passed(&mut self, at: Option<Timestamp>) -> bool {
        at.is_some_and(|at| {
            let left = Duration::try_from(at.duration_since(self.now.wall)).unwrap_or_default();
            self.is_due(self.now.steady + left.min(LONGEST_SLEEP))
        })
    }
}

pub fn decide(trace: &Trace, assessment: &Assessment, local: &LocalState, now: Now) -> Action {
    let timers = &mut Timers { now, wake: None };
    let action = if trace.metadata.deletion_timestamp.is_some() {
        release(trace, local, timers)
    } else if let Some(Err(Obstacle::Moved(node))) = &assessment.run {
        // The other node's agent gets a moment to write its final result.
        timers.is_due(local.handover_at).then(|| Action::End(Ending::Moved(node.clone())))
    } else {
        resolve(assessment, local, timers)
            .or_else(|| reconcile_run(trace, assessment, local, timers))
            .or_else(|| handle_operations(trace, assessment, local, timers))
            .or_else(|| report(trace, assessment, local, timers))
    };
    action.unwrap_or(Action::Wait(timers.wake))
}

/// What a Trace does in place of a start, for which it has waited since `queued_at`.
pub fn decide_while_queued(trace: &Trace, queued_at: Instant, local: &LocalState, now: Now) -> Action {
    let timers = &mut Timers { now, wake: None };
    let due_at: Instant = local.retries.requests.at.max(queued_at + UNMENTIONED_WAIT);
    match announcing_wait(trace) {
        Some(status) if timers.is_due(due_at) => Action::AnnounceWait(Box::new(status)),
        _ => Action::Wait(timers.wake),
    }
}

/// Deletion is handled before validation, so that an invalid spec never blocks it.
fn release(trace: &Trace, local: &LocalState, timers: &mut Timers) -> Option<Action> {
    if local.running.is_some() {
        return Some(Action::Discard);
    }
    if local.is_kept {
        return Some(Action::Forget);
    }
    (trace.has_finalizer() && timers.is_due(local.retries.requests.at))
        .then_some(Action::Claim { operation: None, finalizer: false })
}

fn resolve(assessment: &Assessment, local: &LocalState, timers: &mut Timers) -> Option<Action> {
    let kind = assessment.unresolved_kind.as_ref()?;
    let asked_before = local.kind.as_ref().is_some_and(|(asked, _)| asked == kind);
    (!asked_before || timers.is_due(local.retries.lookups.at)).then(|| Action::ResolveKind(kind.clone()))
}

fn reconcile_run(trace: &Trace, assessment: &Assessment, local: &LocalState, timers: &mut Timers) -> Option<Action> {
    let plan = match assessment.run.as_ref()? {
        Ok(plan) => plan,
        Err(Obstacle::Moved(node)) => return Some(Action::End(Ending::Moved(node.clone()))),
        Err(Obstacle::Superseded) => return Some(Action::End(Ending::Superseded)),
        Err(Obstacle::Forbidden(error)) => return Some(Action::End(Ending::Forbidden(error.clone()))),
    };
    // What its probe recorded while no agent ran belongs in the result, even of a run that is about to end.
    if local.running.is_none() && local.is_kept {
        return timers.is_due(local.retries.requests.at).then(|| Action::Resume(Box::new(plan.clone())));
    }
    if timers.has_passed(deadline(&local.desired.status, plan.spec.duration)) {
        return Some(Action::End(Ending::Elapsed(plan.imposed_duration())));
    }
    match &local.running {
        Some(running) => (!running.plan.is_same(plan)).then(|| Action::Update(Box::new(plan.clone()))),
        None if local.desired.unanswered(trace).is_some_and(|operation| is_stop(&operation)) => None,
        None => timers.is_due(local.retries.requests.at).then(|| Action::Resume(Box::new(plan.clone()))),
    }
}

fn handle_operations(
    trace: &Trace,
    assessment: &Assessment,
    local: &LocalState,
    timers: &mut Timers,
) -> Option<Action> {
    let valid = assessment.wanted.is_ok();
    if let Some(operation) = local.desired.unanswered(trace) {
        let can_run = match assessment.run {
            Some(_) => local.running.is_some() || is_stop(&operation),
            None => valid,
        };
        return can_run.then_some(Action::Operate(operation));
    }
    let operation: Option<Accepted> = operation_to_accept(trace, valid, local.is_open());
    if operation.is_some() || (valid && !trace.has_finalizer()) {
        return timers.is_due(local.retries.requests.at).then_some(Action::Claim { operation, finalizer: true });
    }
    let undisturbed = trace.requested_operation().is_none();
    (undisturbed && wants_to_begin(trace, assessment, local) && timers.is_due(local.retries.starts.at))
        .then_some(Action::Begin)
}

fn report(trace: &Trace, assessment: &Assessment, local: &LocalState, timers: &mut Timers) -> Option<Action> {
    if local.is_open() && local.running.is_none() {
        // Nothing true can be said of the run until it is resumed or ended.
        return None;
    }
    if !local.resources.is_empty() && timers.is_due(local.retries.requests.at) {
        return Some(Action::CreateResource);
    }
    let unwritten = local.desired.is_unwritten(trace);
    if unwritten && timers.is_due(local.retries.requests.at) {
        return Some(Action::WriteStatus);
    }
    if let Some(running) = &local.running {
        let pause: Duration = if running.is_quiet { QUIET_REFRESH } else { Duration::ZERO };
        return timers.is_due(running.refresh_at + pause).then_some(Action::Refresh);
    }
    // Until its end is stored, the next agent would resume the run, and need this for its result.
    if local.is_kept && !trace.is_started() {
        return Some(Action::Forget);
    }
    let asked_for_more = trace.has_operation_waiting();
    let busy = unwritten || (asked_for_more && assessment.wanted.is_ok()) || wants_to_begin(trace, assessment, local);
    (!busy && timers.has_passed(local.desired.status.expiry(&trace.spec)) && timers.is_due(local.retries.requests.at))
        .then_some(Action::Expire)
}

fn wants_to_begin(trace: &Trace, assessment: &Assessment, local: &LocalState) -> bool {
    assessment.wanted.as_ref().is_ok_and(|wanted| wanted.spec.auto)
        && assessment.error.is_none()
        && auto_may_begin(&local.desired.status, &trace.spec)
}
