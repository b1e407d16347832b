//! Computes the status of a cluster-wide Trace from its stored status and those of its children. It does no I/O.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tracelet_core::api::{COMPLETE, RUNNING, State, Trace, TraceStatus, VALID};
use tracelet_core::gadgets::{Operation, Shape};
use tracelet_core::lifecycle::set_validity;
use tracelet_core::output::Merged;

use super::desired::{DesiredState, Run};
use super::tally::Tally;

/// The reason of the `Running` condition when the error comes from the nodes.
const NODES_FAILED: &str = "NodesFailed";

pub struct Answers<'a> {
    pub run: &'a Run,
    pub tally: &'a Tally,
    pub merged: Option<Merged>,
}

/// `answers` is `None` when the children were not asked. An output of `None` leaves the stored one.
pub fn status(parent: &Trace, desired: &DesiredState, answers: Option<Answers<'_>>, now: Timestamp) -> TraceStatus {
    let earlier = &desired.status;
    let mut status = earlier.clone();
    let was_invalid = earlier.conditions.holds(VALID) == Some(false);
    let was_the_nodes = earlier.conditions.get(RUNNING).is_some_and(|running| running.reason == NODES_FAILED);
    if was_invalid || desired.pending.is_some() || (was_the_nodes && answers.is_some()) {
        status.operation_error = None;
    }
    if let Some((accepted, _)) = &desired.pending {
        status.last_operation = Some(accepted.acknowledgement(now));
        status.suspended = desired.command().map_or(earlier.suspended, |command| command.suspends(earlier.suspended));
    }
    let awaits_nodes = answers.as_ref().is_some_and(|answers| answers.tally.awaited_until.is_some());
    if let Some(answers) = answers {
        absorb(&mut status, desired, answers, now);
    } else if desired.is_open() {
        // Its record of the run is unreadable, so nothing can be said of it.
        (status.state, status.finished_at) = (Some(State::Stopped), Some(Time(now)));
    }
    status.operation_error = desired.refusal().or(desired.error.clone()).or(status.operation_error);

    set_validity(&mut status, desired.error.as_deref(), now);
    if !awaits_nodes || desired.error.is_some() {
        status.observed_generation = parent.metadata.generation;
    }
    status.conditions.observe(status.observed_generation);
    status
}

fn absorb(
    status: &mut TraceStatus,
    desired: &DesiredState,
    Answers { run, tally, mut merged }: Answers<'_>,
    now: Timestamp,
) {
    let nodes = tally.summary();
    let state = next_state(desired, run, tally, nodes.total, now);
    let started = state == Some(State::Started);
    let is_new_run = (started && !desired.is_open()) || (desired.begins() && state.is_some());
    if is_new_run {
        status.started_at = Some(Time(now));
        if run.spec.gadget.shape != Shape::Snapshot {
            status.output = Some(String::new());
        }
    }
    if started {
        status.finished_at = None;
    } else if desired.is_open() || desired.begins() {
        status.finished_at = Some(Time(now));
    }
    status.state = state.or(status.state);
    status.run = Some(run.record.clone());

    let mut warnings = tally.warnings(run.spec.gadget);
    if nodes.ready == 0 {
        warnings.extend(run.spec.warnings.iter().chain(run.params.warnings()).cloned());
    }
    if !run.may_go_on && desired.error.is_none() {
        warnings.push("The run was ended: its spec now needs a new one".into());
    }
    if is_new_run || tally.any_ran {
        status.output = merged.as_mut().map(|merged| std::mem::take(&mut merged.output)).or(status.output.take());
        let Merged { omitted, warnings: of_merge, .. } = merged.unwrap_or_default();
        status.events = Some(tally.events.unwrap_or_default().omitting(omitted));
        status.containers = Some(tally.containers);

        warnings.extend(of_merge);
    }
    status.operation_warning = Some(warnings.join("; ")).filter(|text| !text.is_empty());

    let error = tally.error();
    let running = started && nodes.started > 0;
    let reason = match (&error, state) {
        (Some(_), _) => NODES_FAILED,
        (None, Some(State::Started)) => {
            if running {
                "Started"
            } else {
                "NoNodes"
            }
        }
        (None, _) => {
            if status.state == Some(State::Completed) {
                "Completed"
            } else {
                "Stopped"
            }
        }
    };
    // A node that has yet to take in an edit is still recording.
    if tally.awaited_until.is_none() {
        status.conditions.set(RUNNING, running, reason, error.as_deref().unwrap_or_default(), now);
        let complete = !started && error.is_none() && status.state.is_some() && run.may_go_on;
        status.conditions.set(COMPLETE, complete, reason, "", now);
    }
    status.operation_error = error.or(status.operation_error.take());
    status.nodes = Some(nodes);
}

/// `None` leaves the state as it is.
fn next_state(desired: &DesiredState, run: &Run, tally: &Tally, nodes: u32, now: Timestamp) -> Option<State> {
    if run.spec.first_operation() == Operation::Collect {
        return (tally.any_ran || nodes == 0).then_some(State::Completed);
    }
    let waits_for_nodes = desired.accepts_nodes(now) && !tally.any_answered && (desired.is_open() || nodes == 0);
    if tally.any_started || waits_for_nodes || (desired.is_open() && tally.awaited_until.is_some()) {
        return Some(State::Started);
    }
    let completed = tally.any_completed || desired.is_overdue(now);
    (desired.is_open() || (desired.begins() && tally.any_ran)).then_some(if completed {
        State::Completed
    } else {
        State::Stopped
    })
}
