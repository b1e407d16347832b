//! The bytes of TCP connections, and the plaintext of the TLS sessions on them. The agent parses both.
//!
//! Packets have a connection's bytes whichever call has sent them, and their numbers tell exactly what is missing.
#![no_std]
#![no_main]

mod tls;
mod wire;

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::memory::{now, unbounded};
use tracelet_probes::records::requests::{CONNECTIONS, Mute, PIECE_BYTES, PIECES, RequestSettings, Segment, flag};
use tracelet_probes::select::Origin;
use tracelet_probes::slots::Slots;

tracelet_probes::settings!(RequestSettings);
tracelet_probes::packet_programs!(wire::Wire);

/// What is sent of a long segment while the ring is crowded. It is mostly part of a body, whose length is all that counts.
const CROWDED_BYTES: usize = 2048;

#[repr(C)]
struct Record {
    segment: Segment,
    bytes: [u8; PIECE_BYTES],
}

#[map]
static SLOTS: Slots<Record> = Slots::new();
#[map]
static MUTED: LruHashMap<u64, Mute> = LruHashMap::with_max_entries(CONNECTIONS, 0);

#[inline(always)]
fn is_muted(id: u64, is_incoming: bool, position: u32, length: u32) -> bool {
    // SAFETY: the value is read at once.
    unsafe { MUTED.get(&id) }.is_some_and(|mute| mute.covers(is_incoming, position, length) && now() < mute.until)
}

/// Sends a segment in pieces. `copy` fills one from an offset on, and gives how many bytes it has copied.
#[inline(always)]
fn submit(origin: Origin, record: &mut Record, copy: impl Fn(u32, &mut [u8; PIECE_BYTES]) -> Option<usize>) {
    const OF_LAST_PIECE: u32 = flag::LAST | flag::CLOSED | flag::RESET;
    let (length, flags): (u32, u32) = (record.segment.length, record.segment.flags);
    let (seat, mut done): (_, u32) = (origin.first_seat(), 0);
    record.segment.lost = seat.lost();
    let is_crowded: bool = length > PIECE_BYTES as u32 && seat.is_crowded();
    for pieces_left in (0..PIECES).rev() {
        let copied: usize = if done < length { copy(done, &mut record.bytes).unwrap_or(0) } else { 0 };
        let left: u32 = length - done;
        // The last piece stands for all that is left.
        let is_last: bool = pieces_left == 0 || copied == 0 || copied as u32 >= left;
        if is_last || is_crowded {
            let shown: usize = if is_last { copied } else { CROWDED_BYTES };
            (record.segment.length, record.segment.flags) = (left, record.segment.flags | flags & OF_LAST_PIECE);
            return seat.submit_prefix(record, size_of::<Segment>() + shown);
        }
        (record.segment.length, record.segment.flags) = (copied as u32, record.segment.flags & !OF_LAST_PIECE);
        seat.submit_prefix(record, size_of::<Segment>() + copied);
        record.segment.position = record.segment.position.wrapping_add(copied as u32);
        record.segment.flags &= !flag::FIRST;
        done = unbounded(done as usize + copied) as u32;
    }
}
