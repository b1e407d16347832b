//! Calls to the API server that the agent and the plugin both make. It is the only module that does I/O,
//! and is behind the feature `client`.

mod requests;
mod watch;

pub use requests::{Failure, timed};
pub use watch::watch_objects;
