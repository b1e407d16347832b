//! The forms of output: how each is written within a budget, and how the outputs of several nodes are merged.

pub mod budget;
pub mod histogram;
pub mod merge;
pub mod network_policy;
pub mod profile;
pub mod seccomp;
pub mod top;
mod turns;

pub use turns::take_turns;
