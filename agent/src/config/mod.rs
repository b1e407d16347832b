//! The GadgetConfig in force.
//!
//! [`Config`] is the checked form of its spec. [`follow`] watches the object, reports on it,
//! restores it when deleted, and publishes each good version to the rest of the agent.

mod copy;
mod keeper;
mod settings;

pub use keeper::follow;
pub use settings::{Config, MAX_RING_BYTES_PER_NODE, MAX_TRACES_PER_NODE, MIN_OUTPUT_BYTES};
