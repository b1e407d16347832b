//! The tracer under floods, and on kernels that lack what it needs.

mod cpus;
mod floods;
mod kernels;
mod sharing;
