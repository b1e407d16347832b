//! The most memory that a run can take, whatever its pods do.

use tracelet_core::gadgets::{OutputMode, Query, Scope, Shape};

use super::context::needs_lineage;
use super::{Implementation, LINEAGE, pending};
use crate::kernel::{Cpus, maps};
use crate::output::stream::{BACKLOG_BYTES, MIRROR_BYTES};
use crate::stacks;

/// What every run takes for its programs, its thread, its selection and a batch of lines.
const FIXED_BYTES: u64 = 768 << 10;
/// Records of up to four times the cap wait for their turn, beside the output on its way to the API server.
const COPIES_OF_STATUS: u64 = 5;
/// The last one stays while the next is written.
const CHECKPOINTS: u64 = 2;
/// The groups of an interval, their rows, and their checkpoints.
const GROUPS_BYTES: u64 = 16 << 20;
const ACCOUNTS_BYTES: u64 = 2 << 20;
/// The records that wait for a collector, the series of `by`, and a batch on its way.
const EXPORT_BYTES: u64 = 20 << 20;

/// An upper bound in bytes on a run's maps, rings, handler, output and checkpoints together.
pub fn footprint(
    implementation: &Implementation,
    mode: OutputMode,
    ring_bytes: u32,
    output_bytes: usize,
    cpus: Cpus,
) -> anyhow::Result<u64> {
    let maps = match implementation.gadget.scope {
        Scope::Cluster => 0,
        _ if implementation.always_unwinds => {
            maps::bytes_when_full(implementation.object, cpus)? + stacks::namer_bytes(cpus)
        }
        _ => maps::bytes_when_full(implementation.object, cpus)? - maps::stacks_when_full(implementation.object, cpus)?,
    };
    let rings = u64::from(ring_bytes) + u64::from(undecided_ring_bytes(ring_bytes)) + pending::TOTAL_BYTES as u64;
    let output = match mode {
        // It writes no lines, and its answer is among its handler's bytes.
        OutputMode::Status if implementation.gadget.shape == Shape::Recorder => output_bytes as u64,
        OutputMode::Status | OutputMode::ExternalResource => COPIES_OF_STATUS * output_bytes as u64,
        OutputMode::Stream => (BACKLOG_BYTES + MIRROR_BYTES) as u64,
        OutputMode::File => 0,
    };
    let saved: u64 = pending::TOTAL_BYTES as u64 * u64::from(implementation.uses_ring) + implementation.saved_bytes;
    let checkpoints: u64 = if implementation.outlives_agent { CHECKPOINTS * saved } else { 0 };
    let rings: u64 = if implementation.uses_ring { rings } else { 0 };
    Ok(FIXED_BYTES + maps + rings + implementation.handler_bytes + output + checkpoints)
}

/// What `by`, `ancestry`, `stack` and `export` add to it.
pub fn query_footprint(implementation: &Implementation, query: &Query, cpus: Cpus) -> anyhow::Result<u64> {
    let lineage: u64 = if needs_lineage(query) { maps::bytes_when_full(LINEAGE.0, cpus)? } else { 0 };
    let stacks: u64 = if query.has_stack { maps::stacks_when_full(implementation.object, cpus)? } else { 0 };
    let parts: [(bool, u64); 4] = [
        (query.exporter.is_some(), EXPORT_BYTES),
        (query.grouping.is_some(), GROUPS_BYTES),
        (query.ancestry.is_some(), ACCOUNTS_BYTES),
        (query.has_stack, stacks::NAMED_BYTES + stacks::namer_bytes(cpus)),
    ];
    Ok(lineage + stacks + parts.iter().filter(|(is_on, _)| *is_on).map(|(_, bytes)| bytes).sum::<u64>())
}

pub const fn undecided_ring_bytes(ring_bytes: u32) -> u32 {
    ring_bytes / 4
}
