//! The node's reconciler: it makes what runs on this node follow the Traces that name it.
//!
//! ```text
//! watch -> supervisor -> one task a Trace: reconciler -> assess -> decide -> effects
//! ```
//!
//! `supervisor` routes each Trace to its own task, so a slow or broken one delays no other. The task's `reconciler`
//! asks the pure functions in `assess` and `decide` for one action at a time. It carries the action out through the
//! `effects` trait, which `node_effects` implements in the agent and a simulation implements in the tests. `local` holds what
//! the task knows, including the `status` that it wants stored. A run is resumed from the stored status, and from
//! what the node has kept of it, so the agent may die between any two actions.

mod assess;
mod decide;
mod effects;
mod events;
mod headroom;
mod local;
mod metrics;
mod node;
mod node_effects;
mod operations;
mod plan;
mod queue;
mod reconciler;
mod registry;
pub mod resource;
mod retries;
mod shutdown;
mod status;
mod supervisor;
mod task;
#[cfg(test)]
mod tests;
mod warnings;

pub use metrics::Metrics;
pub use node::Options;
pub use supervisor::run;
