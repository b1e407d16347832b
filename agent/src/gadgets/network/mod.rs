//! Gadgets that follow sockets and packets.

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[];
