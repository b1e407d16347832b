//! How an operation is accepted, so that none is lost and none is carried out twice.
//!
//! Metadata and status are separate writes. One version-checked patch swaps the user's annotations
//! for a numbered [`Accepted`] record; `status.lastOperation.count` later acknowledges that number,
//! in the same write as the result. The next operation waits in its annotation until then.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    ACCEPTED_ANNOTATION, FINALIZER, LastOperation, OPERATION_ANNOTATION, PARAMETER_ANNOTATION_PREFIX, Parameters, Trace,
};
use crate::messages::{at_most, shortened};

const MAX_NAME_CHARS: usize = 64;
const MAX_PARAMETER_BYTES: usize = 16 << 10;
/// The largest integer that every JSON reader holds exactly.
const MAX_COUNT: u64 = 1 << 53;

/// An operation that an agent has taken from the user's annotation and given a number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    /// Its number, which rises by one with each operation on the Trace.
    pub count: u64,
    /// The annotation's value as it was typed, which may not be a valid operation.
    pub name: String,
    /// From the `operation-<key>` annotations that came with it.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
    /// Set when the parameters could not be recorded. The operation then fails with this message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// A Trace made from a copy of another carries its annotations, but not its UID.
    pub uid: String,
}

impl Accepted {
    /// The `status.lastOperation` that says that it has been carried out.
    pub fn acknowledgement(&self, now: Timestamp) -> LastOperation {
        LastOperation { name: self.name.clone(), time: Time(now), count: self.count }
    }
}

impl Trace {
    /// The operation annotation's value.
    pub fn requested_operation(&self) -> Option<&str> {
        self.annotations().get(OPERATION_ANNOTATION).map(String::as_str)
    }

    /// The newest accepted operation, carried out or not.
    pub fn accepted_operation(&self) -> Option<Accepted> {
        let record = self.annotations().get(ACCEPTED_ANNOTATION)?;
        serde_json::from_str::<Accepted>(record)
            .ok()
            .filter(|accepted| Some(&accepted.uid) == self.metadata.uid.as_ref() && accepted.count < MAX_COUNT)
    }

    /// The accepted operation that the stored status does not acknowledge yet.
    pub fn pending_operation(&self) -> Option<Accepted> {
        self.accepted_operation().filter(|accepted| accepted.count > self.acknowledged())
    }

    /// Whether an operation is requested, or accepted and not carried out yet.
    pub fn has_operation_waiting(&self) -> bool {
        self.requested_operation().is_some() || self.pending_operation().is_some()
    }

    fn acknowledged(&self) -> u64 {
        self.status.as_ref().map_or(0, |status| status.acknowledged())
    }

    /// The record that the requested operation would become. `None` while another is pending.
    pub fn next_operation(&self) -> Option<Accepted> {
        let name = self.requested_operation()?;
        if self.pending_operation().is_some() {
            return None;
        }
        let parameters: Parameters = self
            .annotations()
            .iter()
            .filter_map(|(key, value)| {
                let key = key.strip_prefix(PARAMETER_ANNOTATION_PREFIX)?;
                Some((key.to_owned(), value.into()))
            })
            .collect();
        let bytes = json!(parameters).to_string().len();
        let refusal = at_most("bytes in parameter annotations", bytes, MAX_PARAMETER_BYTES).err();
        Some(Accepted {
            count: self.acknowledged().saturating_add(1),
            name: shortened(name, MAX_NAME_CHARS),
            parameters: if refusal.is_none() { parameters } else { Parameters::new() },
            refusal,
            uid: self.uid().unwrap_or_default(),
        })
    }

    /// The merge patch that turns the operation's annotations into `operation`, if one is given,
    /// and adds or removes the finalizer. It fails with a conflict if the Trace has changed.
    pub fn metadata_patch(&self, operation: Option<&Accepted>, finalizer: bool) -> Value {
        let mut metadata = Map::new();
        metadata.insert("resourceVersion".into(), json!(self.resource_version()));
        if let Some(operation) = operation {
            let mut annotations: Map<_, _> = self
                .annotations()
                .keys()
                .filter(|key| *key == OPERATION_ANNOTATION || key.starts_with(PARAMETER_ANNOTATION_PREFIX))
                .map(|key| (key.clone(), Value::Null))
                .collect();
            annotations.insert(ACCEPTED_ANNOTATION.into(), json!(operation).to_string().into());
            metadata.insert("annotations".into(), annotations.into());
        }
        if finalizer != self.has_finalizer() {
            let others = self.finalizers().iter().map(String::as_str);
            let finalizers: Vec<_> =
                others.filter(|name| *name != FINALIZER).chain(finalizer.then_some(FINALIZER)).collect();
            metadata.insert("finalizers".into(), json!(finalizers));
        }
        json!({ "metadata": metadata })
    }
}
