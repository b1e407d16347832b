//! Reports each cgroup as it is created and removed. The only probe that is loaded with no Trace running.
#![no_std]
#![no_main]

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use aya_log_ebpf::debug;
use tracelet_probes::memory::{From, Scratch, Tail, at_most};
use tracelet_probes::records::cgroups::{CREATED, CgroupChange, PATH_BYTES, REMOVED};
use tracelet_probes::{Call, Object, field, tracepoint};

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Record {
    change: CgroupChange,
    path: [u8; PATH_BYTES],
}

// Both tracepoints fire under the kernel's cgroup mutex, so they never overlap and need no atomics.
#[map]
static RECORD: Scratch<Record> = Scratch::with_slots(1);
#[map]
static CHANGES: RingBuf = RingBuf::with_byte_size(256 * 1024, 0);
#[map]
static CHANGES_LOST: Array<u64> = Array::with_max_entries(1, 0);

// TP_PROTO(struct cgroup *cgrp, const char *path)
#[tracepoint]
fn cgroup_created(call: Call) {
    report(call, CREATED);
}

#[tracepoint]
fn cgroup_removed(call: Call) {
    report(call, REMOVED);
}

#[inline(always)]
fn report(call: Call, kind: u64) -> Option<()> {
    let cgroup = Object(call.arg(0));
    // A v1 hierarchy beside the unified one has ids of its own.
    if cgroup.follow(field!("cgroup.root")).load::<u32>(field!("cgroup_root.hierarchy_id")) != 0 {
        return None;
    }
    // SAFETY: a map value, which nothing else writes meanwhile.
    let lost = unsafe { &mut *CHANGES_LOST.get_ptr_mut(0)? };
    let record = RECORD.take(0)?;
    let id = cgroup.follow(field!("cgroup.kn")).load(field!("kernfs_node.id"));
    record.change = CgroupChange { id, kind, lost_before: *lost };
    let mut tail = Tail::new(&mut record.path);
    if kind == CREATED {
        tail.push_string::<PATH_BYTES>(From::Kernel(call.arg(1)));
    }
    let len = at_most(size_of::<CgroupChange>() + tail.used(), size_of::<Record>());
    // SAFETY: within `record`.
    let bytes = unsafe { core::slice::from_raw_parts(core::ptr::from_ref(record).cast::<u8>(), len) };
    if CHANGES.output::<[u8]>(bytes, BPF_RB_FORCE_WAKEUP.into()).is_err() {
        *lost += 1;
    }
    debug!(call, "process {} changed cgroup {}; {} changes lost so far", call.tgid(), id, *lost);
    Some(())
}
