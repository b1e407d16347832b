//! Each cgroup's latest syscalls, in a loop of its own that overwrites the oldest.
//!
//! Nothing goes through a ring: a call costs the agent nothing until someone asks for it, and a flood can
//! neither displace another container's calls nor lose its own newest. A call takes its slot on entry, so
//! one that never returns is there too. Loops are made of chunks, which are allocated on first use.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::helpers::generated;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap};
use tracelet_probes::memory::{From, Tail, at_most, atomic_add, now};
use tracelet_probes::records::syscall::{
    CALLS_PER_CHUNK, CHUNKS_PER_LOOP, CONTENT_LIMIT, CONTENT_ROOM, Call as Recorded, Chunk, ChunkKey, LOOPS, LoopHead,
    LoopSettings, Rule, SYSCALL_NUMBERS, capture,
};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::{Call, Object, Task, settings, syscall, tracepoint};

settings!(LoopSettings);

#[map]
static HEADS: HashMap<u64, LoopHead> = HashMap::with_max_entries(LOOPS, 0);
#[map]
static CHUNKS: HashMap<ChunkKey, Chunk> = HashMap::with_max_entries(LOOPS * CHUNKS_PER_LOOP as u32, BPF_F_NO_PREALLOC);
/// Never written: what a new chunk is copied from.
#[map]
static BLANK: Array<Chunk> = Array::with_max_entries(1, 0);
/// By task: the stamp of its call in progress, [`UNRECORDED`], or 0.
#[map]
static IN_PROGRESS: LruHashMap<usize, u64> = LruHashMap::with_max_entries(8192, 0);

/// In the place of a stamp: the call found no slot on entry, and has been counted as lost.
const UNRECORDED: u64 = u64::MAX;

/// Gives a sequence number of the loop that no other call has.
type TakeNumber = unsafe fn(head: *mut LoopHead) -> Option<u64>;

enum NoSlot {
    /// The agent wants nothing more of this cgroup.
    Closed,
    Lost,
}

// TP_PROTO(struct pt_regs *regs, long id)
#[tracepoint(in_task)]
fn call_entered(call: Call) {
    entered(call, fetch_number);
}

// TP_PROTO(struct pt_regs *regs, long ret)
#[tracepoint(in_task)]
fn call_returned(call: Call) {
    returned(call, fetch_number);
}

// The same two, for a kernel that refuses the former.
#[cfg(feature = "portable")]
#[tracepoint]
fn entered_in_turn(call: Call) {
    entered(call, take_number_in_turn);
}

#[cfg(feature = "portable")]
#[tracepoint]
fn returned_in_turn(call: Call) {
    returned(call, take_number_in_turn);
}

#[inline(always)]
fn entered(hooked: Call, take_number: TakeNumber) -> Option<()> {
    select::current_cgroup()?;
    let (task, registers, number): (Task, Object, i32) = (Task::current(), hooked.arg(0), hooked.arg(1));
    let (origin, rule) = wanted(task, number)?;
    let stamp: u64 = match append(origin, task, registers, number, take_number) {
        Ok((call, stamp)) => {
            read_contents(call, rule, None);
            publish(call, stamp);
            stamp
        }
        Err(NoSlot::Closed) => return None,
        Err(NoSlot::Lost) => {
            origin.first_seat().count_lost();
            UNRECORDED
        }
    };
    match IN_PROGRESS.get_ptr_mut(task.0.0) {
        // SAFETY: a map value that only this task writes.
        Some(current) => unsafe { *current = stamp },
        // Without the entry, the return takes a slot of its own.
        None => drop(IN_PROGRESS.insert(task.0.0, stamp, BPF_ANY.into())),
    }
    Some(())
}

#[inline(always)]
fn returned(hooked: Call, take_number: TakeNumber) -> Option<()> {
    select::current_cgroup()?;
    let (registers, result): (Object, i64) = (hooked.arg(0), hooked.arg(1));
    let (task, number) = (Task::current(), syscall::number(registers));
    // A return from a signal handler has put back registers that belong to no call.
    if number < 0 {
        return None;
    }
    let (origin, rule) = wanted(task, number)?;
    // SAFETY: a map value that only this task writes.
    let stamp = IN_PROGRESS.get_ptr_mut(task.0.0).map_or(0, |current| unsafe { current.replace(0) });
    let (key, place) = ChunkKey::of(origin.cgroup, stamp.wrapping_sub(1));
    let begun = CHUNKS.get_ptr_mut(key).map(|chunk| slot(chunk, place));
    // A call that began before the Trace, or slept until its slot was overwritten, is entered now.
    let (call, stamp) = match begun.filter(|call| stamp != 0 && call.stamp == stamp && call.number == number) {
        Some(call) => (call, stamp),
        None => {
            let appended = match append(origin, task, registers, number, take_number) {
                Ok(appended) => appended,
                // One with a stamp was counted on entry.
                Err(NoSlot::Lost) if stamp == 0 => {
                    origin.first_seat().count_lost();
                    return None;
                }
                Err(_) => return None,
            };
            if stamp != 0
                && let Some(head) = HEADS.get_ptr_mut(origin.cgroup)
            {
                // SAFETY: a map value. The call was counted on entry, and is to count once.
                unsafe { atomic_add(&raw mut (*head).lost, 1) };
            }
            appended
        }
    };
    // After an exec, the arguments point into memory that is gone.
    if rule.is_exec == 0 || result != 0 {
        read_contents(call, rule, Some(result));
    }
    (call.result, call.finished) = (result, 1);
    publish(call, stamp);
    Some(())
}

#[inline(always)]
fn wanted(task: Task, number: i32) -> Option<(Origin, &'static Rule)> {
    let [native, compatible] = &SETTINGS.get().rules;
    let rules = if syscall::is_32_bit(task) { compatible } else { native };
    // SAFETY: within the table.
    let rule = unsafe { rules.get_unchecked(at_most(number as u32 as usize, SYSCALL_NUMBERS - 1)) };
    if rule.skip != 0 {
        return None;
    }
    Some((if rule.is_exec != 0 { select::current_exec() } else { select::current() }?, rule))
}

/// Fills the loop's next slot, and gives the stamp that will make it valid.
#[inline(always)]
fn append(
    origin: Origin,
    task: Task,
    registers: Object,
    number: i32,
    take_number: TakeNumber,
) -> Result<(&'static mut Recorded, u64), NoSlot> {
    let head: *mut LoopHead =
        get_or_insert(&HEADS, &origin.cgroup, || Some(&const { LoopHead { next: 0, lost: 0, closed: 0 } }))
            .ok_or(NoSlot::Lost)?;
    // SAFETY: a map value.
    if unsafe { (*head).closed } != 0 {
        return Err(NoSlot::Closed);
    }
    // SAFETY: a map value.
    let sequence: u64 = unsafe { take_number(head) }.ok_or(NoSlot::Lost)?;
    let (key, place) = ChunkKey::of(origin.cgroup, sequence);
    let Some(chunk) = get_or_insert(&CHUNKS, &key, || BLANK.get(0)) else {
        // SAFETY: a map value.
        unsafe { atomic_add(&raw mut (*head).lost, 1) };
        return Err(NoSlot::Lost);
    };
    let call = slot(chunk, place);
    publish(call, 0);
    let (process, is_32_bit) = (task.process(), syscall::is_32_bit(task));
    (call.time, call.number, call.is_32_bit, call.finished) = (now(), number, is_32_bit.into(), 0);
    (call.pid, call.tid, call.comm) = (process.pid, process.tid, zerocopy::transmute!(process.comm));
    call.mount_namespace = task.mount_namespace_id() as u32;
    // SAFETY: takes no arguments.
    call.cpu = unsafe { generated::bpf_get_smp_processor_id() };
    for (index, argument) in call.arguments.iter_mut().enumerate() {
        *argument = syscall::argument(registers, index, is_32_bit) as u64;
    }
    call.contents.iter_mut().for_each(|content| content.len = 0);
    Ok((call, sequence + 1))
}

/// Reads what has not been read yet. Memory that was paged out on entry is there on return.
#[inline(always)]
fn read_contents(call: &mut Recorded, rule: &Rule, result: Option<i64>) {
    for (content, wanted) in call.contents.iter_mut().zip(&rule.captures) {
        if wanted.kind == 0 || content.len != 0 {
            continue;
        }
        let index = at_most(wanted.argument.into(), 4);
        // SAFETY: a call has six arguments.
        let (address, next) =
            unsafe { (*call.arguments.get_unchecked(index), *call.arguments.get_unchecked(index + 1)) };
        let (mut room, from) = (Tail::<CONTENT_ROOM>::new(&mut content.bytes), From::User(address as usize));
        let read = match (wanted.kind, result) {
            (capture::STRING, _) => room.push_string::<CONTENT_ROOM>(from),
            (capture::INPUT, _) => room.push_bytes::<{ CONTENT_LIMIT + 1 }>(from, next as usize),
            (_, Some(len @ 0..)) => room.push_bytes::<{ CONTENT_LIMIT + 1 }>(from, (len as u64).min(next) as usize),
            _ => None,
        };
        content.len = read.map_or(0, |len| len as u16 + 1);
    }
}

#[inline(always)]
fn get_or_insert<'a, K, V: 'a>(map: &HashMap<K, V>, key: &K, new: impl FnOnce() -> Option<&'a V>) -> Option<*mut V> {
    map.get_ptr_mut(key).or_else(|| {
        // Fails if another CPU was first, or the map is full; the second lookup tells which.
        let _ = map.insert(key, new()?, BPF_NOEXIST.into());
        map.get_ptr_mut(key)
    })
}

#[inline(always)]
fn slot(chunk: *mut Chunk, place: usize) -> &'static mut Recorded {
    // SAFETY: within a map value. The slot is this task's until the loop has come round.
    unsafe { &mut *chunk.cast::<Recorded>().add(at_most(place, CALLS_PER_CHUNK as usize - 1)) }
}

/// Sets the stamp, with no other write to the slot moved across it by the compiler.
#[inline(always)]
fn publish(call: &mut Recorded, stamp: u64) {
    // SAFETY: a valid reference.
    unsafe {
        core::arch::asm!("*(u64 *)({0} + 0) = {1}", in(reg) &raw mut call.stamp, in(reg) stamp, options(nostack))
    };
}

/// A [`TakeNumber`] of one instruction, which needs Linux 5.12.
///
/// # Safety
/// `head` is a map value.
#[inline(always)]
unsafe fn fetch_number(head: *mut LoopHead) -> Option<u64> {
    let mut value = 1;
    // SAFETY: the caller's promise. The BPF target of `core` has no atomic add.
    unsafe {
        let counter: *mut u64 = &raw mut (*head).next;
        core::arch::asm!("{1} = atomic_fetch_add((u64 *)({0} + 0), {1})", in(reg) counter, inout(reg) value, options(nostack));
    }
    Some(value)
}

/// A [`TakeNumber`] of plain atomic adds. A probe has its number if nobody else added between its two reads.
/// Otherwise it cannot tell which number is its own, leaves that one unused, and tries again.
///
/// Taking turns keeps that rare. A probe waits only briefly for its turn, since a hypervisor can stop the CPU
/// whose turn it is for milliseconds. All of this is in one word, so no barrier is needed.
///
/// # Safety
/// `head` is a map value.
#[cfg(feature = "portable")]
#[inline(always)]
unsafe fn take_number_in_turn(head: *mut LoopHead) -> Option<u64> {
    use tracelet_probes::records::syscall::ONE_TAKER;
    const WAITS: u32 = 64;
    const ATTEMPTS: u32 = 8;

    // SAFETY: the caller's promise.
    unsafe {
        let counter: *mut u64 = &raw mut (*head).next;
        atomic_add(counter, ONE_TAKER);
        for _ in 0..WAITS {
            if counter.read_volatile() / ONE_TAKER == 1 {
                break;
            }
            // Two that wait would otherwise keep each other out.
            atomic_add(counter, ONE_TAKER.wrapping_neg());
            atomic_add(counter, ONE_TAKER);
        }
        for _ in 0..ATTEMPTS {
            let number: u64 = counter.read_volatile() % ONE_TAKER;
            atomic_add(counter, 1);
            if counter.read_volatile() % ONE_TAKER == number + 1 {
                atomic_add(counter, ONE_TAKER.wrapping_neg());
                return Some(number);
            }
            atomic_add(&raw mut (*head).lost, 1);
        }
        atomic_add(counter, ONE_TAKER.wrapping_neg());
    }
    None
}
