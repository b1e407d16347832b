//! Gadgets that record syscalls.

mod seccomp;
mod traceloop;

use super::Gadget;

pub const GADGETS: &[&Gadget] = &[&seccomp::GADGET, &traceloop::GADGET];
