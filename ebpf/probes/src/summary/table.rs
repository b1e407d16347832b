//! The table in which a summary gadget counts. The engine's `gadgets::summary::table` empties it.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::maps::HashMap;

use crate::memory::atomic_add;
use crate::records::summary::Slot;
use crate::seat::{Seat, current};

/// Declares each seat's maps `TABLE` and `WAITING`, and `table_of` to choose between them.
///
/// Undecided cgroups count in `WAITING`, so that the new pod of another namespace cannot fill `TABLE`.
#[macro_export]
macro_rules! tables {
    ($key:ty, $value:ty, $entries:expr, $flags:expr) => {
        #[inline(always)]
        fn table_of(seat: $crate::seat::Seat) -> Option<&'static aya_ebpf::maps::HashMap<$key, $value>> {
            use aya_ebpf::macros::map;
            use aya_ebpf::maps::HashMap;
            use $crate::seat::BySeat;

            #[map]
            static TABLE_BY_SEAT: BySeat<HashMap<$key, $value>> = BySeat(HashMap::with_max_entries($entries, $flags));
            #[map]
            static WAITING_BY_SEAT: BySeat<HashMap<$key, $value>> =
                BySeat(HashMap::with_max_entries($entries / 4, $flags));
            if seat.decided { TABLE_BY_SEAT.of(seat) } else { WAITING_BY_SEAT.of(seat) }
        }
    };
}

/// What every key begins with.
#[inline(always)]
pub fn slot(seat: Seat) -> Slot {
    Slot { cgroup: seat.cgroup, epoch: current!(seat.state, epoch) }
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

/// The row for `key`, which is added as `blank` if there is none. `None` if the table is full.
#[inline(always)]
pub fn row<K, V>(table: Option<&HashMap<K, V>>, key: &K, blank: &V) -> Option<Counters<V>> {
    existing_row(table, key).or_else(|| new_row(table, key, blank))
}

#[inline(always)]
pub fn existing_row<K, V>(table: Option<&HashMap<K, V>>, key: &K) -> Option<Counters<V>> {
    table?.get_ptr_mut(key).map(Counters)
}

/// The counters of `blank` must be zero.
#[inline(always)]
pub fn new_row<K, V>(table: Option<&HashMap<K, V>>, key: &K, blank: &V) -> Option<Counters<V>> {
    // Fails if another CPU was first, or the table is full; the lookup tells which.
    let _ = table?.insert(key, blank, BPF_NOEXIST.into());
    existing_row(table, key)
}
