//! The errors that have an exit code of their own.

/// An error that has an exit code other than 1.
#[derive(Debug, thiserror::Error)]
pub enum Exit {
    /// The command line cannot be carried out on any cluster.
    #[error("{0}")]
    Usage(String),
    /// Some nodes are missing from the result.
    #[error("the result is partial: {0}")]
    Partial(String),
    /// The user asked a second time to end.
    #[error("interrupted; the rest of the output is dropped")]
    Interrupted,
}

impl Exit {
    /// The process's exit code.
    pub fn code(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::Partial(_) => 3,
            Self::Interrupted => 130,
        }
    }
}
