//! Gadgets that follow signals, mounts, permissions and files.

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[];
