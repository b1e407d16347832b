//! What all probes share. Each file in `bin/` is one gadget's BPF object.
//!
//! A probe asks [`select`] whether any Trace wants the event before it does anything else, reads
//! the kernel through [`Object`] with offsets from [`field!`], and hands its record to the
//! [`select::Origin`] that it got, which has a [`seat`] for each of those Traces.
//!
//! A map or a program in this crate would be part of every object. Those that only some objects need are therefore
//! declared by macros, such as [`tables!`] and [`packet_programs!`].
//!
//! Each object is built twice. The direct build is the cheaper; the one with the feature `portable` runs on more
//! kernels. Only [`call`], [`Object::load`] and [`Task::current`] differ between them.
#![no_std]
#![feature(asm_experimental_arch)]

pub mod call;
pub mod emit;
pub mod iterator;
pub mod kernel;
pub mod memory;
pub mod network;
pub mod path;
pub mod prefilter;
mod runtime_setup;
pub mod seat;
pub mod select;
pub mod signal;
pub mod slots;
pub mod stack;
pub mod summary;
pub mod syscall;
pub mod task;
pub mod wait;

pub use call::Call;
pub use kernel::Object;
pub use task::Task;
pub use tracelet_probe_macros::{entry, exit, tracepoint};
pub use tracelet_records as records;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

// The verifier refuses this loop, so a probe that can panic never loads.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
