//! Requests to the API server: their time limit, and how they fail.

use std::time::Duration;

/// Covers the client's own retries after 429, 503 and 504, which honour `Retry-After`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// Why a request failed, sorted by what the caller can do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The object has changed since it was read, or exists already.
    #[error("the object has changed")]
    Conflict,
    /// The object, or its whole kind, does not exist.
    #[error("not found")]
    NotFound,
    /// The API server or etcd refused the object for its size.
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

/// Gives a request a time limit, and classifies its error.
pub async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(Failure::Unavailable("the API server did not answer in time".into())),
    }
}
