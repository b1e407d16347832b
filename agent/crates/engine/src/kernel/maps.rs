//! The maps that an object declares: fitting them to this machine, and the most memory that they can take.

use std::ops::Range;

use anyhow::Context as _;
use object::{Object as _, ObjectSection as _};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::object::{Build, parse};

const ARRAY: u32 = 2;
const PER_CPU_ARRAY: u32 = 6;
const LRU_HASH: u32 = 9;
const RING: u32 = 27;
const NO_PREALLOCATION: u32 = 1;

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

/// `struct bpf_map_def`, which aya-ebpf writes into the section `maps`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Definition {
    kind: u32,
    key_bytes: u32,
    value_bytes: u32,
    entries: u32,
    flags: u32,
    rest: [u32; 2],
}

impl Definition {
    fn fitted(self, cpus: Cpus) -> Self {
        let spare = if self.kind == LRU_HASH { LRU_ENTRIES_PER_CPU * cpus.online } else { 0 };
        Self { entries: self.entries + spare, ..self }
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

/// The kernel's memory for an object's maps when all are full, with rings at their declared size. It is that of
/// the portable build, which has all the maps of the other.
pub fn bytes_when_full(object: &[u8], cpus: Cpus) -> anyhow::Result<u64> {
    // Embedded bytes are not aligned for the parser.
    let aligned: Vec<u8> = Build::Portable.within(object).unwrap_or(object).to_vec();
    Ok(definitions(&aligned)?.iter().map(|(_, definition)| definition.fitted(cpus).bytes_when_full(cpus)).sum())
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
    fn only_lru_maps_grow_and_only_with_the_online_cpus() {
        let (declared, mut fitted) = (object("execsnoop"), object("execsnoop"));
        fit(&mut fitted, Cpus { possible: 240, online: 64 }, false).unwrap();
        let pairs = definitions(&declared).unwrap().into_iter().zip(definitions(&fitted).unwrap());
        let growth = pairs.map(|((_, before), (_, after))| (after.kind, after.entries - before.entries));
        assert_eq!(growth.filter(|(_, more)| *more > 0).collect::<Vec<_>>(), [(LRU_HASH, 64 * 128)]);
    }

    #[test]
    fn full_tables_and_cpus_that_are_only_possible_take_memory() {
        let calls = u64::from(LOOPS) * CALLS_PER_LOOP * size_of::<Call>() as u64;
        assert!((calls..calls * 5 / 4).contains(&bytes_when_full(&object("traceloop"), SMALL).unwrap()));
        let execsnoop = |cpus| bytes_when_full(&object("execsnoop"), cpus).unwrap();
        assert!(execsnoop(Cpus { possible: 240, ..SMALL }) > execsnoop(SMALL) + (4 << 20));
    }
}
