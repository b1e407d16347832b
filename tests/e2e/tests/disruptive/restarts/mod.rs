//! Probes that record while no agent runs.

mod cleanup;
mod events;
mod summaries;

use tracelet_e2e::*;

/// Waits until the next agent has resumed the run, and gives its status.
#[track_caller]
fn resumed(trace: &Trace) -> Value {
    trace.wait_for("the run to be resumed", |status| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| includes(condition, &json!({"type": "Running", "reason": "Resumed"})))
    })
}
