//! Does nothing. Attaching it shows whether the kernel can put programs on its functions.
#![no_std]
#![no_main]

use aya_ebpf::macros::fentry;
use aya_ebpf::programs::FEntryContext;
use tracelet_probes as _;

#[fentry]
fn nothing(_context: FEntryContext) {}
