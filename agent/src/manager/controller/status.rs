//! The status that a Trace's task wants stored, and the Kubernetes Events that go with it.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tracelet_core::api::{Accepted, COMPLETE, RUNNING, RunRecord, State, Trace, TraceStatus, VALID};
use tracelet_core::lifecycle::{MAX_MESSAGE_CHARS, set_validity};
use tracelet_core::messages::{quoted, shortened};
use tracelet_core::units::format_duration;
use tracelet_engine::output::Report;

use super::effects::Now;
use super::events::KubeEvent;
use super::warnings::Warnings;

const MAX_QUEUED_EVENTS: usize = 8;

pub struct DesiredStatus {
    /// Its `output` is only the change that is not written yet; an empty one clears.
    pub status: TraceStatus,
    /// Why the last operation or the run failed. A fault in the spec is shown in its place.
    pub error: Option<String>,
    pub warnings: Warnings,
    /// Kubernetes Events, held until the status that they tell of is written.
    pub events: Vec<KubeEvent>,
    /// The status last sent, and what the API server made of it.
    written: (TraceStatus, TraceStatus),
}

/// Why a run ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// A `stop`, and whether the gadget's result counts as completed by it.
    Asked {
        completes: bool,
    },
    /// The duration ran out. It is given if the GadgetConfig set it.
    Elapsed(Option<Duration>),
    Superseded,
    /// The run was on the node of this name.
    Moved(String),
    Forbidden(String),
    Failed(String),
}

impl DesiredStatus {
    pub fn new(trace: &Trace, now: Now) -> Self {
        let stored: TraceStatus = trace.status.clone().unwrap_or_default();
        let mut status: TraceStatus = stored.clone();
        // Another implementation of the API began this run, and kept no record of it.
        if status.is_started() && status.run.is_none() && status.nodes.is_none() {
            status.run = Some(RunRecord { spec: trace.spec.clone(), ..RunRecord::default() });
            status.started_at.get_or_insert(Time(now.wall));
        }
        status.nodes = None;
        let spec_was_valid: bool = status.conditions.holds(VALID) == Some(true);
        Self {
            error: status.operation_error.clone().filter(|_| spec_was_valid),
            warnings: Warnings::inheriting(status.operation_warning.clone()),
            status,
            events: Vec::new(),
            written: (stored.clone(), stored),
        }
    }

    /// The accepted operation that has not been carried out yet.
    pub fn unanswered(&self, trace: &Trace) -> Option<Accepted> {
        trace.pending_operation().filter(|operation| operation.count > self.status.acknowledged())
    }

    /// The API server rounds times, so what it stores is compared with its own last answer.
    pub fn is_unwritten(&self, trace: &Trace) -> bool {
        let (sent, stored) = &self.written;
        self.status != *sent || trace.status.as_ref().unwrap_or(&TraceStatus::default()) != stored
    }

    pub fn mark_written(&mut self, trace: &Trace) {
        self.status.output = None;
        self.written = (self.status.clone(), trace.status.clone().unwrap_or_default());
    }

    pub fn notify(&mut self, event: KubeEvent) {
        if self.events.len() < MAX_QUEUED_EVENTS {
            self.events.push(event);
        }
    }

    pub fn fail(&mut self, error: String) {
        if self.error.as_ref() != Some(&error) {
            self.notify(KubeEvent::warning("Failed", &error));
        }
        self.error = Some(error);
    }

    /// Brings the parts of the status that follow from the spec up to date, given what is wrong with it.
    pub fn describe(&mut self, generation: Option<i64>, invalid: Option<&str>, warnings: &[String], now: Now) {
        if self.status.observed_generation != generation {
            // An edit clears an error once that has been shown.
            self.error.take_if(|_| self.written.0.operation_error.is_some());
            self.status.observed_generation = generation;
        }
        let status: &mut TraceStatus = &mut self.status;
        let message = |text: &str| shortened(text, MAX_MESSAGE_CHARS);
        set_validity(status, invalid, now.wall);
        status.conditions.observe(generation);
        status.operation_error = invalid.or(self.error.as_deref()).map(message);
        status.operation_warning = self.warnings.after(warnings).as_deref().map(message);
    }

    /// Forgets the last run's results.
    pub fn begin(&mut self, record: &RunRecord, now: Now) {
        self.error = None;
        self.warnings = Warnings::default();
        self.status = TraceStatus {
            output: Some(String::new()),
            events: Some(Default::default()),
            containers: None,
            started_at: Some(Time(now.wall)),
            finished_at: None,
            run: Some(record.clone()),
            ..std::mem::take(&mut self.status)
        };
    }

    pub fn set_running(&mut self, record: &RunRecord, reason: &str, note: &str, now: Now) {
        self.status.state = Some(State::Started);
        self.status.run = Some(record.clone());
        self.status.conditions.set(RUNNING, true, reason, &shortened(note, MAX_MESSAGE_CHARS), now.wall);
        self.status.conditions.set(COMPLETE, false, "Running", "", now.wall);
    }

    /// Takes the output, the counts and the warnings out of a report.
    pub fn absorb(&mut self, report: &mut Report) {
        let lost_before: u64 = self.status.events.map_or(0, |events| events.lost);
        if lost_before == 0 && report.events.lost > 0 {
            let note = "Events were lost because a buffer overflowed; status.events.lost counts them";
            self.notify(KubeEvent::warning("EventsLost", note));
        }
        if let Some(output) = report.output.take() {
            self.status.output = Some(output);
        }
        self.status.events = Some(report.events);
        self.status.containers = Some(report.containers);
        self.warnings.reported = std::mem::take(&mut report.warnings);
    }

    pub fn end(&mut self, ending: Ending, now: Now) {
        let (state, reason, note) = match &ending {
            Ending::Asked { completes: true } => (State::Completed, "Completed", "The result is ready".into()),
            Ending::Asked { completes: false } => (State::Stopped, "Stopped", "The run was stopped".into()),
            Ending::Elapsed(None) => (State::Completed, "Completed", "The run's duration is over".into()),
            Ending::Elapsed(Some(limit)) => {
                let limit = format_duration(*limit);
                (State::Completed, "Completed", format!("The run reached the GadgetConfig's maxDuration of {limit}"))
            }
            Ending::Superseded => {
                (State::Stopped, "SpecChanged", "The run ended because its gadget or output changed".into())
            }
            Ending::Moved(node) => (
                State::Stopped,
                "SpecChanged",
                format!("The run on node {} ended because spec.node changed", quoted(node)),
            ),
            Ending::Forbidden(cause) => (State::Stopped, "Forbidden", format!("The run was ended: {cause}")),
            Ending::Failed(cause) => (State::Stopped, "Failed", cause.clone()),
        };
        let complete = matches!(ending, Ending::Asked { .. } | Ending::Elapsed(_));
        match ending {
            Ending::Failed(cause) => self.fail(cause),
            Ending::Asked { .. } | Ending::Elapsed(None) => self.notify(KubeEvent::normal(reason, &note)),
            _ => {
                self.notify(KubeEvent::warning(reason, &note));
                self.warnings.passing.push(note.clone());
            }
        }
        self.status.state = Some(state);
        self.status.finished_at = Some(Time(now.wall));
        let note = shortened(&note, MAX_MESSAGE_CHARS);
        self.status.conditions.set(RUNNING, false, reason, &note, now.wall);
        self.status.conditions.set(COMPLETE, complete, reason, &note, now.wall);
    }
}
