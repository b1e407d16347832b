//! Records of undecided cgroups, waiting for their container to be identified.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::containers::CgroupId;

/// Past this total, only cgroups that hold little may add more, so one flood leaves room for the others.
const SHARED_BYTES: usize = 2 << 20;
const MODEST_BYTES: usize = 64 << 10;
pub const TOTAL_BYTES: usize = 3 << 20;
const CGROUPS: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
struct OfCgroup {
    /// The records, each preceded by its length.
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    count: u64,
    /// Records that found no room.
    lost: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PendingRecords {
    cgroups: BTreeMap<CgroupId, OfCgroup>,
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

    /// The oldest cgroup that no longer has to wait.
    pub fn first_decided(&self, is_decided: impl Fn(CgroupId) -> bool) -> Option<CgroupId> {
        self.cgroups.keys().copied().find(|&cgroup| is_decided(cgroup))
    }

    /// Takes out a cgroup's records, oldest first, until `take` answers that it has had enough. True if none is left.
    pub fn release(&mut self, cgroup: CgroupId, mut take: impl FnMut(&[u8]) -> bool) -> bool {
        let Some(waiting) = self.cgroups.get_mut(&cgroup) else { return true };
        let (mut rest, mut wants_more): (&[u8], bool) = (&waiting.bytes, true);
        while wants_more
            && let Some((len, after)) = rest.split_first_chunk()
            && let Some((record, after)) = after.split_at_checked(usize::from_ne_bytes(*len))
        {
            (rest, waiting.count, wants_more) = (after, waiting.count - 1, take(record));
        }
        let taken: usize = waiting.bytes.len() - rest.len();
        waiting.bytes.drain(..taken);
        self.bytes -= taken;
        wants_more || waiting.count == 0
    }

    /// Forgets a cgroup, and gives the number of its records that were never released.
    pub fn remove(&mut self, cgroup: CgroupId) -> u64 {
        let waiting: OfCgroup = self.cgroups.remove(&cgroup).unwrap_or_default();
        self.bytes -= waiting.bytes.len();
        waiting.count + waiting.lost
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
        assert_eq!(held.first_decided(|cgroup| cgroup == 2), Some(2));
        let mut quiet = Vec::new();
        let mut release_one = || {
            held.release(2, |record| {
                quiet.push(record.to_vec());
                false
            })
        };
        assert_eq!([release_one(), release_one()], [false, true]);
        assert_eq!(quiet, [&b"first"[..], b"second"]);
        assert_eq!([held.remove(2), held.remove(1)], [0, 10_000]);
        assert!(held.is_empty() && held.bytes == 0);
    }
}
