//! The node's reconciler: it makes what runs on this node follow the Traces that name it.
//!
//! ```text
//! watch -> supervisor -> one task a Trace: reconciler -> assess -> decide -> effects
//! ```
//!
//! `supervisor` routes each Trace to its own task, so a slow or broken one delays no other. The
//! task's `reconciler` asks the pure functions in `assess` and `decide` for one action at a time,
//! and carries it out through the `effects` trait: `node` in the agent, a simulation in the tests.
//! `memory` holds the status that the task wants stored. A run is resumed from the stored status
//! alone, so the agent may die between any two actions.

mod assess;
mod decide;
mod effects;
mod headroom;
mod memory;
mod metrics;
mod node;
mod notices;
mod operations;
mod parting;
mod reconciler;
mod registry;
pub mod resource;
mod supervisor;
mod task;
#[cfg(test)]
mod tests;
mod warnings;

pub use metrics::Metrics;
pub use node::Options;
pub use supervisor::run;
