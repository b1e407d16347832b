//! Gadgets that record syscalls.

mod seccomp;
pub(crate) mod traceloop;

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[&seccomp::GADGET, &traceloop::GADGET];
