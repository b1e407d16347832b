//! The rules of a Trace's life. A node's controller and the coordinator of cluster-wide Traces both follow these,
//! so a Trace behaves the same with `spec.node` and without it.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Accepted, COMPLETE, Parameters, RUNNING, RunRecord, State, Trace, TraceSpec, TraceStatus, VALID};
use crate::gadgets::{Operation, declared_in, find_gadget, normalised_parameters};
use crate::messages::shortened;
use crate::spec::ValidSpec;

/// A longer error or warning is cut in the status.
pub const MAX_MESSAGE_CHARS: usize = 4096;

/// What an accepted operation means at this moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Begin a run, or take a snapshot.
    Begin,
    /// End the run, if there is one, and keep `runMode: Auto` from beginning another.
    Stop,
    /// An operation on the open run. That includes a second `start`.
    OnRun(Operation),
    /// An operation that needs a run, while there is none.
    WithoutRun(Operation),
}

impl Command {
    /// `spec` is that of the open run, or else the Trace's. The error is for an operation that the gadget lacks.
    pub fn of(accepted: &Accepted, spec: &ValidSpec, run_is_open: bool) -> Result<Self, String> {
        Ok(match spec.operation(&accepted.name)? {
            Operation::Stop => Self::Stop,
            operation if run_is_open => Self::OnRun(operation),
            operation if operation == spec.first_operation() => Self::Begin,
            operation => Self::WithoutRun(operation),
        })
    }

    /// `status.suspended` after this command.
    pub fn suspends(self, was_suspended: bool) -> bool {
        self == Self::Stop || (was_suspended && self != Self::Begin)
    }
}

/// The requested operation, if it is to be accepted now. An invalid spec leaves it for later, but must not keep
/// a run from being stopped.
pub fn operation_to_accept(trace: &Trace, spec_is_valid: bool, run_is_open: bool) -> Option<Accepted> {
    trace.next_operation().filter(|operation| spec_is_valid || (run_is_open && is_stop(operation)))
}

/// Whether it is a `stop`, whatever the gadget.
pub fn is_stop(operation: &Accepted) -> bool {
    operation.name.parse() == Ok(Operation::Stop)
}

/// Whether `runMode: Auto` owes the Trace a run. A completed run counts until the gadget or the node changes.
pub fn auto_may_begin(status: &TraceStatus, spec: &TraceSpec) -> bool {
    let is_same_work = |run: &RunRecord| has_same_gadget(&run.spec, spec) && run.spec.node == spec.node;
    let is_done: bool = status.state == Some(State::Completed) && status.run.as_ref().is_none_or(is_same_work);
    !(status.is_started() || status.suspended || is_done)
}

/// When the open run ends by itself.
pub fn deadline(status: &TraceStatus, duration: Option<Duration>) -> Option<Timestamp> {
    status.started_at.as_ref().filter(|_| status.is_started())?.0.checked_add(duration?).ok()
}

/// The parameters that came with the newest run's `start`, less those that `spec` has changed since.
pub fn surviving_overrides(status: &TraceStatus, spec: &TraceSpec) -> Parameters {
    let run = status.run.as_ref().filter(|run| has_same_gadget(&run.spec, spec));
    let gadget = find_gadget(&spec.gadget).ok().or_else(|| declared_in(run?)?.ok());
    let Some((run, gadget)) = run.zip(gadget) else { return Parameters::new() };
    // A spec whose parameters cannot be read begins no run, so what is made of it here does not matter.
    let normal = |given: Option<&Parameters>| {
        given.and_then(|given| normalised_parameters(gadget, given).ok()).unwrap_or_default()
    };
    let (before, now) = (normal(run.spec.parameters.as_ref()), normal(spec.parameters.as_ref()));

    let mut overrides: Parameters = run.parameters.clone();
    overrides.retain(|typed, _| before.get(gadget.parameter_key(typed)) == now.get(gadget.parameter_key(typed)));
    overrides
}

/// Sets the condition `Valid` from what is wrong with the spec, and gives a new Trace its other conditions.
pub fn set_validity(status: &mut TraceStatus, error: Option<&str>, now: Timestamp) {
    let (reason, message) =
        error.map_or(("Valid", String::new()), |error| ("Invalid", shortened(error, MAX_MESSAGE_CHARS)));
    status.conditions.set(VALID, error.is_none(), reason, &message, now);
    for kind in [RUNNING, COMPLETE] {
        if status.conditions.holds(kind).is_none() {
            status.conditions.set(kind, false, "NotStarted", "", now);
        }
    }
}

fn has_same_gadget(one: &TraceSpec, other: &TraceSpec) -> bool {
    one.gadget.trim().eq_ignore_ascii_case(other.gadget.trim())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::Config;

    fn spec(gadget: &str, parameters: Value) -> TraceSpec {
        serde_json::from_value(json!({"gadget": gadget, "parameters": parameters})).unwrap()
    }

    fn after_a_run(state: State, spec: TraceSpec, overrides: Value) -> TraceStatus {
        let run = RunRecord { spec, parameters: serde_json::from_value(overrides).unwrap(), gaps: 0 };
        TraceStatus { state: Some(state), run: Some(run), ..TraceStatus::default() }
    }

    #[test]
    fn an_edit_drops_the_override_of_its_key_however_either_is_spelled() {
        for (started, edited) in [("max_rows", "max_rows"), ("max_rows", "MAX_ROWS"), ("MaxRows", " max-rows")] {
            let status =
                after_a_run(State::Started, spec("filetop", json!({})), json!({started: "1", "interval": "5"}));
            let left = surviving_overrides(&status, &spec("FileTop", json!({edited: 3})));
            assert_eq!(json!(left), json!({"interval": "5"}), "{started} {edited}");
        }
    }

    #[test]
    fn an_override_outlasts_a_new_spelling_but_not_a_removal_or_another_gadget() {
        let status = after_a_run(State::Started, spec("filetop", json!({"max_rows": 3})), json!({"max_rows": "1"}));
        let left = |gadget, parameters| surviving_overrides(&status, &spec(gadget, parameters)).len();
        assert_eq!(left("filetop", json!({"MAX_ROWS": "3 "})), 1);
        assert_eq!([left("filetop", json!({})), left("tcptop", json!({"max_rows": 3}))], [0, 0]);
    }

    #[test]
    fn each_source_of_parameters_replaces_those_before_it() {
        let mut config = Config::defaults("");
        let defaults = [("max_rows", "1"), ("interval", "1"), ("all-files", "true"), ("sort_by", "pid")];
        config.default_parameters.insert("filetop", defaults.map(|(key, value)| (key.into(), value.into())).into());
        let trace = Trace::new("t", spec("filetop", json!({"MAX_ROWS": 2, "Interval": 2, "sortBy": "comm"})));
        let (start, operation) = (json!({"max-rows": 3, "INTERVAL": 3}), json!({"maxRows": 4}));
        let [start, operation] = [start, operation].map(|given| serde_json::from_value(given).unwrap());

        let params = ValidSpec::new(&trace, &config).unwrap().params_of_operation(&start, &operation).unwrap();
        let values = ["all-files", "sort_by", "interval", "max_rows"].map(|key| params.text(key).unwrap());
        assert_eq!(values, ["true", "comm", "3", "4"]);
    }

    #[test]
    fn auto_repeats_a_completed_run_only_for_another_gadget() {
        let completed = after_a_run(State::Completed, spec("filetop", json!({})), json!({}));
        let may_begin = |gadget| auto_may_begin(&completed, &spec(gadget, json!({"max_rows": 1})));
        assert_eq!(["filetop", "Filetop ", "tcptop"].map(may_begin), [false, false, true]);
    }
}
