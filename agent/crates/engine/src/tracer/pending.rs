//! Records of undecided cgroups, waiting for their container to be identified.

use rustc_hash::FxHashMap;

use crate::containers::CgroupId;

/// Past this total, only cgroups that hold little may add more, so one flood leaves room for the others.
const SHARED_BYTES: usize = 2 << 20;
const MODEST_BYTES: usize = 64 << 10;
pub const TOTAL_BYTES: usize = 3 << 20;
const CGROUPS: usize = 4096;

#[derive(Default)]
pub struct PendingRecord {
    /// The records, each preceded by its length.
    bytes: Vec<u8>,
    pub count: u64,
    /// Records that found no room.
    pub lost: u64,
}

impl PendingRecord {
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let (len, after) = rest.split_first_chunk()?;
            let (record, after) = after.split_at_checked(usize::from_ne_bytes(*len))?;
            rest = after;
            Some(record)
        })
    }
}

#[derive(Default)]
pub struct PendingRecords {
    cgroups: FxHashMap<CgroupId, PendingRecord>,
    bytes: usize,
}

impl PendingRecords {
    pub fn is_empty(&self) -> bool {
        self.cgroups.is_empty()
    }

    /// False when too many cgroups wait for even a count to be kept.
    pub fn hold(&mut self, cgroup: CgroupId, record: &[u8]) -> bool {
        if self.cgroups.len() >= CGROUPS && !self.cgroups.contains_key(&cgroup) {
            return false;
        }
        let waiting = self.cgroups.entry(cgroup).or_default();
        let limit = if waiting.bytes.len() < MODEST_BYTES { TOTAL_BYTES } else { SHARED_BYTES };
        let size = size_of::<usize>() + record.len();
        if self.bytes + size > limit {
            waiting.lost += 1;
        } else {
            waiting.bytes.extend_from_slice(&record.len().to_ne_bytes());
            waiting.bytes.extend_from_slice(record);
            waiting.count += 1;
            self.bytes += size;
        }
        true
    }

    /// Takes out the cgroups that no longer have to wait, oldest first.
    pub fn release(&mut self, is_decided: impl Fn(CgroupId) -> bool) -> Vec<(CgroupId, PendingRecord)> {
        let mut released: Vec<_> = self.cgroups.extract_if(|&cgroup, _| is_decided(cgroup)).collect();
        self.bytes -= released.iter().map(|(_, waiting)| waiting.bytes.len()).sum::<usize>();
        released.sort_unstable_by_key(|(cgroup, _)| *cgroup);
        released
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_leaves_room_for_a_quiet_cgroup() {
        let mut held = PendingRecords::default();
        for _ in 0..10_000 {
            held.hold(1, &[0; 1000]);
        }
        held.hold(2, b"first");
        held.hold(2, b"second");
        assert!(held.bytes <= TOTAL_BYTES);
        let quiet = held.release(|cgroup| cgroup == 2);
        assert_eq!(quiet[0].1.records().collect::<Vec<_>>(), [&b"first"[..], b"second"]);
        let flood = &held.release(|_| true)[0].1;
        assert!(flood.lost > 0 && flood.count + flood.lost == 10_000);
        assert!(held.is_empty() && held.bytes == 0);
    }
}
