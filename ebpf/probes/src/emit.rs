//! Hands records to the agent, and counts each one that does not fit.
//!
//! Each Trace has its own rings and counts. Undecided records have a ring and loss counts apart, so a stranger's new
//! pod can neither fill a Trace's ring nor change its totals.

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, RingBuf};
use tracelet_records::Header;
use tracelet_records::seats::LedgerKey;
use tracelet_records::selection::{LEDGER_ENTRIES, Ledger};

use crate::Task;
use crate::memory::{at_most, atomic_add, now};
use crate::seat::{BySeat, Origin, Seat, current};

/// Once the undecided ring is half full, the rest is kept for cgroups that have written less than this.
const MODEST_BYTES: u64 = 32 * 1024;
/// The kernel's header on each record, and the most that it pads.
const RECORD_OVERHEAD: u64 = 15;

// The agent chooses both sizes.
#[map]
static EVENTS_BY_SEAT: BySeat<RingBuf> = BySeat(RingBuf::with_byte_size(4096, 0));
#[map]
static UNDECIDED_BY_SEAT: BySeat<RingBuf> = BySeat(RingBuf::with_byte_size(4096, 0));
#[map]
static LEDGERS: HashMap<LedgerKey, Ledger> = HashMap::with_max_entries(LEDGER_ENTRIES, 0);

impl Origin {
    /// A header for this moment, with the task's mount namespace.
    #[inline(always)]
    pub fn header(self, task: Task) -> Header {
        Header { cgroup: self.cgroup, time: now(), mount_namespace: task.mount_namespace_id() }
    }

    /// Sends a whole record, which starts with a [`Header`], to each Trace.
    #[inline(always)]
    pub fn submit<T>(self, record: &T) {
        self.each(|seat| seat.submit(record));
    }

    /// Sends the first `len` bytes of a record to each Trace.
    #[inline(always)]
    pub fn submit_prefix<T>(self, record: &T, len: usize) {
        self.each(|seat| seat.submit_prefix(record, len));
    }

    /// Counts for each Trace an event that could not be recorded, as when a map is full.
    #[inline(always)]
    pub fn count_lost(self) {
        self.each(Seat::count_lost);
    }
}

impl Seat {
    #[inline(always)]
    pub fn submit<T>(self, record: &T) {
        self.submit_prefix(record, size_of::<T>());
    }

    #[inline(always)]
    pub fn submit_prefix<T>(self, record: &T, len: usize) {
        // SAFETY: within `record`.
        let bytes =
            unsafe { core::slice::from_raw_parts(core::ptr::from_ref(record).cast(), at_most(len, size_of::<T>())) };
        self.account(|destination| match destination {
            Destination::Selected => {
                EVENTS_BY_SEAT.of(self).is_some_and(|ring| self.output(ring, current!(self.state, ring_bytes), bytes))
            }
            Destination::Undecided(ledger) => UNDECIDED_BY_SEAT.of(self).is_some_and(|ring| {
                let ring_bytes: u64 = current!(self.state, undecided_ring_bytes);
                let is_modest = |ledger: *mut Ledger| {
                    // SAFETY: a map value.
                    unsafe { atomic_add(&raw mut (*ledger).bytes, bytes.len() as u64) };
                    current!(ledger, bytes) <= MODEST_BYTES
                };
                (ledger.is_none_or(is_modest) || ring.query(BPF_RB_AVAIL_DATA.into()) < ring_bytes / 2)
                    && self.output(ring, ring_bytes, bytes)
            }),
        });
    }

    #[inline(always)]
    pub fn count_lost(self) {
        self.account(|_| false);
    }

    /// How many events of selected cgroups it has lost so far.
    #[inline(always)]
    pub fn lost(self) -> u64 {
        current!(self.state, lost)
    }

    /// Whether its ring is three quarters full.
    #[inline(always)]
    pub fn is_crowded(self) -> bool {
        let is_crowded =
            |ring: &RingBuf| ring.query(BPF_RB_AVAIL_DATA.into()) > current!(self.state, ring_bytes) / 4 * 3;
        EVENTS_BY_SEAT.of(self).is_some_and(is_crowded)
    }

    /// Counts an event, and counts it as lost unless `send` succeeds.
    #[inline(always)]
    fn account(self, send: impl Fn(Destination) -> bool) {
        // SAFETY: each counter is a field of a map value.
        unsafe {
            if self.decided {
                atomic_add(&raw mut (*self.state).submitted, 1);
                if !send(Destination::Selected) {
                    atomic_add(&raw mut (*self.state).lost, 1);
                }
                return;
            }
            let ledger: Option<*mut Ledger> = self.ledger();
            if !send(Destination::Undecided(ledger)) {
                atomic_add(ledger.map_or(&raw mut (*self.state).unattributed, |ledger| &raw mut (*ledger).lost), 1);
            }
        }
    }

    #[inline(always)]
    fn ledger(self) -> Option<*mut Ledger> {
        let key = LedgerKey { cgroup: self.cgroup, run: self.run() };
        // This fails if there is one already, or the map is full; the lookup tells which. Looking first would be a
        // branch more for the verifier, in every turn of a loop.
        let _ = LEDGERS.insert(&key, &const { Ledger { bytes: 0, lost: 0 } }, BPF_NOEXIST.into());
        LEDGERS.get_ptr_mut(&key)
    }

    /// Wakes the reader if it sleeps, and each time the ring fills by another eighth. Its own timer collects the rest.
    #[inline(always)]
    fn output(self, ring: &RingBuf, ring_bytes: u64, bytes: &[u8]) -> bool {
        let before: u64 = ring.query(BPF_RB_AVAIL_DATA.into());
        let changed_bits: u64 = before ^ (before + bytes.len() as u64 + RECORD_OVERHEAD);
        let wakes: bool = (changed_bits & (ring_bytes / 8).wrapping_neg()) | current!(self.state, asleep) != 0;
        if !wakes {
            return ring.output::<[u8]>(bytes, BPF_RB_NO_WAKEUP.into()).is_ok();
        }
        // SAFETY: a field of a map value. Two CPUs may both wake the reader, which does no harm.
        unsafe { (&raw mut (*self.state).asleep).write_volatile(0) };
        ring.output::<[u8]>(bytes, BPF_RB_FORCE_WAKEUP.into()).is_ok()
    }
}

#[derive(Clone, Copy)]
enum Destination {
    Selected,
    /// With the cgroup's ledger, unless there is no room for one.
    Undecided(Option<*mut Ledger>),
}
