//! Samples allocations, and keeps each until it is freed. There is a program for each signature of an allocator.
#![no_std]
#![no_main]

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::helpers::generated::{bpf_get_current_pid_tgid, bpf_get_prandom_u32};
use aya_ebpf::macros::{map, uprobe, uretprobe};
use aya_ebpf::maps::{HashMap, LruHashMap};
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use tracelet_probes::call::Context;
use tracelet_probes::memory::read_user_or_zero;
use tracelet_probes::records::memory::{ALLOCATIONS, Allocation, AllocationKey, LeakSettings, Site, SiteKey, heap};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::image;
use tracelet_probes::stack::registers::Saved;
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Call, Task, field, settings};

settings!(LeakSettings);
tracelet_probes::tables!(SiteKey, Site, 4096, 0);
tracelet_probes::stacks!(true);

/// A thread's call of an allocator.
#[derive(Clone, Copy)]
#[repr(C)]
struct Asking {
    /// 0 unless it is sampled.
    bytes: u64,
    /// Where the address is written, if it is not returned.
    result_at: u64,
    stack_pointer: u64,
    /// One allocator may call another, and only the outermost counts.
    depth: u64,
}

#[map]
static ASKING: LruHashMap<u64, Asking> = LruHashMap::with_max_entries(8192, 0);
#[map]
static OUTSTANDING: HashMap<AllocationKey, Allocation> = HashMap::with_max_entries(ALLOCATIONS, 0);

#[inline(always)]
fn thread() -> u64 {
    // SAFETY: takes no arguments.
    unsafe { bpf_get_current_pid_tgid() }
}

#[inline(always)]
fn key_of(address: u64) -> AllocationKey {
    let task = Task::current();
    let stack_start: u64 = task.memory().load(field!("mm_struct.start_stack"));
    AllocationKey { heap: heap(task.pid_at(select::node_pid_level()), stack_start), address }
}

#[inline(always)]
fn release(address: u64) {
    let key: AllocationKey = key_of(address);
    // A removal takes a lock even if there is nothing to remove.
    if OUTSTANDING.get_ptr(&key).is_some() {
        let _ = OUTSTANDING.remove(&key);
    }
}

#[inline(always)]
fn ask(size: u64, result_at: u64) {
    let stack_pointer: u64 = Saved::of_current().stack_pointer();
    // SAFETY: only this thread uses its entry.
    match ASKING.get_ptr_mut(&thread()).map(|outer| unsafe { &mut *outer }) {
        Some(outer) if outer.depth > 0 && stack_pointer <= outer.stack_pointer => outer.depth += 1,
        known => {
            // A small allocation is sampled in proportion to its size, and then stands for the others.
            let period: u64 = SETTINGS.get().sample_bytes.max(1).into();
            // SAFETY: takes no arguments.
            let is_sampled: bool = u64::from(unsafe { bpf_get_prandom_u32() }) % period < size;
            let asking =
                Asking { bytes: if is_sampled { size.max(period) } else { 0 }, result_at, stack_pointer, depth: 1 };
            match known {
                Some(earlier) => *earlier = asking,
                None => drop(ASKING.insert(&thread(), &asking, BPF_ANY.into())),
            }
        }
    }
}

macro_rules! on_entry {
    ($($name:ident: |$argument:ident| $body:expr,)*) => {$(
        #[uprobe]
        fn $name(context: ProbeContext) {
            tracelet_probes::call::keep_own_stack();
            if select::current_cgroup().is_some() {
                let call = Call::of_kprobe(Context::of(context.as_ptr()), 0);
                let $argument = |index: usize| -> u64 { call.arg(index) };
                $body
            }
        }
    )*};
}

on_entry! {
    in_malloc: |argument| ask(argument(0), 0),
    in_calloc: |argument| ask(argument(0).wrapping_mul(argument(1)), 0),
    in_memalign: |argument| ask(argument(1), 0),
    in_posix_memalign: |argument| ask(argument(2), argument(0)),
    in_realloc: |argument| {
        release(argument(0));
        ask(argument(1), 0)
    },
    in_free: |argument| release(argument(0)),
}

#[uretprobe]
fn allocated(context: RetProbeContext) {
    tracelet_probes::call::keep_own_stack();
    // SAFETY: only this thread uses its entry.
    let Some(asking) = ASKING.get_ptr_mut(&thread()).map(|it| unsafe { &mut *it }).filter(|it| it.depth > 0) else {
        return;
    };
    asking.depth -= 1;
    if asking.depth > 0 || asking.bytes == 0 {
        return;
    }
    let call = Call::of_kretprobe(Context::of(context.as_ptr()), [0; _]);
    let address: u64 = match (asking.result_at, call.result::<u64>()) {
        (0, address) => address,
        (place, error) if error as u32 == 0 => read_user_or_zero(place),
        _ => 0,
    };
    if address != 0
        && let Some(origin) = select::current()
        && keep(origin, call, address, asking.bytes).is_none()
    {
        origin.count_lost();
    }
}

#[inline(always)]
fn keep(origin: Origin, call: Call, address: u64, bytes: u64) -> Option<()> {
    let (task, seat): (Task, _) = (Task::current(), origin.first_seat());
    let stack: u64 = stacks().capture_user(origin, call)?.into();
    let site = Site { samples: 0, actor: actor(task), image: image(task, select::node_pid_level()) };
    let row = table::row(table_of(seat), &SiteKey { slot: table::slot(seat), stack }, &site)?;
    OUTSTANDING.insert(&key_of(address), &Allocation { bytes, stack }, BPF_ANY.into()).ok()?;
    row.add(0, 1);
    Some(())
}
