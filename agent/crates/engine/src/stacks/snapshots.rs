//! The copies of threads' stacks that a probe has sent, kept until the rows and events that refer to them are named.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracelet_records::stack::{PAGE_BYTES, SnapshotEnd, SnapshotPage};
use zerocopy::FromBytes as _;

use crate::kernel::{Probe, Ring};

pub struct Snapshot {
    pub end: SnapshotEnd,
    pub pages: Pages,
}

/// One piece of memory.
#[derive(Default)]
pub struct Pages {
    start: u64,
    bytes: Vec<u8>,
}

impl Pages {
    /// Zero for a word that is not in them.
    pub fn word(&self, address: u64) -> u64 {
        let rest = usize::try_from(address.wrapping_sub(self.start)).ok().and_then(|at| self.bytes.get(at..));
        rest.and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_ne_bytes(*word))
    }
}

pub struct Snapshots {
    ring: Ring,
    kept: Kept,
}

#[derive(Default)]
struct Kept {
    partial: FxHashMap<u64, Pages>,
    whole: FxHashMap<u64, Arc<Snapshot>>,
    /// The ids in both, oldest first.
    order: VecDeque<u64>,
    bytes: usize,
}

impl Snapshots {
    pub fn of(probe: &mut Probe) -> anyhow::Result<Self> {
        Ok(Self { ring: Ring::open(probe.map("SNAPSHOTS")?)?, kept: Kept::default() })
    }

    pub fn find(&mut self, id: u64) -> Option<Arc<Snapshot>> {
        if id != 0 && !self.kept.whole.contains_key(&id) {
            self.collect();
        }
        self.kept.whole.get(&id).cloned()
    }

    pub fn collect(&mut self) {
        let (end, most_bytes): (u64, usize) = (self.ring.end(), 2 * self.ring.bytes() as usize);
        while let Some(record) = self.ring.next_before(end) {
            self.kept.add(record, most_bytes);
        }
        self.ring.release();
    }
}

impl Kept {
    fn add(&mut self, record: &[u8], most_bytes: usize) {
        if let Ok(SnapshotPage { id, address, bytes }) = SnapshotPage::ref_from_bytes(record) {
            let pages: &mut Pages = self.partial.entry(*id).or_insert_with(|| {
                self.order.push_back(*id);
                Pages { start: *address, bytes: Vec::new() }
            });
            pages.bytes.reserve_exact(PAGE_BYTES);
            pages.bytes.extend_from_slice(bytes);
            self.bytes += PAGE_BYTES;
        } else if let Ok(end) = SnapshotEnd::read_from_bytes(record)
            && let Some(pages) = self.partial.remove(&end.id)
        {
            self.whole.insert(end.id, Arc::new(Snapshot { end, pages }));
        }
        while self.bytes > most_bytes
            && let Some(oldest) = self.order.pop_front()
        {
            self.bytes -= self.partial.remove(&oldest).map_or(0, |pages| pages.bytes.len());
            self.bytes -= self.whole.remove(&oldest).map_or(0, |snapshot| snapshot.pages.bytes.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::{FromZeros as _, IntoBytes as _};

    use super::*;

    #[test]
    fn pages_from_two_cpus_are_sorted_out_and_the_oldest_snapshot_gives_way() {
        let mut kept = Kept::default();
        let mut send = |id, address: Option<u64>| match address {
            Some(address) => kept.add(SnapshotPage { id, address, bytes: [id as u8; _] }.as_bytes(), 3 * PAGE_BYTES),
            None => kept.add(SnapshotEnd { id, ..SnapshotEnd::new_zeroed() }.as_bytes(), 3 * PAGE_BYTES),
        };
        for (id, address) in
            [(1, Some(0)), (1, None), (2, Some(0x1000)), (3, Some(0x9000)), (2, Some(0x2000)), (2, None)]
        {
            send(id, address);
        }
        assert_eq!(Vec::from_iter(kept.whole.keys()), [&2]);
        let words = [0xff8, 0x1000, 0x2ff8, 0x2ff9].map(|address| kept.whole[&2].pages.word(address) as u16);
        assert_eq!(words, [0, 0x202, 0x202, 0]);
    }
}
