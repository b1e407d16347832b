//! The node's reconciler: it makes what runs on this node follow the Traces that name it.

pub mod requests;
pub mod resource;
mod valid;
mod watch;

pub use valid::{ValidSpec, find_gadget, normalised_parameters};
pub use watch::watch_objects;
