//! The tracer under floods and preemption, and on kernels that lack what it needs.

mod cpus;
mod floods;
mod kernels;
mod preemption;
mod sharing;
