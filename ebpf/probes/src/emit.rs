//! Hands records to the agent, and counts each one that does not fit.
//!
//! Undecided records have their own ring and their own loss counts, so a stranger's new pod can neither
//! fill this Trace's ring nor change its totals.

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, PerCpuArray, RingBuf};
use tracelet_records::Header;
use tracelet_records::selection::{LEDGER_ENTRIES, LOST_SELECTED, LOST_UNATTRIBUTED, Ledger};

use crate::Task;
use crate::memory::{at_most, atomic_add, now};
use crate::select::{Origin, mode};

/// Once the undecided ring is half full, the rest is kept for cgroups that have written less than this.
const MODEST_BYTES: u64 = 32 * 1024;
/// The kernel's header on each record, and the most that it pads.
const RECORD_OVERHEAD: u64 = 15;

// The loader sets both sizes.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
static UNDECIDED: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
static LEDGERS: HashMap<u64, Ledger> = HashMap::with_max_entries(LEDGER_ENTRIES, 0);
/// How many records of selected cgroups have arisen, whether or not they fitted.
#[unsafe(link_section = ".data.submitted")]
#[unsafe(no_mangle)]
static mut SUBMITTED: u64 = 0;
/// Set by the reader before it sleeps, and cleared by the record that wakes it.
#[unsafe(link_section = ".data.asleep")]
#[unsafe(no_mangle)]
static mut READER_ASLEEP: u64 = 0;
#[map]
static LOST: PerCpuArray<u64> = PerCpuArray::with_max_entries(2, 0);

impl Origin {
    /// A header for this moment, with the task's mount namespace.
    #[inline(always)]
    pub fn header(self, task: Task) -> Header {
        Header { cgroup: self.cgroup, time: now(), mount_namespace: task.mount_namespace_id() }
    }

    /// Sends a whole record, which starts with a [`Header`].
    #[inline(always)]
    pub fn submit<T>(self, record: &T) {
        self.submit_prefix(record, size_of::<T>());
    }

    /// Sends the first `len` bytes of a record.
    #[inline(always)]
    pub fn submit_prefix<T>(self, record: &T, len: usize) {
        let sent = if self.decided {
            count_submitted();
            output(&EVENTS, mode!(ring_bytes), record, len)
        } else {
            self.may_write_undecided(len) && output(&UNDECIDED, mode!(undecided_ring_bytes), record, len)
        };
        if !sent {
            self.count_not_sent();
        }
    }

    /// Counts an event that could not be recorded, as when a map is full.
    #[inline(always)]
    pub fn count_lost(self) {
        if self.decided {
            count_submitted();
        }
        self.count_not_sent();
    }

    #[inline(always)]
    fn count_not_sent(self) {
        let counter = if self.decided {
            LOST.get_ptr_mut(LOST_SELECTED)
        } else {
            // SAFETY: only the field's address is taken.
            let own = self.ledger().map(|ledger| unsafe { &raw mut (*ledger).lost });
            own.or_else(|| LOST.get_ptr_mut(LOST_UNATTRIBUTED))
        };
        if let Some(counter) = counter {
            // SAFETY: a map value. Atomic also per CPU, where another program may interrupt this one.
            unsafe { atomic_add(counter, 1) };
        }
    }

    #[inline(always)]
    fn may_write_undecided(self, len: usize) -> bool {
        let Some(ledger) = self.ledger() else { return true };
        // SAFETY: a map value.
        let written = unsafe {
            atomic_add(&raw mut (*ledger).bytes, len as u64);
            (*ledger).bytes
        };
        written <= MODEST_BYTES
            || UNDECIDED.query(BPF_RB_AVAIL_DATA.into()) < u64::from(mode!(undecided_ring_bytes) / 2)
    }

    #[inline(always)]
    fn ledger(self) -> Option<*mut Ledger> {
        LEDGERS.get_ptr_mut(self.cgroup).or_else(|| {
            // Fails if another CPU was first, or the map is full; the second lookup tells which.
            let _ = LEDGERS.insert(self.cgroup, Ledger::default(), BPF_NOEXIST.into());
            LEDGERS.get_ptr_mut(self.cgroup)
        })
    }
}

#[inline(always)]
fn count_submitted() {
    // SAFETY: a global is a map value.
    unsafe { atomic_add(&raw mut SUBMITTED, 1) };
}

/// Whether this is the first record since the reader went to sleep. Two CPUs may both find so, which does no harm.
#[inline(always)]
fn ends_sleep() -> bool {
    // SAFETY: a global is a map value. Access is volatile because the agent writes it too.
    unsafe {
        let asleep: bool = (&raw const READER_ASLEEP).read_volatile() != 0;
        if asleep {
            (&raw mut READER_ASLEEP).write_volatile(0);
        }
        asleep
    }
}

/// Wakes the reader if it sleeps, and each time the ring fills by another eighth. Its own timer collects the rest.
#[inline(always)]
fn output<T>(ring: &RingBuf, ring_bytes: u32, record: &T, len: usize) -> bool {
    let before = ring.query(BPF_RB_AVAIL_DATA.into());
    let crosses = before ^ (before + len as u64 + RECORD_OVERHEAD) >= u64::from(ring_bytes / 8);
    let flags = if ends_sleep() || crosses { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    // SAFETY: within `record`.
    let bytes =
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(record).cast::<u8>(), at_most(len, size_of::<T>())) };
    ring.output::<[u8]>(bytes, flags.into()).is_ok()
}
