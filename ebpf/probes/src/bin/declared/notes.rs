//! What the start of a call leaves for its end, and one tracepoint for another.

use core::mem::offset_of;

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::Call;
use tracelet_probes::call::{Context, register};
use tracelet_probes::memory::{as_number, at_most, now, read_user};
use tracelet_probes::records::declared::{self, BODY_BYTES, Declared, Probe, word};

use crate::reads;
use crate::room::{Room, copy, plan};
use crate::site::Site;

/// Where a goroutine has the upper end of its stack.
const STACK_TOP: usize = 8;
const DURATION: usize = word::DURATION as usize;

/// It has the time in the place of the duration.
#[repr(C)]
struct Note {
    words: [u64; word::COUNT],
    head: Declared,
}

/// The end of a record's head, and its body.
#[repr(C)]
struct Draft {
    unreadable: u32,
    used: u16,
    probe: u8,
    has_process: u8,
    body: [u8; BODY_BYTES],
}

// Not every call ends, so the oldest give way.
#[map]
static CALL_NOTES: LruHashMap<[u64; 3], Note> = LruHashMap::with_max_entries(declared::NOTES, 0);
#[map]
static CALL_DRAFTS: LruHashMap<[u64; 3], Draft> = LruHashMap::with_max_entries(declared::DRAFTS, 0);

#[inline(always)]
pub fn find_key(context: Context, index: usize, site: Site, room: &mut Room) -> Option<()> {
    let probe: &Probe = plan().probes.get(index)?;
    room.key = if site == Site::POINT || site == Site::SINCE {
        let read: u8 = if site == Site::POINT { probe.key } else { probe.since_key };
        [index as u64, reads::value(plan().reads.get(usize::from(read))?, site, room)?, 0]
    } else {
        key_of_call(context, index as u64, site, probe)?
    };
    Some(())
}

/// A call is known by where its frame is, which also tells nested calls apart. A jump with another stack pointer than
/// the entry had finds no note, and indeed is no tail call.
#[inline(always)]
fn key_of_call(context: Context, index: u64, site: Site, probe: &Probe) -> Option<[u64; 3]> {
    let call = Call::of_kprobe(context, 0);
    Some(if !site.has_registers() {
        [index, as_number(context.address()) as u64, 0]
    } else if !site.is_user() {
        [index, call.stack_pointer() + if site == Site::START { register::POPPED_BYTES } else { 0 }, 0]
    } else if probe.is_go == 0 {
        [index, call.stack_pointer(), bpf_get_current_pid_tgid()]
    } else {
        // A goroutine changes threads, and its stack moves as it grows.
        let depth: u64 = read_user::<u64>(call.goroutine() as usize + STACK_TOP)?.wrapping_sub(call.stack_pointer());
        [index | bpf_get_current_pid_tgid() >> 32 << 32, call.goroutine(), depth]
    })
}

/// For the end of a call that no Trace wants any more. Its note would be taken for that of the next call in its place.
#[inline(always)]
pub fn discard(context: Context, index: usize, site: Site, probe: &Probe) {
    // A removal takes a lock even if there is nothing to remove.
    if let Some(key) = key_of_call(context, index as u64, site, probe)
        && CALL_NOTES.get_ptr(&key).is_some()
    {
        let _ = CALL_NOTES.remove(&key);
    }
}

#[inline(always)]
fn draft_in(room: &mut Room) -> *mut Draft {
    (&raw mut room.record).wrapping_byte_add(offset_of!(Declared, unreadable)).cast()
}

#[inline(always)]
pub fn leave(room: &mut Room, has_draft: bool) -> Option<()> {
    if has_draft {
        // SAFETY: a record ends as a draft does, with more room.
        let draft: &Draft = unsafe { &*draft_in(room) };
        CALL_DRAFTS.insert(&room.key, draft, BPF_ANY.into()).ok()?;
    }
    room.words[DURATION] = now();
    // SAFETY: in a room too, the head follows the words.
    let note: &Note = unsafe { &*(&raw const *room).byte_add(offset_of!(Room, words)).cast() };
    CALL_NOTES.insert(&room.key, note, BPF_ANY.into()).ok()
}

#[inline(always)]
pub fn take(room: &mut Room, site: Site) -> Option<()> {
    // SAFETY: it is copied at once.
    let note: &Note = unsafe { CALL_NOTES.get(&room.key) }?;
    room.words[DURATION] = now().wrapping_sub(note.words[DURATION]);
    room.record.head = note.head;
    if site != Site::POINT {
        // SAFETY: there is room for the arguments.
        unsafe { copy(room.words.as_mut_ptr(), usize::from(word::ARGUMENTS) * 8, note.words.as_ptr() as usize) };
    }
    let _ = CALL_NOTES.remove(&room.key);
    Some(())
}

#[inline(always)]
pub fn take_draft(room: &mut Room) -> Option<()> {
    // SAFETY: it is copied at once.
    let draft: &Draft = unsafe { CALL_DRAFTS.get(&room.key) }?;
    let head: &mut Declared = &mut room.record.head;
    (head.unreadable, head.used, head.probe) = (draft.unreadable, draft.used, draft.probe);
    // SAFETY: a record has more room than a draft.
    unsafe {
        copy(room.record.body.as_mut_ptr(), at_most(draft.used.into(), BODY_BYTES), draft.body.as_ptr() as usize)
    };
    let _ = CALL_DRAFTS.remove(&room.key);
    Some(())
}
