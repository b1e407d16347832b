//! Gadgets that follow processes and the files they open.

mod execsnoop;
pub(super) mod file_collector;
mod opensnoop;
pub(super) mod process_collector;

use tracelet_core::gadgets::PATHS;
use tracelet_core::parameters::Params;
use tracelet_records::process::PathSettings;

use crate::kernel::Probe;
use crate::tracer::Implementation;

pub const GADGETS: &[&Implementation] = &[
    &execsnoop::IMPLEMENTATION,
    &opensnoop::IMPLEMENTATION,
    &process_collector::IMPLEMENTATION,
    &file_collector::IMPLEMENTATION,
];

pub(super) fn configure_paths(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    probe.write_settings(PathSettings { resolve: params.flag(PATHS).into() })
}
