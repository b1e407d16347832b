//! The maps that an object declares: fitting them to this machine, and the most memory that they can take.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Context as _;
use object::{Object as _, ObjectSection as _, ObjectSymbol as _};
use serde::{Deserialize, Serialize};
use tracelet_records::seats::BY_SEAT;
use tracelet_records::stack::SNAPSHOT_RING_BYTES;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::object::{Build, parse};
use super::seat::STACK_MAPS;

const ARRAY: u32 = 2;
const PERF_EVENT_ARRAY: u32 = 4;
const PER_CPU_ARRAY: u32 = 6;
const LRU_HASH: u32 = 9;
const ARRAY_OF_MAPS: u32 = 12;
const RING: u32 = 27;
const NO_PREALLOCATION: u32 = 1;
const MAPPABLE: u32 = 1 << 10;
/// Without it, an array of perf events drops those that were put through a descriptor when that is closed.
const PRESERVE_ENTRIES: u32 = 1 << 11;

/// Each CPU takes this many of an LRU map's free entries for itself. When the rest are too few, the
/// kernel evicts live entries, however empty the map is.
const LRU_ENTRIES_PER_CPU: u32 = 128;
const HASH_ENTRY_OVERHEAD: u64 = 56;
const BUCKET_BYTES: u64 = 16;
/// What a map without preallocation keeps ready on each CPU.
const ALLOCATOR_CACHE_BYTES: u64 = 32 << 10;

/// How many CPUs a machine has, on which the size of per-CPU maps depends.
#[derive(Clone, Copy)]
pub struct Cpus {
    /// Includes the CPUs that could be plugged in, which on a virtual machine may be hundreds.
    pub possible: u64,
    /// Those that are running now.
    pub online: u32,
}

impl Cpus {
    /// Counts this machine's.
    pub fn of_machine() -> anyhow::Result<Self> {
        let possible = aya::util::nr_cpus().map_err(|(_, error)| error).context("counting the CPUs")?;
        Ok(Self { possible: possible.try_into()?, online: online_cpus()?.len().try_into()? })
    }
}

pub fn online_cpus() -> anyhow::Result<Vec<u32>> {
    aya::util::online_cpus().map_err(|(_, error)| error).context("listing the CPUs")
}

/// The size of an LRU map that is sure to hold this many.
pub(super) fn lru_entries(entries: u32, cpus: Cpus) -> u32 {
    entries + LRU_ENTRIES_PER_CPU * cpus.online
}

/// Room for a quarter of a second in which each CPU sends a snapshot with every sample.
pub fn snapshot_ring_bytes(cpus: Cpus) -> u32 {
    (cpus.online.min(64).next_power_of_two() << 18).max(SNAPSHOT_RING_BYTES)
}

/// `struct bpf_map_def`, which aya-ebpf writes into the section `maps`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct Definition {
    pub kind: u32,
    pub key_bytes: u32,
    pub value_bytes: u32,
    pub entries: u32,
    pub flags: u32,
    #[serde(skip)]
    rest: [u32; 2],
}

impl Definition {
    const fn array(kind: u32, value_bytes: u32, entries: u32, flags: u32) -> Self {
        Self { kind, key_bytes: 4, value_bytes, entries, flags, rest: [0; 2] }
    }

    pub const fn of_maps(entries: u32) -> Self {
        Self::array(ARRAY_OF_MAPS, 4, entries, 0)
    }

    pub const fn of_perf_events(entries: u32) -> Self {
        Self::array(PERF_EVENT_ARRAY, 4, entries, PRESERVE_ENTRIES)
    }

    /// Memory that a process can map.
    #[cfg_attr(test, expect(dead_code, reason = "tests keep their memory in files"))]
    pub const fn of_blocks(block_bytes: u32, blocks: u32) -> Self {
        Self::array(ARRAY, block_bytes, blocks, MAPPABLE)
    }

    pub fn with_entries(self, entries: u32) -> Self {
        Self { entries, ..self }
    }

    fn fitted(self, cpus: Cpus) -> Self {
        self.with_entries(match (self.kind, self.entries) {
            (LRU_HASH, entries) => lru_entries(entries, cpus),
            (RING, SNAPSHOT_RING_BYTES) => snapshot_ring_bytes(cpus),
            (_, entries) => entries,
        })
    }

    fn bytes_when_full(self, cpus: Cpus) -> u64 {
        let entries = u64::from(self.entries);
        let [key, value] = [self.key_bytes, self.value_bytes].map(|bytes| u64::from(bytes).next_multiple_of(8));
        let (entry, buckets) = (HASH_ENTRY_OVERHEAD + key + value, entries.next_power_of_two() * BUCKET_BYTES);
        match self.kind {
            RING => entries,
            ARRAY => entries * value,
            PER_CPU_ARRAY => entries * value * cpus.possible,
            _ if self.flags & NO_PREALLOCATION == 0 => (entries + cpus.possible) * entry + buckets,
            _ => entries * entry.next_power_of_two() + buckets + ALLOCATOR_CACHE_BYTES * u64::from(cpus.online),
        }
    }
}

/// Each definition with its place in the object.
fn definitions(object: &[u8]) -> anyhow::Result<Vec<(Range<usize>, Definition)>> {
    let file = parse(object)?;
    let (start, bytes) = file.section_by_name("maps").and_then(|section| section.file_range()).unwrap_or_default();
    let places = (usize::try_from(start)?..usize::try_from(start + bytes)?).step_by(size_of::<Definition>());
    let read = |at: usize| {
        let place = at..at + size_of::<Definition>();
        Some((place.clone(), Definition::read_from_bytes(object.get(place)?).ok()?))
    };
    places.map(read).collect::<Option<_>>().context("the probe's maps are cut short")
}

/// Enlarges LRU maps, so that they hold as many entries as they declare. `preallocate` is for a kernel whose
/// allocator a tracing program must not call; a full map takes no more memory that way.
pub fn fit(object: &mut [u8], cpus: Cpus, preallocate: bool) -> anyhow::Result<()> {
    let forbidden: u32 = if preallocate { NO_PREALLOCATION } else { 0 };
    for (place, definition) in definitions(object)? {
        let fitted = Definition { flags: definition.flags & !forbidden, ..definition.fitted(cpus) };
        object[place].copy_from_slice(fitted.as_bytes());
    }
    Ok(())
}

/// Takes out the definitions of the maps that each seat has for itself, by their names without the ending. aya cannot
/// make a map of such maps, so a small array stands in for each until the loader replaces it.
pub(super) fn take_those_by_seat(object: &mut [u8]) -> anyhow::Result<BTreeMap<String, Definition>> {
    let file = parse(object)?;
    let Some(section) = file.section_by_name("maps") else { return Ok(BTreeMap::new()) };
    let names: BTreeMap<usize, String> = file
        .symbols()
        .filter(|symbol| symbol.section_index() == Some(section.index()))
        .filter_map(|symbol| {
            let place: u64 = section.file_range()?.0 + symbol.address();
            Some((place.try_into().ok()?, symbol.name().ok()?.strip_suffix(BY_SEAT)?.into()))
        })
        .collect();
    let mut taken: BTreeMap<String, Definition> = BTreeMap::new();
    for (place, definition) in definitions(object)? {
        if let Some(name) = names.get(&place.start) {
            taken.insert(name.clone(), definition);
            object[place].copy_from_slice(Definition::array(ARRAY, 4, 1, 0).as_bytes());
        }
    }
    Ok(taken)
}

/// The kernel's memory for an object's maps when all are full, with rings at their declared size. It is that of
/// the portable build, which has all the maps of the other.
pub fn bytes_when_full(object: &[u8], cpus: Cpus) -> anyhow::Result<u64> {
    // Embedded bytes are not aligned for the parser.
    let aligned: Vec<u8> = Build::Portable.within(object).unwrap_or(object).to_vec();
    Ok(definitions(&aligned)?.iter().map(|(_, definition)| definition.fitted(cpus).bytes_when_full(cpus)).sum())
}

/// The part of that which a seat takes only once its Trace asks for stacks.
pub fn stacks_when_full(object: &[u8], cpus: Cpus) -> anyhow::Result<u64> {
    let by_seat = take_those_by_seat(&mut Build::Portable.within(object).unwrap_or(object).to_vec())?;
    let definitions = STACK_MAPS.iter().filter_map(|name| by_seat.get(*name));
    Ok(definitions.map(|definition| definition.fitted(cpus).bytes_when_full(cpus)).sum())
}

#[cfg(test)]
mod tests {
    use tracelet_records::syscall::{CALLS_PER_LOOP, Call, LOOPS};

    use super::*;

    const SMALL: Cpus = Cpus { possible: 2, online: 2 };

    fn object(probe: &str) -> Vec<u8> {
        std::fs::read(format!("{}/{probe}", env!("OUT_DIR"))).unwrap()
    }

    #[test]
    fn every_probe_declares_only_maps_whose_size_is_understood() {
        for file in std::fs::read_dir(env!("OUT_DIR")).unwrap() {
            let probe = file.unwrap().file_name().into_string().unwrap();
            for (_, Definition { kind, .. }) in definitions(&object(&probe)).unwrap() {
                assert!([1, ARRAY, PER_CPU_ARRAY, LRU_HASH, RING].contains(&kind), "{probe}: {kind}");
            }
        }
    }

    #[test]
    fn only_lru_maps_and_the_ring_of_snapshots_grow_and_only_with_the_online_cpus() {
        let (declared, mut fitted) = (object("execsnoop"), object("execsnoop"));
        fit(&mut fitted, Cpus { possible: 240, online: 64 }, false).unwrap();
        let pairs = definitions(&declared).unwrap().into_iter().zip(definitions(&fitted).unwrap());
        let growth = pairs.map(|((_, before), (_, after))| (after.kind, after.entries - before.entries));
        let growth: std::collections::BTreeSet<_> = growth.filter(|(_, more)| *more > 0).collect();
        assert_eq!(growth, [(LRU_HASH, 64 * 128), (RING, 14 << 20)].into());
    }

    #[test]
    fn full_tables_and_cpus_that_are_only_possible_take_memory() {
        let calls = u64::from(LOOPS) * CALLS_PER_LOOP * size_of::<Call>() as u64;
        assert!((calls..calls * 5 / 4).contains(&bytes_when_full(&object("traceloop"), SMALL).unwrap()));
        let execsnoop = |cpus| bytes_when_full(&object("execsnoop"), cpus).unwrap();
        assert!(execsnoop(Cpus { possible: 240, ..SMALL }) > execsnoop(SMALL) + (4 << 20));
    }
}
