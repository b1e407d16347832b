//! The forms of output: how each is written within a budget, and how the outputs of several nodes are merged.

pub mod budget;
pub mod capabilities;
mod document;
pub mod groups;
pub mod histogram;
mod lists;
mod merge;
mod merger;
pub mod network_policy;
mod policy;
pub mod profile;
pub mod seccomp;
pub mod top;
mod turns;

pub use document::Document;
pub use merge::Merge;
pub use merger::{Merged, Merger};
pub use turns::take_turns;
