//! Gadgets that aggregate in the kernel.

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[];
