//! The errors that have an exit code of their own.

#[derive(Debug, thiserror::Error)]
pub enum Exit {
    /// The command line cannot be carried out on any cluster.
    #[error("{0}")]
    Usage(String),
    #[error("the result is partial: {0}")]
    Partial(String),
    #[error("interrupted; the rest of the output is dropped")]
    Interrupted,
}

impl Exit {
    pub fn code(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::Partial(_) => 3,
            Self::Interrupted => 130,
        }
    }
}
