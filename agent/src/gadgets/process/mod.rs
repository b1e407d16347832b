//! Gadgets that follow processes and the files they open.

mod execsnoop;
mod opensnoop;
pub(super) mod process_collector;

use tracelet_records::process::PathSettings;

use super::{Gadget, Params};
use crate::kernel::Probe;

pub const GADGETS: &[&Gadget] = &[&execsnoop::GADGET, &opensnoop::GADGET, &process_collector::GADGET];

const PATHS: &str = "paths";

fn configure_paths(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    probe.write_settings(PathSettings { resolve: params.flag(PATHS).into() })
}
