//! What the agent reports on a Trace. It is also all that an agent needs to resume a run.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalar::opaque_schema;
use super::{Counts, Parameters, TraceSpec};

/// Condition: the spec can be served.
pub const VALID: &str = "Valid";
/// Condition: the probes are attached and recording.
pub const RUNNING: &str = "Running";
/// Condition: the run has ended as asked, and its result is in place.
pub const COMPLETE: &str = "Complete";

/// The Trace's state and results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TraceStatus {
    /// Started means attached and recording. Absent until the first run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,

    /// The result, as JSON or JSON Lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,

    /// What is wrong with the spec, or why the last operation or the run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation_error: Option<String>,

    /// Remarks that do not stop the Trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation_warning: Option<String>,

    /// What became of the run's events: seen = kept + omitted + lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<Counts>,

    /// How many containers match the filter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub containers: Option<u32>,

    /// The newest operation that has been carried out, written together with its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_operation: Option<LastOperation>,

    /// Valid, Running and Complete.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,

    /// The metadata.generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// When the newest run began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,

    /// When the newest run ended, or failed to begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,

    /// True from a stop until the next start. While it holds, runMode Auto starts nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,

    /// The settings of the newest run, from which an agent resumes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunRecord>,

    /// On a cluster-wide Trace: how its nodes are doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeSummary>,
}

/// Where a Trace's newest run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants would change the form of the schema")]
pub enum State {
    Started,
    Stopped,
    Completed,
}

/// An operation that has been carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastOperation {
    /// As it stood in the annotation.
    pub name: String,
    /// When it was carried out.
    pub time: Time,
    /// Rises by one with each operation on this Trace.
    pub count: u64,
}

/// The settings of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunRecord {
    /// The last good spec.
    #[schemars(schema_with = "opaque_schema")]
    pub spec: TraceSpec,
    /// From the annotations of the operation that began the run.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
    /// How often the run was resumed after its agent had been away.
    #[serde(default)]
    pub gaps: u32,
}

/// How the nodes of a cluster-wide Trace are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeSummary {
    /// Nodes that the Trace is meant to run on.
    pub total: u32,
    /// Nodes that have answered the newest operation and spec.
    pub ready: u32,
    /// Nodes that are recording.
    pub started: u32,
    /// Nodes that report an error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<FailedNode>,
    /// Nodes that do not answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub silent: Vec<String>,
}

/// A node that reports an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedNode {
    /// The node's name.
    pub name: String,
    /// What its agent reports.
    pub error: String,
}

/// The conditions of a status, at most one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// Whether no condition has been set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == kind)
    }

    /// `None` while the condition is absent or unknown.
    pub fn holds(&self, kind: &str) -> Option<bool> {
        match self.get(kind)?.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }

    /// The transition time moves only when `holds` changes, so setting it again writes nothing.
    pub fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
        let mut condition = Condition {
            type_: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: Time(now),
            observed_generation: None,
        };
        match self.0.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None => self.0.push(condition),
        }
    }

    /// Marks each condition as current, which is what `kubectl wait` looks for after an edit.
    pub fn observe(&mut self, generation: Option<i64>) {
        for condition in &mut self.0 {
            condition.observed_generation = generation;
        }
    }
}

impl TraceStatus {
    /// Whether a run has begun and not ended.
    pub fn is_started(&self) -> bool {
        self.state == Some(State::Started)
    }

    /// The number of the newest operation whose result is in this status.
    pub fn acknowledged(&self) -> u64 {
        self.last_operation.as_ref().map_or(0, |last| last.count)
    }

    /// When `ttlSecondsAfterFinished` runs out, if the Trace has one and is finished.
    pub fn expiry(&self, spec: &TraceSpec) -> Option<Timestamp> {
        let ttl = jiff::SignedDuration::from_secs(spec.ttl_seconds_after_finished?);
        let finished = self.finished_at.as_ref()?;
        let waiting = !self.is_started() && !ttl.is_negative();
        finished.0.checked_add(ttl).ok().filter(|_| waiting)
    }
}
