//! The GadgetConfig in force.
//!
//!  [`follow`] watches the object, reports on it,
//! restores it when deleted, and publishes each good version to the rest of the agent.

mod copy;
mod watcher;

pub use watcher::follow;
