//! Follows a block request from the task that causes it to its completion.
//!
//! The task that hands a request to the driver is often a kernel worker, or another pod's process, and
//! completions come in interrupts. So the cause is noted earlier, when a `bio` gets its request.

use aya_ebpf::bindings::BPF_ANY;

use crate::memory::now;
use crate::records::summary::Actor;
use crate::select::{self, Origin};
use crate::{Call, Object, Task, enum_value, field, optional_field, parameter_count};
use aya_ebpf::maps::{HashMap, LruHashMap};

use super::actor;

const PF_KTHREAD: u32 = 0x0020_0000;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cause {
    cgroup: u64,
    actor: Actor,
    /// These two tell the `bio` from a later one at the same address.
    group: usize,
    sector: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct InFlight {
    pub cgroup: u64,
    pub actor: Actor,
    pub bytes: u64,
    issued: u64,
    noted_bio: usize,
}

/// Whose a request is.
#[derive(Clone, Copy)]
pub struct Caused {
    pub origin: Origin,
    actor: Actor,
    /// The key of its entry among the causes, or 0.
    noted_bio: usize,
}

impl Caused {
    #[inline(always)]
    pub fn anonymously(origin: Origin) -> Self {
        Self { origin, actor: Actor::default(), noted_bio: 0 }
    }
}

/// The requests that are being followed. [`block_requests!`](crate::block_requests) declares its maps.
#[derive(Clone, Copy)]
pub struct Requests {
    /// By `bio`. A request that is merged into another never completes, so old entries must give way.
    pub causes: &'static LruHashMap<usize, Cause>,
    /// By request.
    pub in_flight: &'static HashMap<usize, InFlight>,
}

/// Declares `REQUESTS`, which is a [`Requests`], and its maps.
#[macro_export]
macro_rules! block_requests {
    () => {
        const REQUESTS: $crate::summary::block::Requests = {
            use aya_ebpf::macros::map;
            use aya_ebpf::maps::{HashMap, LruHashMap};
            use $crate::summary::block::{Cause, InFlight, Requests};

            #[map]
            static CAUSES: LruHashMap<usize, Cause> = LruHashMap::with_max_entries(8192, 0);
            #[map]
            static FLIGHTS: HashMap<usize, InFlight> = HashMap::with_max_entries(8192, 0);
            Requests { causes: &CAUSES, in_flight: &FLIGHTS }
        };
    };
}

impl Requests {
    /// For `block_getrq`, which runs in the task that submits a `bio`. Before Linux 5.11, the queue came first.
    /// `with_actor` is false where only the cgroup matters.
    #[inline(always)]
    pub fn note_cause(self, call: Call, with_actor: bool) {
        let bio: Object = if parameter_count!("btf_trace_block_getrq") == Some(4) { call.arg(1) } else { call.arg(0) };
        let task = Task::current();
        let is_charged: bool = is_charged(task, bio);
        if !with_actor && (!is_charged || task.cgroup_id() == charged_cgroup(bio)) {
            // The request itself will tell its cgroup.
            return;
        }
        let group = bio.follow(field!("bio.bi_blkg"));
        let (origin, is_named) = if is_charged {
            // Also right where the container has no I/O controller, and its I/O is charged to an ancestor.
            (select::current(), true)
        } else {
            // Writeback, or work for another cgroup, whose Trace must not learn of a stranger's process.
            (select::cgroup(charged_cgroup(bio)), task.0.load::<u32>(field!("task_struct.flags")) & PF_KTHREAD != 0)
        };
        let Some(origin) = origin else { return };
        let actor = if with_actor && is_named { actor(task) } else { Actor::default() };
        let cause = Cause { cgroup: origin.cgroup, actor, group: group.0, sector: sector(bio) };
        // Without the entry, the request still counts for the cgroup that it is charged to.
        let _ = self.causes.insert(bio.0, cause, BPF_ANY.into());
    }

    /// `None` if no Trace wants the request.
    #[inline(always)]
    pub fn cause_of(self, request: Object) -> Option<Caused> {
        let bio = request.follow(field!("request.bio")).non_null()?;
        // SAFETY: copied at once.
        let noted = unsafe { self.causes.get(bio.0) }.copied();
        match noted.filter(|cause| cause.group == bio.follow(field!("bio.bi_blkg")).0 && cause.sector == sector(bio)) {
            Some(cause) => Some(Caused { origin: select::cgroup(cause.cgroup)?, actor: cause.actor, noted_bio: bio.0 }),
            None => select::cgroup(charged_cgroup(bio)).map(Caused::anonymously),
        }
    }

    /// Starts the clock, again if the request was requeued. False if there is no room.
    #[inline(always)]
    pub fn follow(self, request: Object, Caused { origin, actor, noted_bio }: Caused) -> bool {
        let bytes: u64 = bytes_left(request).into();
        let started = InFlight { cgroup: origin.cgroup, actor, bytes, issued: now(), noted_bio };
        self.in_flight.insert(request.0, started, BPF_ANY.into()).is_ok()
    }

    /// For a request that is not followed: had the end of its address's last user been missed, it would inherit that.
    #[inline(always)]
    pub fn ignore(self, request: Object) {
        if self.in_flight.get_ptr(request.0).is_some() {
            let _ = self.in_flight.remove(request.0);
        }
    }

    /// A followed request and its microseconds, once the last of its bytes are done.
    #[inline(always)]
    pub fn complete(self, request: Object, bytes_done: u32) -> Option<(InFlight, u64)> {
        if bytes_done < bytes_left(request) {
            return None;
        }
        // SAFETY: copied at once.
        let started = *unsafe { self.in_flight.get(request.0) }?;
        let _ = self.in_flight.remove(request.0);
        if started.noted_bio != 0 {
            let _ = self.causes.remove(started.noted_bio);
        }
        Some((started, now().saturating_sub(started.issued) / 1000))
    }
}

/// The request that `block_rq_issue` reports. Some kernels before Linux 5.11 put its queue first.
#[inline(always)]
pub fn issued(call: Call) -> Object {
    if parameter_count!("btf_trace_block_rq_issue") == Some(3) { call.arg(1) } else { call.arg(0) }
}

#[inline(always)]
fn controller(bio: Object) -> Object {
    bio.follow(field!("bio.bi_blkg")).follow(field!("blkcg_gq.blkcg"))
}

#[inline(always)]
fn is_charged(task: Task, bio: Object) -> bool {
    let Some(index) = enum_value!("cgroup_subsys_id.io_cgrp_id") else { return false };
    let own = task.0.follow(field!("task_struct.cgroups")).follow(field!("css_set.subsys") + index * 8);
    own == controller(bio).at(field!("blkcg.css"))
}

#[inline(always)]
fn charged_cgroup(bio: Object) -> u64 {
    controller(bio).follow(field!("blkcg.css.cgroup")).follow(field!("cgroup.kn")).load(field!("kernfs_node.id"))
}

#[inline(always)]
fn sector(bio: Object) -> u64 {
    bio.load(field!("bio.bi_iter.bi_sector"))
}

#[inline(always)]
fn bytes_left(request: Object) -> u32 {
    request.load(field!("request.__data_len"))
}

/// The `struct gendisk` of a request; null for a controller's own commands.
#[inline(always)]
pub fn disk(request: Object) -> Object {
    // Before Linux 5.17, a request has a pointer of its own.
    let holder: Object = match optional_field!("request.rq_disk") {
        Some(_) => request,
        None => request.follow(field!("request.q")),
    };
    holder.follow(field!("request.rq_disk|request_queue.disk"))
}

/// A whole disk's major and minor number. `gendisk.major` is 0 for drivers that take any free number.
#[inline(always)]
pub fn numbers(disk: Object) -> (u32, u32) {
    let device: u32 = match optional_field!("gendisk.part0.__dev.devt") {
        // Before Linux 5.11, the disk embeds its first partition.
        Some(offset) => disk.load(offset),
        None => disk.follow(field!("gendisk.part0")).load(field!("block_device.bd_dev")),
    };
    (device >> 20, device & 0xf_ffff)
}
