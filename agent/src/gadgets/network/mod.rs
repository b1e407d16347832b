//! Gadgets that follow sockets and packets.

pub mod endpoint;

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[];
