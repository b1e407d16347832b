//! What a Trace's task knows beyond the stored object: the status that it wants written, whether
//! its run is attached, and when to try things again. Only the status outlives the agent.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tracelet_core::api::{Accepted, COMPLETE, RUNNING, RunRecord, State, Trace, TraceStatus, VALID};
use tracelet_core::messages::{quoted, shortened};
use tracelet_core::units::format_duration;
use tracelet_engine::output::Report;

use super::assess::{Assessment, Plan};
use super::effects::{Made, Now};
use super::notices::Notice;
use super::warnings::Warnings;

/// How long the agent of a Trace's new node waits for the old one's final result.
const HANDOVER: Duration = Duration::from_secs(10);
const MAX_MESSAGE_CHARS: usize = 4096;
const MAX_QUEUED_RESOURCES: usize = 256;
const MAX_QUEUED_NOTICES: usize = 8;

pub struct Memory {
    /// Its `output` is only the change that is not written yet; an empty one clears.
    pub status: TraceStatus,
    pub running: Option<Running>,
    /// Settings that the run would not take, and why.
    pub refused_edit: Option<(Plan, String)>,
    /// A workload kind as typed, and discovery's answer.
    pub kind: Option<(String, Result<String, String>)>,
    pub resources: VecDeque<Made>,
    /// Kubernetes Events, held until the status that they tell of is written.
    pub notices: Vec<Notice>,
    /// Why the last operation or the run failed. A fault in the spec is shown in its place.
    pub error: Option<String>,
    pub warnings: Warnings,
    pub requests: Retry,
    pub starts: Retry,
    pub lookups: Retry,
    pub handover_at: Instant,
    /// The status last sent, and what the API server made of it.
    written: (TraceStatus, TraceStatus),
}

pub struct Running {
    pub plan: Plan,
    pub refresh_at: Instant,
    /// The size of the output, which each status write stores again.
    pub output_bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Retry {
    pub failures: u32,
    pub at: Instant,
}

impl Retry {
    pub fn at_once(now: Now) -> Self {
        Self { failures: 0, at: now.steady }
    }

    pub fn fail(&mut self, now: Now, delay: impl FnOnce(u32) -> Duration) {
        self.failures = self.failures.saturating_add(1);
        self.at = now.steady + delay(self.failures);
    }
}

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

impl Memory {
    pub fn new(trace: &Trace, now: Now) -> Self {
        let stored = trace.status.clone().unwrap_or_default();
        let mut status = stored.clone();
        // Another implementation of the API began this run, and kept no record of it.
        if status.state == Some(State::Started) && status.run.is_none() && status.nodes.is_none() {
            status.run = Some(RunRecord { spec: trace.spec.clone(), ..RunRecord::default() });
            status.started_at.get_or_insert(Time(now.wall));
        }
        status.nodes = None;
        let spec_was_valid = status.conditions.holds(VALID) == Some(true);
        Self {
            error: status.operation_error.clone().filter(|_| spec_was_valid),
            warnings: Warnings::inheriting(status.operation_warning.clone()),
            status,
            running: None,
            refused_edit: None,
            kind: None,
            resources: VecDeque::new(),
            notices: Vec::new(),
            requests: Retry::at_once(now),
            starts: Retry::at_once(now),
            lookups: Retry::at_once(now),
            handover_at: now.steady + HANDOVER,
            written: (stored.clone(), stored),
        }
    }

    /// Whether a run has begun and not ended. After a restart it is open but not yet running.
    pub fn is_open(&self) -> bool {
        self.status.state == Some(State::Started)
    }

    pub fn deadline(&self, plan: &Plan) -> Option<Timestamp> {
        self.status.started_at.as_ref()?.0.checked_add(plan.spec.duration?).ok()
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

    pub fn notify(&mut self, notice: Notice) {
        if self.notices.len() < MAX_QUEUED_NOTICES {
            self.notices.push(notice);
        }
    }

    pub fn fail(&mut self, error: String) {
        if self.error.as_ref() != Some(&error) {
            self.notify(Notice::warning("Failed", &error));
        }
        self.error = Some(error);
    }

    /// Brings the parts of the status that follow from the spec up to date.
    pub fn describe(&mut self, trace: &Trace, assessment: &Assessment, now: Now) {
        let generation = trace.metadata.generation;
        if self.status.observed_generation != generation {
            // An edit clears an error once that has been shown.
            self.error.take_if(|_| self.written.0.operation_error.is_some());
            self.starts = Retry::at_once(now);
            self.status.observed_generation = generation;
        }
        let status = &mut self.status;
        let message = |text: &str| shortened(text, MAX_MESSAGE_CHARS);
        match &assessment.error {
            Some(error) => status.conditions.set(VALID, false, "Invalid", &message(error), now.wall),
            None => status.conditions.set(VALID, true, "Valid", "", now.wall),
        }
        for kind in [RUNNING, COMPLETE] {
            if status.conditions.holds(kind).is_none() {
                status.conditions.set(kind, false, "NotStarted", "", now.wall);
            }
        }
        status.conditions.observe(generation);
        status.operation_error = assessment.error.as_deref().or(self.error.as_deref()).map(message);
        status.operation_warning = self.warnings.after(&assessment.warnings).as_deref().map(message);
    }

    /// Forgets the last run's results.
    pub fn begin(&mut self, plan: &Plan, now: Now) {
        self.error = None;
        self.warnings = Warnings::default();
        self.refused_edit = None;
        self.status = TraceStatus {
            output: Some(String::new()),
            events: Some(Default::default()),
            containers: None,
            started_at: Some(Time(now.wall)),
            finished_at: None,
            run: Some(plan.record.clone()),
            ..std::mem::take(&mut self.status)
        };
    }

    pub fn attach(&mut self, plan: Plan, reason: &str, now: Now) {
        self.status.state = Some(State::Started);
        self.status.run = Some(plan.record.clone());
        self.status.conditions.set(RUNNING, true, reason, "", now.wall);
        self.status.conditions.set(COMPLETE, false, "Running", "", now.wall);
        self.running = Some(Running { plan, refresh_at: now.steady, output_bytes: 0 });
    }

    /// Takes in a report. `operation` is the number of the one that it answers.
    pub fn absorb(&mut self, report: Report, plan: &Plan, operation: Option<u64>) {
        let lost_before = self.status.events.map_or(0, |events| events.lost);
        if lost_before == 0 && report.events.lost > 0 {
            let note = "Events were lost because a buffer overflowed; status.events.lost counts them";
            self.notify(Notice::warning("EventsLost", note));
        }
        if let Some(output) = report.output {
            if let Some(running) = &mut self.running {
                running.output_bytes = output.len();
            }
            self.status.output = Some(output);
        }
        self.status.events = Some(report.events);
        self.status.containers = Some(report.containers);
        self.warnings.reported = report.warnings;
        for resource in report.resources {
            if self.resources.len() == MAX_QUEUED_RESOURCES {
                self.fail("Failed to update resource: too many are waiting to be created".into());
                break;
            }
            let (output, tenant) = (plan.spec.output.clone(), plan.spec.tenant.is_some());
            self.resources.push_back(Made { resource, operation, output, tenant });
        }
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
            Ending::Asked { .. } | Ending::Elapsed(None) => self.notify(Notice::normal(reason, &note)),
            _ => {
                self.notify(Notice::warning(reason, &note));
                self.warnings.passing.push(note.clone());
            }
        }
        self.running = None;
        self.status.state = Some(state);
        self.status.finished_at = Some(Time(now.wall));
        let note = shortened(&note, MAX_MESSAGE_CHARS);
        self.status.conditions.set(RUNNING, false, reason, &note, now.wall);
        self.status.conditions.set(COMPLETE, complete, reason, &note, now.wall);
    }
}
