//! Expires, releases and reports on the Traces that no node's agent will serve.

use std::hash::BuildHasher;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use rustc_hash::FxBuildHasher;
use serde_json::json;
use tracelet_core::api::{RUNNING, Stored, Trace, VALID, status_patch};
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::lifecycle::auto_may_begin;

use super::cache::{Cache, Key};
use super::child::parent_of;
use super::fleet::Fleet;

/// The leader's view of the nodes can lag behind a Trace that names a new one.
const NODE_GRACE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// All that the leader remembers of a Trace.
#[derive(Clone, Debug)]
pub struct Summary {
    pub uid: String,
    version: String,
    /// Empty on a cluster-wide Trace.
    pub node: String,
    /// Name and UID.
    pub parent: Option<(String, String)>,
    deleting: bool,
    finalizer: bool,
    expiry: Option<Timestamp>,
    error_digest: u64,
    /// Changes with what is asked of the Trace.
    pub request_digest: u64,
    /// Changes with its answer, but not with its output.
    pub answer_digest: u64,
    /// A change among the nodes may concern it.
    pub active: bool,
    unserved_since: Option<Timestamp>,
    attempted: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    /// It has expired, or its parent is gone.
    Delete,
    ReleaseFinalizer,
    /// `spec.node` is to be spelt so, or that node's agent would never see the Trace.
    Respell(String),
    Report(String),
}

impl Summary {
    pub fn of(trace: &Trace) -> Self {
        let status = trace.status.as_ref();
        let started = trace.is_started();
        let error = status.and_then(|status| status.operation_error.as_deref());
        let deleting = trace.metadata.deletion_timestamp.is_some();
        let asked = trace.has_operation_waiting();
        let may_begin: bool = status.is_none_or(|status| auto_may_begin(status, &trace.spec));
        let answer = status.map(|status| (status.acknowledged(), status.observed_generation));
        Self {
            uid: trace.uid().unwrap_or_default(),
            version: trace.resource_version().unwrap_or_default(),
            node: trace.spec.node.clone(),
            parent: parent_of(trace).map(|owner| (owner.name.clone(), owner.uid.clone())),
            deleting,
            finalizer: trace.has_finalizer(),
            expiry: status.and_then(|status| status.expiry(&trace.spec)),
            error_digest: FxBuildHasher.hash_one(error),
            request_digest: FxBuildHasher.hash_one((trace.uid(), trace.metadata.generation, trace.annotations())),
            answer_digest: FxBuildHasher.hash_one((answer, started, error, deleting)),
            active: started || asked || (trace.spec.run_mode == "Auto" && may_begin),
            unserved_since: None,
            attempted: None,
        }
    }

    fn task(&self, orphan: bool, no_agent_error: Option<String>, now: Timestamp) -> Option<Task> {
        if self.deleting {
            let abandoned = self.node.is_empty() || no_agent_error.is_some();
            return (self.finalizer && abandoned).then_some(Task::ReleaseFinalizer);
        }
        // A node's agent expires its own Traces, and a waiting operation may start a parent again.
        let left_alone = if self.node.is_empty() { self.active } else { no_agent_error.is_none() };
        if orphan || self.expiry.is_some_and(|expiry| expiry <= now && !left_alone) {
            return Some(Task::Delete);
        }
        // An empty name would mean every node.
        let node: String = self.node.trim().to_lowercase();
        if node != self.node && !node.is_empty() {
            return Some(Task::Respell(node));
        }
        // A child needs no error of its own, because its parent's status names the node.
        let unreported =
            |text: &String| self.parent.is_none() && self.error_digest != FxBuildHasher.hash_one(Some(text.as_str()));
        no_agent_error.filter(unreported).map(Task::Report)
    }
}

/// At most `limit` chores, each with the version of the Trace that calls for it.
pub fn due(traces: &mut Cache<Summary>, fleet: &Fleet, now: Timestamp, limit: usize) -> Vec<(Key, String, Task)> {
    let parents = traces.objects.values().filter(|trace| trace.node.is_empty());
    let parents: rustc_hash::FxHashSet<String> = parents.map(|parent| parent.uid.clone()).collect();
    let task = |(key, trace): (&Key, &mut Summary)| {
        let no_agent_error = (!trace.node.is_empty()).then(|| fleet.no_agent_error(&trace.node)).flatten();
        trace.unserved_since = no_agent_error.as_ref().map(|_| trace.unserved_since.unwrap_or(now));
        if trace.attempted.is_some_and(|at| now < at + RETRY_AFTER) {
            return None;
        }
        let no_agent_error =
            no_agent_error.filter(|_| trace.unserved_since.is_some_and(|since| now >= since + NODE_GRACE));
        let orphan = trace.parent.as_ref().is_some_and(|(_, uid)| !parents.contains(uid));
        let task = trace.task(orphan, no_agent_error, now)?;
        trace.attempted = Some(now);
        Some((key.clone(), trace.version.clone(), task))
    };
    traces.objects.iter_mut().filter_map(task).take(limit).collect()
}

/// Does nothing to a Trace that has changed since `version`.
pub async fn execute(api: &Api<Stored<Trace>>, name: &str, version: String, task: Task) -> Result<(), Failure> {
    if task == Task::Delete {
        let unchanged = Preconditions { resource_version: Some(version), uid: None };
        return timed(api.delete(name, &DeleteParams::background().preconditions(unchanged))).await.map(drop);
    }
    if let Task::Respell(node) = task {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": {"node": node}}));
        return timed(api.patch(name, &PatchParams::default(), &patch)).await.map(drop);
    }
    let Stored(trace) = timed(api.get(name)).await?;
    if trace.metadata.resource_version != Some(version) {
        return Err(Failure::Conflict);
    }
    let params = PatchParams::default();
    let Task::Report(no_agent_error) = task else {
        return timed(api.patch(name, &params, &Patch::Merge(trace.metadata_patch(None, false)))).await.map(drop);
    };
    // The state stays, since an agent that comes back resumes from it.
    let mut status = trace.status.clone().unwrap_or_default();
    for condition in [VALID, RUNNING] {
        status.conditions.set(condition, false, "NoAgent", &no_agent_error, Timestamp::now());
    }
    status.conditions.observe(trace.metadata.generation);
    status.operation_error = Some(no_agent_error);
    status.output = None;
    timed(api.patch_status(name, &params, &Patch::Merge(status_patch(&trace, &status)))).await.map(drop)
}
