//! Gadgets that record syscalls.

pub(super) mod seccomp;
pub(crate) mod traceloop;

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[&seccomp::GADGET, &traceloop::GADGET];
