//! Gadgets that aggregate in the kernel, so that their cost in the agent follows the number of keys and
//! not the number of events. Each probe counts in a [`table`], which [`draining`] empties.

pub(super) mod biolatency;
mod biotop;
pub(super) mod cpu_limit;
mod draining;
pub(super) mod ebpftop;
mod filetop;
mod memleak;
mod offcpu;
pub(super) mod processtop;
pub(crate) mod profile;
mod stack_sums;
mod table;
mod tcptop;
pub(super) mod top;
pub(super) mod walltime;

use crate::output::Output;
use crate::tracer::Implementation;

pub const GADGETS: &[&Implementation] = &[
    &filetop::IMPLEMENTATION,
    &tcptop::IMPLEMENTATION,
    &biotop::IMPLEMENTATION,
    &ebpftop::IMPLEMENTATION,
    &biolatency::IMPLEMENTATION,
    &profile::IMPLEMENTATION,
    &processtop::IMPLEMENTATION,
    &walltime::IMPLEMENTATION,
    &offcpu::IMPLEMENTATION,
    &memleak::IMPLEMENTATION,
];

/// For a result that is written at `stop`, and whose earlier part the last agent could not hand over.
fn warn_of_restart(output: &mut Output) {
    output.warn("restart", "The agent restarted during this run; the result covers only the time since".into());
}

/// Checked parameters, for tests.
#[cfg(test)]
fn params(
    gadget: &tracelet_core::gadgets::Gadget,
    given: &[(&str, &str)],
) -> Result<tracelet_core::parameters::Params, String> {
    gadget.parse_parameters(Some(&given.iter().map(|&(key, value)| (key.into(), value.into())).collect()))
}
