//! The reconciler's decision: a pure function from the Trace, its assessment and memory to the next action.
//!
//! Actions on the node come before writes, and a write that failed waits its turn, so runs end on
//! time and follow the GadgetConfig while the API server is away.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracelet_core::api::{Accepted, State, Trace};
use tracelet_core::gadgets::Operation;

use super::assess::{Assessment, Obstacle, Plan};
use super::effects::Now;
use super::memory::{Ending, Memory};

/// The wall clock may be set, so a sleep towards a deadline is checked this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub enum Action {
    /// Detach without a result.
    Discard,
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
    Refresh,
    Expire,
    /// Nothing to do until something changes, or this time comes.
    Wait(Option<Instant>),
}

/// Remembers the earliest of the times that have not come yet.
struct Agenda {
    now: Now,
    wake: Option<Instant>,
}

impl Agenda {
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

pub fn decide(trace: &Trace, assessment: &Assessment, memory: &Memory, now: Now) -> Action {
    let agenda = &mut Agenda { now, wake: None };
    let action = if trace.metadata.deletion_timestamp.is_some() {
        release(trace, memory, agenda)
    } else if let Some(Err(Obstacle::Moved(node))) = &assessment.run {
        // The other node's agent gets a moment to write its final result.
        agenda.is_due(memory.handover_at).then(|| Action::End(Ending::Moved(node.clone())))
    } else {
        resolve(assessment, memory, agenda)
            .or_else(|| steer_run(trace, assessment, memory, agenda))
            .or_else(|| take_orders(trace, assessment, memory, agenda))
            .or_else(|| report(trace, assessment, memory, agenda))
    };
    action.unwrap_or(Action::Wait(agenda.wake))
}

/// Comes before validation, so that an invalid spec never blocks deletion.
fn release(trace: &Trace, memory: &Memory, agenda: &mut Agenda) -> Option<Action> {
    if memory.running.is_some() {
        return Some(Action::Discard);
    }
    (trace.has_finalizer() && agenda.is_due(memory.requests.at))
        .then_some(Action::Claim { operation: None, finalizer: false })
}

fn resolve(assessment: &Assessment, memory: &Memory, agenda: &mut Agenda) -> Option<Action> {
    let kind = assessment.unresolved_kind.as_ref()?;
    let asked_before = memory.kind.as_ref().is_some_and(|(asked, _)| asked == kind);
    (!asked_before || agenda.is_due(memory.lookups.at)).then(|| Action::ResolveKind(kind.clone()))
}

fn steer_run(trace: &Trace, assessment: &Assessment, memory: &Memory, agenda: &mut Agenda) -> Option<Action> {
    let plan = match assessment.run.as_ref()? {
        Ok(plan) => plan,
        Err(Obstacle::Moved(node)) => return Some(Action::End(Ending::Moved(node.clone()))),
        Err(Obstacle::Superseded) => return Some(Action::End(Ending::Superseded)),
        Err(Obstacle::Forbidden(error)) => return Some(Action::End(Ending::Forbidden(error.clone()))),
    };
    if agenda.has_passed(memory.deadline(plan)) {
        return Some(Action::End(Ending::Elapsed(plan.imposed_duration())));
    }
    match &memory.running {
        Some(running) => (!running.plan.is_same(plan)).then(|| Action::Update(Box::new(plan.clone()))),
        None if memory.unanswered(trace).is_some_and(|operation| is_stop(&operation)) => None,
        None => agenda.is_due(memory.requests.at).then(|| Action::Resume(Box::new(plan.clone()))),
    }
}

fn take_orders(trace: &Trace, assessment: &Assessment, memory: &Memory, agenda: &mut Agenda) -> Option<Action> {
    let valid = assessment.wanted.is_ok();
    if let Some(operation) = memory.unanswered(trace) {
        let can_run = match assessment.run {
            Some(_) => memory.running.is_some() || is_stop(&operation),
            None => valid,
        };
        return can_run.then_some(Action::Operate(operation));
    }
    // An invalid spec leaves the annotation for later, but must not keep a run from being stopped.
    let operation = trace.next_operation().filter(|operation| valid || (memory.is_open() && is_stop(operation)));
    if operation.is_some() || (valid && !trace.has_finalizer()) {
        return agenda.is_due(memory.requests.at).then_some(Action::Claim { operation, finalizer: true });
    }
    let undisturbed = trace.requested_operation().is_none();
    (undisturbed && wants_to_begin(trace, assessment, memory) && agenda.is_due(memory.starts.at))
        .then_some(Action::Begin)
}

fn report(trace: &Trace, assessment: &Assessment, memory: &Memory, agenda: &mut Agenda) -> Option<Action> {
    if memory.is_open() && memory.running.is_none() {
        // Nothing true can be said of the run until it is resumed or ended.
        return None;
    }
    if !memory.resources.is_empty() && agenda.is_due(memory.requests.at) {
        return Some(Action::CreateResource);
    }
    let unwritten = memory.is_unwritten(trace);
    if unwritten && agenda.is_due(memory.requests.at) {
        return Some(Action::WriteStatus);
    }
    if let Some(running) = &memory.running {
        return agenda.is_due(running.refresh_at).then_some(Action::Refresh);
    }
    let asked_for_more = trace.requested_operation().is_some() || trace.pending_operation().is_some();
    let busy = unwritten || (asked_for_more && assessment.wanted.is_ok()) || wants_to_begin(trace, assessment, memory);
    (!busy && agenda.has_passed(memory.status.expiry(&trace.spec)) && agenda.is_due(memory.requests.at))
        .then_some(Action::Expire)
}

fn wants_to_begin(trace: &Trace, assessment: &Assessment, memory: &Memory) -> bool {
    let status = &memory.status;
    let done = status.state == Some(State::Completed)
        && status
            .run
            .as_ref()
            .is_none_or(|run| run.spec.gadget == trace.spec.gadget && run.spec.node == trace.spec.node);
    assessment.wanted.as_ref().is_ok_and(|wanted| wanted.spec.auto)
        && assessment.error.is_none()
        && !(memory.is_open() || status.suspended || done)
}

fn is_stop(operation: &Accepted) -> bool {
    matches!(operation.name.parse(), Ok(Operation::Stop))
}
