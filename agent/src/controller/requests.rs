//! Requests to the API server: their time limit, how they fail, and the patches that they carry.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::api::{Trace, TraceStatus};

/// Covers the client's own retries after 429, 503 and 504, which honour `Retry-After`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The object has changed since it was read, or exists already.
    #[error("the object has changed")]
    Conflict,
    #[error("not found")]
    NotFound,
    #[error("the object is too large for the API server")]
    TooLarge,
    /// Asking again will not help, unless someone changes something.
    #[error("{0}")]
    Refused(String),
    /// The request may or may not have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

impl Failure {
    /// Whether a create failed because the kind's CRD is deleted, or being deleted.
    pub fn kind_is_gone(&self) -> bool {
        match self {
            Self::Refused(message) => message.contains("custom resource definition is terminating"),
            other => *other == Self::NotFound,
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return Self::Unavailable(error.to_string());
        };
        // etcd's two refusals of a large object come through as internal errors.
        let too_large =
            ["request is too large", "message larger than max"].iter().any(|text| status.message.contains(text));
        match status.code {
            404 => Self::NotFound,
            409 => Self::Conflict,
            413 => Self::TooLarge,
            500 if too_large => Self::TooLarge,
            401 | 408 | 429 | 500.. => Self::Unavailable(status.message),
            _ => Self::Refused(status.message),
        }
    }
}

pub async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(Failure::Unavailable("the API server did not answer in time".into())),
    }
}

/// The wait after a number of failures in a row: it doubles up to 8 s, plus up to half again, so
/// that the agents of a cluster do not come back in step.
pub fn retry_delay(failures: u32) -> Duration {
    let base = Duration::from_millis(125) * (1 << failures.min(6));
    base.mul_f32(1.0 + fastrand::f32() / 2.0)
}

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_diff(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let mut patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new {
        match old.get(key) {
            Some(before) if before == value => {}
            before => {
                patch.insert(key.clone(), merge_diff(before.unwrap_or(&Value::Null), value));
            }
        }
    }
    patch.into()
}

/// The version-checked merge patch that gives `trace` this status.
///
/// Outputs are too large to keep around, so `wanted.output` is a change: `None` leaves the stored
/// output alone, and an empty one removes it.
pub fn status_patch(trace: &Trace, wanted: &TraceStatus) -> Value {
    let without_output = |status: Option<&TraceStatus>| {
        let mut fields = status.map_or_else(|| json!({}), |status| json!(status));
        fields.as_object_mut().map(|fields| fields.remove("output"));
        fields
    };
    let mut status = merge_diff(&without_output(trace.status.as_ref()), &without_output(Some(wanted)));
    if let Some(output) = &wanted.output {
        status["output"] = json!(Some(output).filter(|output| !output.is_empty()));
    }
    json!({ "metadata": { "resourceVersion": trace.metadata.resource_version }, "status": status })
}
