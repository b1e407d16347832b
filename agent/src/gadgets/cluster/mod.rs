//! Gadgets that watch the cluster rather than a kernel. They load nothing; an [`ObjectSource`] feeds them.

pub(super) mod objectsnoop;

pub use objectsnoop::{Change, Feed, FeedHealth, ObjectSource};

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[&objectsnoop::GADGET];
