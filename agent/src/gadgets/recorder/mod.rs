//! Gadgets that record stacks and syscalls.

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[];
