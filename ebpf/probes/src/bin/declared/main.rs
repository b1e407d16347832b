//! The probe of every gadget that is declared in YAML. Its plan says what each of its programs reads.
//!
//! A program cannot tell where it is attached, so each probe of a plan has one for each kind of place. They only name
//! themselves to one function. Those that the plan has no use for are never loaded.
#![no_std]
#![no_main]

mod notes;
mod reads;
mod report;
mod room;
mod site;

use aya_ebpf::macros::map;
use room::{Room, plan};
use site::Site;
use tracelet_probes::call::Context;
use tracelet_probes::memory::as_number;
use tracelet_probes::network::socket::Socket;
use tracelet_probes::records::declared::{NONE, Probe, Read};
use tracelet_probes::records::seats::Mark;
use tracelet_probes::select::{self, Origin};
use tracelet_probes::slots::Slots;
use tracelet_probes::{Object, Task, field};

/// An interrupt does the node's own work, whichever task it has stopped.
const ROOT_CGROUP: u64 = 1;
/// The bits of `preempt_count` that are set while a soft, a hard or a non-maskable interrupt is served.
const INTERRUPT_BITS: u32 = 0x7fff_0100;
const TASK_STACK_BYTES: usize = 16 << 10;

#[map]
static ROOMS: Slots<Room> = Slots::new();

macro_rules! programs {
    ($($index:literal)*) => {$(
        programs!($index, "start_", START, "fentry", "kprobe");
        programs!($index, "end_", END, "fexit", "kretprobe");
        programs!($index, "point_", POINT, "raw_tp", "raw_tp");
        programs!($index, "since_", SINCE, "raw_tp", "raw_tp");
        programs!($index, "enter_", ENTER, "uprobe", "uprobe");
        programs!($index, "leave_", LEAVE, "uprobe", "uprobe");
        programs!($index, "jump_", JUMP, "uprobe", "uprobe");
    )*};
    ($index:literal, $prefix:literal, $site:ident, $direct:literal, $portable:literal) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $index))]
            #[cfg_attr(not(feature = "portable"), unsafe(link_section = $direct))]
            #[cfg_attr(feature = "portable", unsafe(link_section = $portable))]
            extern "C" fn program(context: Context) -> i32 {
                if Site::$site.is_user() {
                    tracelet_probes::call::keep_own_stack();
                }
                run(context, $index, Site::$site);
                0
            }
        };
    };
}

programs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

#[inline(never)]
fn run(context: Context, index: usize, site: Site) -> Option<()> {
    let probe: &Probe = plan().probes.get(index)?;
    let (opens, takes_note): (bool, bool) = (site.opens(probe), site.takes_note(probe));
    let inherits: bool = takes_note && (site == Site::POINT || probe.owner != NONE);
    let is_tasks: bool = !inherits && probe.owner == NONE;
    let Some(mut origin) = (if is_tasks { of_task(probe) } else { select::everyone().map(Origin::emptied) }) else {
        if takes_note && site != Site::POINT {
            notes::discard(context, index, site, probe);
        }
        return None;
    };
    let Some(mut claimed) = ROOMS.claim() else {
        origin.count_lost();
        return None;
    };
    let room: &mut Room = &mut claimed;
    room.take_words(context, site, probe);
    let is_current: bool = is_tasks && !(probe.may_interrupt != 0 && is_in_interrupt(context, room));
    if opens || takes_note {
        notes::find_key(context, index, site, room)?;
    }
    if takes_note {
        notes::take(room, site)?;
    }

    if is_current {
        origin = origin.among(origin)?;
    } else {
        let cgroup: u64 = match () {
            () if inherits => room.record.head.header.cgroup,
            () if is_tasks => ROOT_CGROUP,
            () => cgroup_of_owner(probe, site, room)?,
        };
        origin = select::cgroup(cgroup)?;
    }
    origin = origin.unknown();
    // The kernel may have skipped the end of an earlier call, which was another container's.
    if takes_note && room.record.head.header.cgroup != origin.cgroup {
        return None;
    }
    if !inherits {
        // The end of a call finds the process for itself.
        room.identify(origin.cgroup, is_current && (!opens || site == Site::SINCE));
    }

    let has_draft: bool = probe.first != probe.middle;
    if has_draft && !opens {
        if notes::take_draft(room).is_none() {
            origin.count_lost();
            return None;
        }
    } else {
        room.begin(index, probe);
    }
    let (first, end): (u8, u8) = if opens { (probe.first, probe.middle) } else { (probe.middle, probe.end) };
    reads::perform_all(first.into(), end.into(), site, room)?;
    if !opens {
        report::report(context, &origin, room, site, is_current);
    } else if notes::leave(room, has_draft).is_none() {
        origin.count_lost();
    }
    Some(())
}

/// It has no seats if the task is not selected, but the node's own work is.
#[inline(always)]
fn of_task(probe: &Probe) -> Option<Origin> {
    let of_node = || Some(select::everyone()?.marked(Mark::Host)?.emptied());
    select::current().or_else(|| if probe.may_interrupt != 0 { of_node() } else { None })
}

#[inline(always)]
fn is_in_interrupt(context: Context, room: &mut Room) -> bool {
    let place: &Read = &plan().preemption;
    if place.size != 0 {
        // Steps lead from the task to the CPU's own count, and a room stays with its CPU.
        if place.steps == 0 || room.preempt_count == 0 {
            room.preempt_count = reads::value(place, Site::POINT, room).unwrap_or(0);
        }
        return Object(room.preempt_count as usize).read::<u32>(0) & INTERRUPT_BITS != 0;
    }
    // The context lies on the stack, and interrupts have stacks of their own.
    let stack: usize = Task::current().0.read(field!("task_struct.stack"));
    as_number(context.address()).wrapping_sub(stack) >= TASK_STACK_BYTES
}

#[inline(always)]
fn cgroup_of_owner(probe: &Probe, site: Site, room: &mut Room) -> Option<u64> {
    let address: u64 = reads::value(plan().reads.get(usize::from(probe.owner))?, site, room)?;
    let cgroup: u64 = Socket::at(Object(address as usize).non_null()?).full()?.cgroup_id();
    (cgroup != 0).then_some(cgroup)
}
