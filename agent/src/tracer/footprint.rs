//! The most memory that a run can take, whatever its pods do.

use super::held;
use crate::gadgets::{Gadget, OutputMode, Scope};
use crate::kernel::maps::{self, Cpus};
use crate::output::stream::BACKLOG_BYTES;

/// Its programs, its thread, its selection and a batch of lines.
const FIXED_BYTES: u64 = 768 << 10;
/// Records of up to four times the cap wait for their turn, beside the output on its way to the API server.
const COPIES_OF_STATUS: u64 = 5;

pub fn footprint(
    gadget: &Gadget,
    mode: OutputMode,
    ring_bytes: u32,
    output_bytes: usize,
    cpus: Cpus,
) -> anyhow::Result<u64> {
    let maps = match gadget.scope {
        Scope::Cluster => 0,
        _ => maps::bytes_when_full(gadget.object, cpus)?,
    };
    let rings = u64::from(ring_bytes) + u64::from(undecided_ring_bytes(ring_bytes)) + held::TOTAL_BYTES as u64;
    let output = match mode {
        OutputMode::Status | OutputMode::ExternalResource => COPIES_OF_STATUS * output_bytes as u64,
        OutputMode::Stream => BACKLOG_BYTES as u64,
        OutputMode::File => 0,
    };
    Ok(FIXED_BYTES + maps + if gadget.uses_ring { rings } else { 0 } + gadget.recorder_bytes + output)
}

pub const fn undecided_ring_bytes(ring_bytes: u32) -> u32 {
    ring_bytes / 4
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gadgets;
    use crate::tracer::DEFAULT_RING_BYTES;

    #[test]
    fn the_manual_has_each_gadgets_figure() {
        let manual = include_str!("../../../docs/configuration.md");
        let rows = manual.lines().skip_while(|line| *line != "## Memory").filter(|line| line.ends_with(" MiB |"));
        let rows: Vec<&str> = rows.collect();
        let mut wrong = Vec::new();
        for gadget in gadgets::all().filter(|gadget| gadget.shape != gadgets::Shape::Snapshot) {
            let bytes =
                footprint(gadget, OutputMode::Status, DEFAULT_RING_BYTES, 256 << 10, Cpus { possible: 2, online: 2 });
            let row = rows.iter().find(|row| row.contains(&format!("`{}`", gadget.name))).or(rows.last()).unwrap();
            let stated: Vec<u64> = row.split_whitespace().filter_map(|word| word.parse().ok()).collect();
            let mebibytes = bytes.unwrap().div_ceil(1 << 20);
            if !(stated[0]..=stated[stated.len() - 1]).contains(&mebibytes) {
                wrong.push((gadget.name, mebibytes));
            }
        }
        assert_eq!(wrong, []);
    }
}
