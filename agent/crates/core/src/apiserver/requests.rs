//! Requests to the API server: their time limit, and how they fail.

use std::time::Duration;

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
