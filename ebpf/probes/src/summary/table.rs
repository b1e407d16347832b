//! The table in which a summary gadget counts. The engine's `gadgets::summary::table` empties it.

use crate::memory::atomic_add;
use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::maps::HashMap;

/// Declares the maps `TABLE` and `WAITING`, `table_for` to choose between them, and `slot` to begin a key.
///
/// Undecided cgroups count in `WAITING`, so that the new pod of another namespace cannot fill `TABLE`.
#[macro_export]
macro_rules! tables {
    ($key:ty, $value:ty, $entries:expr, $flags:expr) => {
        #[aya_ebpf::macros::map]
        static TABLE: aya_ebpf::maps::HashMap<$key, $value> =
            aya_ebpf::maps::HashMap::with_max_entries($entries, $flags);
        #[aya_ebpf::macros::map]
        static WAITING: aya_ebpf::maps::HashMap<$key, $value> =
            aya_ebpf::maps::HashMap::with_max_entries($entries / 4, $flags);

        #[inline(always)]
        fn table_for(decided: bool) -> &'static aya_ebpf::maps::HashMap<$key, $value> {
            if decided { &TABLE } else { &WAITING }
        }

        #[unsafe(link_section = ".data.epoch")]
        #[unsafe(no_mangle)]
        static EPOCH: $crate::memory::Live<u64> = $crate::memory::Live::zeroed();

        #[inline(always)]
        fn slot(cgroup: u64) -> $crate::records::summary::Slot {
            // SAFETY: the reference is valid. The read is volatile because the agent changes the value.
            $crate::records::summary::Slot { cgroup, epoch: unsafe { core::ptr::read_volatile(EPOCH.get()) } }
        }
    };
}

/// The counters that a row's value starts with.
pub struct Counters<V>(*mut V);

impl<V> Counters<V> {
    #[inline(always)]
    pub fn add(&self, index: usize, amount: u64) {
        // SAFETY: a map value, and the verifier checks that the index is within it.
        unsafe { atomic_add(self.0.cast::<u64>().add(index), amount) };
    }
}

/// The row for `key`. `begin` gives a new row's value, with its counters at zero. `None` if the table is full.
#[inline(always)]
pub fn row<K, V, B: core::borrow::Borrow<V>>(
    table: &HashMap<K, V>,
    key: &K,
    begin: impl FnOnce() -> Option<B>,
) -> Option<Counters<V>> {
    if let Some(value) = table.get_ptr_mut(key) {
        return Some(Counters(value));
    }
    // Fails if another CPU was first, or the table is full; the second lookup tells which.
    let _ = table.insert(key, begin()?, BPF_NOEXIST.into());
    table.get_ptr_mut(key).map(Counters)
}
