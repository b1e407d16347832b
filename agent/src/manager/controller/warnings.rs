//! The parts of `status.operationWarning`, each of which lasts for a different time.

use tracelet_core::api::{Trace, TraceStatus};

const SEPARATOR: &str = "; ";
/// It does not say whose they are, since they may be another namespace's.
const QUEUED: &str = "Waiting to start, because other Traces on this node are loading their probes";

#[derive(Default)]
pub struct Warnings {
    /// Found in the stored status; it begins with the spec's own warnings.
    inherited: Option<String>,
    /// Holds for the rest of the run.
    pub gap: Option<String>,
    /// From the run's newest report.
    pub reported: Vec<String>,
    /// Hold until the next operation.
    pub passing: Vec<String>,
}

impl Warnings {
    pub fn inheriting(stored: Option<String>) -> Self {
        Self { inherited: stored, ..Self::default() }
    }

    /// The text for `status.operationWarning`: the spec's warnings, then these.
    pub fn after(&mut self, of_spec: &[String]) -> Option<String> {
        if let Some(inherited) = self.inherited.take() {
            let rest = inherited.strip_prefix(&of_spec.join(SEPARATOR)).unwrap_or(&inherited);
            // The queue did not outlive the agent.
            let rest = rest.trim_end_matches(QUEUED).trim_end_matches(SEPARATOR);
            self.reported = vec![rest.trim_start_matches(SEPARATOR).to_owned()];
        }
        let mut all: Vec<&str> = Vec::new();
        for warning in of_spec.iter().chain(&self.gap).chain(&self.reported).chain(&self.passing) {
            if !warning.is_empty() && !all.contains(&warning.as_str()) {
                all.push(warning);
            }
        }
        (!all.is_empty()).then(|| all.join(SEPARATOR))
    }
}

/// The stored status with a last warning that the Trace waits to start, or `None` if it has that already.
///
/// Nothing else changes, because readers take a new `observedGeneration` to mean that the start has been tried.
pub fn announcing_wait(trace: &Trace) -> Option<TraceStatus> {
    let mut status: TraceStatus = trace.status.clone().unwrap_or_default();
    let earlier: String = status.operation_warning.take().unwrap_or_default();
    let separator: &str = if earlier.is_empty() { "" } else { SEPARATOR };
    status.operation_warning = Some(format!("{earlier}{separator}{QUEUED}"));
    (!earlier.ends_with(QUEUED)).then_some(status)
}
