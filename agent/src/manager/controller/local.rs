//! What a Trace's task knows beyond the stored object. Of all this, only the status is stored.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tracelet_core::api::Trace;
use tracelet_engine::output::Report;
use tracelet_engine::tracer::Continuity;

use super::effects::{Now, PendingResource};
use super::plan::Plan;
use super::retries::Retries;
use super::status::{DesiredStatus, Ending};

/// How long the agent of a Trace's new node waits for the old one's final result.
const HANDOVER: Duration = Duration::from_secs(10);
const MAX_QUEUED_RESOURCES: usize = 256;

pub struct LocalState {
    pub desired: DesiredStatus,
    /// The run, while its probes are attached.
    pub running: Option<Running>,
    /// Whether the node keeps a run of the Trace for the time between two agents.
    pub is_kept: bool,
    /// Settings that the run would not take, and why.
    pub refused_edit: Option<(Plan, String)>,
    /// A workload kind as typed, and discovery's answer.
    pub kind: Option<(String, Result<String, String>)>,
    pub resources: VecDeque<PendingResource>,
    pub retries: Retries,
    /// Since when the Trace has been waiting for its turn to start.
    pub queued_at: Option<Instant>,
    pub handover_at: Instant,
}

pub struct Running {
    pub plan: Plan,
    /// The earliest time for the next report.
    pub refresh_at: Instant,
    /// Set while the run has nothing to add to its last report.
    pub is_quiet: bool,
    /// The size of the output, which each status write stores again.
    pub output_bytes: usize,
}

impl LocalState {
    pub fn new(trace: &Trace, now: Now) -> Self {
        Self {
            desired: DesiredStatus::new(trace, now),
            running: None,
            is_kept: false,
            refused_edit: None,
            kind: None,
            resources: VecDeque::new(),
            retries: Retries::new(now),
            queued_at: None,
            handover_at: now.steady + HANDOVER,
        }
    }

    /// Whether a run has begun and not ended. After a restart it is open but not yet running.
    pub fn is_open(&self) -> bool {
        self.desired.status.is_started()
    }

    /// Forgets the last run.
    pub fn begin(&mut self, plan: &Plan, now: Now) {
        self.refused_edit = None;
        self.desired.begin(&plan.record, now);
    }

    pub fn attach(&mut self, plan: Plan, reason: &str, continuity: &Continuity, now: Now) {
        let caveat =
            continuity.cannot_last.as_ref().map(|cause| format!("A restart of the agent will leave a gap: {cause}"));
        self.desired.set_running(&plan.record, reason, &caveat.unwrap_or_default(), now);
        self.running = Some(Running { plan, refresh_at: now.steady, is_quiet: false, output_bytes: 0 });
    }

    /// Takes in a report. `operation` is the number of the one that it answers.
    pub fn absorb(&mut self, mut report: Report, plan: &Plan, operation: Option<u64>) {
        if let (Some(running), Some(output)) = (&mut self.running, &report.output) {
            running.output_bytes = output.len();
        }
        self.desired.absorb(&mut report);
        for resource in report.resources {
            if self.resources.len() == MAX_QUEUED_RESOURCES {
                self.desired.fail("Failed to update resource: too many are waiting to be created".into());
                break;
            }
            let (output, tenant) = (plan.spec.output.clone(), plan.spec.tenant.is_some());
            self.resources.push_back(PendingResource { resource, operation, output, tenant });
        }
    }

    pub fn end(&mut self, ending: Ending, now: Now) {
        self.running = None;
        self.desired.end(ending, now);
    }
}
