//! Gadgets that watch the cluster rather than a kernel.

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[];
