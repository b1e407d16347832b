//! Reports each syscall the first time that a cgroup makes it.
//!
//! A runtime installs a container's filter well before it runs the command, so a profile must also allow
//! the runtime's last calls, but not the mounts and the like that come earlier. The recorded pod usually
//! has no filter, so the place where one would be installed is told by the calls around it.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::records::syscall::{CONTAINER_CREATED, SYSCALL_NUMBERS, SeccompSettings, SyscallUse};
use tracelet_probes::seat::Seat;
use tracelet_probes::select::{self, Origin};
use tracelet_probes::{Call, Object, Task, optional_field, seat_settings, syscall, tracepoint};

/// runc asks this just before the earliest place where it installs a filter.
const PR_GET_PDEATHSIG: u32 = 2;
/// Every runtime drops privileges with these, and needs its privileges to install a filter.
const PR_SET_KEEPCAPS: u32 = 8;
const PR_CAPBSET_DROP: u32 = 24;

#[repr(C)]
struct Use {
    run: u64,
    cgroup: u64,
    epoch: u32,
    number: u16,
    is_32_bit: u16,
}

impl Use {
    #[inline(always)]
    fn of(&mut self, seat: Seat) -> &Self {
        (self.run, self.epoch) = (seat.run(), SETTINGS.of(seat).map_or(0, |settings| settings.epoch));
        self
    }
}

seat_settings!(SeccompSettings);

/// An evicted use is reported again, which does no harm.
#[map]
static REPORTED: LruHashMap<Use, u8> = LruHashMap::with_max_entries(16_384, 0);
/// By cgroup and process: the runtimes that would be under the filter by now.
#[map]
static FILTERED: LruHashMap<[u64; 2], u8> = LruHashMap::with_max_entries(2048, 0);

// TP_PROTO(struct pt_regs *regs, long id)
#[tracepoint(in_task)]
fn syscall_used(call: Call) {
    let Some(origin) = select::current_cgroup() else { return };
    let number: u32 = call.arg(1);
    if number as usize >= SYSCALL_NUMBERS {
        return;
    }
    let task = Task::current();
    let is_32_bit = syscall::is_32_bit(task);
    let mut key = Use { run: 0, cgroup: origin.cgroup, epoch: 0, number: number as u16, is_32_bit: is_32_bit.into() };
    // The numbers of the calls are the same in every seat, and the first keeps them after its Trace has left.
    let Some(numbers) = SETTINGS.of(origin.first_seat()) else { return };
    let untold: Option<Origin> = origin.only(|seat| REPORTED.get_ptr(key.of(seat)).is_none());
    if untold.is_none() && number != numbers.prctl {
        return;
    }
    let is_needed = select::current().is_some() || follow_runtime(origin, task, Object(call.arg(0)), number, numbers);
    if let Some(untold) = untold.filter(|_| is_needed) {
        let used = SyscallUse { header: origin.header(task), number, is_32_bit: is_32_bit.into() };
        untold.each(|seat| {
            let _ = REPORTED.insert(key.of(seat), 0, BPF_ANY.into());
            seat.submit(&used);
        });
    }
}

/// Whether a profile has to allow this call of the runtime's.
#[inline(always)]
fn follow_runtime(origin: Origin, task: Task, registers: Object, number: u32, settings: &SeccompSettings) -> bool {
    if number == settings.pivot_root || number == settings.chroot {
        origin.submit(&SyscallUse { header: origin.header(task), number: CONTAINER_CREATED, is_32_bit: 0 });
        return false;
    }
    let process = [origin.cgroup, task.pid().into()];
    if number == settings.prctl
        && matches!(syscall::argument(registers, 0, false) as u32, PR_GET_PDEATHSIG | PR_SET_KEEPCAPS | PR_CAPBSET_DROP)
        && FILTERED.insert(process, 0, BPF_ANY.into()).is_err()
    {
        origin.count_lost();
    }
    number != settings.seccomp && (FILTERED.get_ptr(process).is_some() || has_own_filter(task))
}

/// On a node that is itself a container, every task has inherited one.
#[inline(always)]
fn has_own_filter(task: Task) -> bool {
    optional_field!("task_struct.seccomp.filter")
        .is_some_and(|filter| task.0.read_pointer(filter) != task.parent().0.read_pointer(filter))
}
