//! Gadgets that record syscalls.

pub(super) mod seccomp;
pub(super) mod signatures;
pub(crate) mod traceloop;

use crate::tracer::Implementation;

pub const GADGETS: &[&Implementation] = &[&seccomp::IMPLEMENTATION, &traceloop::IMPLEMENTATION];
