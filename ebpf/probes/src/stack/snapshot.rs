//! Sends the agent the part of a thread's stack that the probe could not unwind.

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_NO_WAKEUP, BPF_RB_RING_SIZE};
use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_probe_read_user};
use aya_ebpf::maps::{LruHashMap, RingBuf};
use tracelet_records::stack::{PAGE_BYTES, Rule, RuleKey, SnapshotEnd, SnapshotPage};

use crate::memory::{now, opaque, unbounded};

const PAGE: u64 = PAGE_BYTES as u64;
const MOST_PAGES: usize = 16;
/// How much is copied of a stack whose top is not known, such as a goroutine's.
const GUESSED_BYTES: u64 = 32 << 10;
/// A top that is further away belongs to another stack.
const LARGEST_STACK: u64 = 64 << 20;
/// A function that calls no other may keep this much below its stack pointer.
const RED_ZONE: u64 = 128;
/// Marks a key among the rules that only says that a snapshot was sent from its address. No code lies there.
const SENT: u64 = 1 << 63;

/// Gives the snapshot's id. `tops` are where the thread's stack may end.
#[inline(always)]
pub fn send(
    ring: &RingBuf,
    rules: &LruHashMap<RuleKey, Rule>,
    key: &mut RuleKey,
    end: &mut SnapshotEnd,
    tops: [u64; 2],
) -> Option<u64> {
    // The second half of the ring is kept from busy places, which would else crowd out the rare ones.
    if ring.query(BPF_RB_AVAIL_DATA.into()) > ring.query(BPF_RB_RING_SIZE.into()) / 2 {
        key.address |= SENT;
        rules.insert(&*key, &Rule::FRAME_POINTER, BPF_NOEXIST.into()).ok()?;
    }
    // SAFETY: takes no arguments.
    end.id = now() << 12 | u64::from(unsafe { bpf_get_smp_processor_id() }) & 0xfff;
    let sp: u64 = end.cursor.sp;
    let mut top: u64 = sp.wrapping_add(GUESSED_BYTES);
    for known in tops {
        top = unbounded(if known.wrapping_sub(sp) < LARGEST_STACK { known } else { top } as usize) as u64;
    }
    let mut address: u64 = sp.wrapping_sub(RED_ZONE) & !(PAGE - 1);
    for _ in 0..opaque(MOST_PAGES) {
        let mut entry = ring.reserve::<SnapshotPage>(0)?;
        let page: *mut SnapshotPage = entry.as_mut_ptr();
        // SAFETY: all of the entry is written. A page that the thread has never touched gives zeroes.
        unsafe {
            ((*page).id, (*page).address) = (end.id, address);
            bpf_probe_read_user((&raw mut (*page).bytes).cast(), PAGE as u32, address as _);
        }
        entry.submit(BPF_RB_NO_WAKEUP.into());
        address = address.wrapping_add(PAGE);
        if address > top {
            break;
        }
    }
    ring.output::<SnapshotEnd>(&*end, BPF_RB_NO_WAKEUP.into()).ok()?;
    Some(end.id)
}
