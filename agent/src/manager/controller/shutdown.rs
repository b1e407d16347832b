//! A reconciler's last writes, when its agent stops or its Trace leaves the node.

use kube::ResourceExt;
use tracelet_core::api::{RUNNING, status_patch};
use tracelet_core::apiserver::Failure;
use tracelet_engine::tracer::Suspended;

use super::effects::{Effects, Part};
use super::reconciler::{Reconciler, take_output};
use super::status::Ending;

const ATTEMPTS: usize = 3;
/// The reason of the `Running` condition from an agent's orderly end until the run is resumed.
pub const AGENT_STOPPED: &str = "AgentStopped";

impl<E: Effects> Reconciler<E> {
    /// For an agent that is stopping: stores the run's results so far, and leaves it resumable.
    pub async fn suspend(&mut self) {
        if let Some(running) = self.local.running.take() {
            let suspended = self.effects.suspend().await;
            let note: &str = match &suspended {
                Ok(Suspended { is_recording: true, .. }) => {
                    "The node's agent is not running; its probes record for the next"
                }
                _ => "The node's agent is not running; the run resumes when it is back",
            };
            match suspended {
                Ok(Suspended { report, .. }) => self.local.absorb(report, &running.plan, None),
                Err(error) => self.local.desired.fail(error.to_string()),
            }
            let now = self.effects.now().wall;
            self.local.desired.status.conditions.set(RUNNING, false, AGENT_STOPPED, note, now);
        } else if self.local.is_open() {
            return;
        }
        for _ in 0..ATTEMPTS {
            for _ in 0..self.local.resources.len() {
                self.create_resource().await;
            }
            self.assess();
            let deleted = self.trace.metadata.deletion_timestamp.is_some();
            if deleted || !self.local.desired.is_unwritten(&self.trace) {
                return;
            }
            let outcome = self.write_status().await;
            self.settle(outcome).await;
        }
    }

    /// For a Trace that the watch no longer shows: it is deleted, or now names another node.
    pub async fn leave(&mut self) {
        let was_running: bool = self.local.running.is_some();
        self.detach().await;
        self.effects.forget().await;
        if !was_running {
            return;
        }
        let node = self.trace.spec.node.clone();
        let resumable = self.local.desired.status.clone();
        for _ in 0..ATTEMPTS {
            let Ok(mut trace) = self.effects.get().await else {
                return;
            };
            take_output(&mut trace);
            let stored = trace.status.clone().unwrap_or_default();
            let still_ours = stored.is_started()
                && stored.run.as_ref().is_some_and(|run| run.spec.node == node)
                && stored.acknowledged() <= resumable.acknowledged();
            if trace.uid() != self.trace.uid() || !still_ours {
                return;
            }
            if trace.spec.node != node && self.local.is_open() {
                self.local.end(Ending::Moved(node.clone()), self.effects.now());
            }
            // The spec is described as this node last saw it; the new one is its new agent's to judge.
            self.assess();
            self.trace.metadata.resource_version = trace.metadata.resource_version;
            self.trace.status = trace.status;
            let patch = status_patch(&self.trace, &self.local.desired.status);
            if !matches!(self.effects.patch(Part::Status, patch).await, Err(Failure::Conflict)) {
                return self.publish_events();
            }
        }
    }
}
