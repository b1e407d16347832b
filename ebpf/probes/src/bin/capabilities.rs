//! Capability checks, with their verdict. The syscall is read from the task's saved registers, so no
//! syscall tracepoint is needed.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::records::system::{CAP_OPT_NOAUDIT, CapabilityCheck, CapabilitySettings};
use tracelet_probes::seat::Seat;
use tracelet_probes::{
    Call, Object, Task, exit, field, prefilters, saved_arguments, seat_settings, select, stacks, syscall,
};

/// `PF_KTHREAD` and `PF_IO_WORKER`: tasks that never came from user space.
const WITHOUT_SYSCALLS: u32 = 0x0020_0000 | 0x10;

saved_arguments!();
seat_settings!(CapabilitySettings);
prefilters!();
stacks!();

/// By run, cgroup, mount namespace and capability: a namespace's number is used again by later containers.
#[map]
static REPORTED: LruHashMap<[u64; 4], u8> = LruHashMap::with_max_entries(4096, 0);

// int cap_capable(const struct cred *cred, struct user_namespace *targ_ns, int cap, unsigned int opts)
#[exit]
fn cap_checked(call: Call) {
    let options: u32 = call.arg(3);
    let Some(mut origin) = select::current() else { return };
    if options & CAP_OPT_NOAUDIT != 0 {
        let Some(interested) = SETTINGS.filter(origin, |settings| settings.audited_only == 0) else { return };
        origin = interested;
    }
    let (task, credentials) = (Task::current(), Object(call.arg(0)));
    if !task.has_credentials(credentials) {
        return;
    }
    let (mount_namespace, capability): (u64, i32) = (task.mount_namespace_id(), call.arg(2));
    let wanted = WHERE.values(origin, [capability.into()], []).and_then(|origin| WHERE.process(origin, task));
    let Some(origin) = wanted else { return };
    let is_first = |seat: Seat| {
        let key: [u64; 4] = [seat.run(), origin.cgroup, mount_namespace, capability as u64];
        let is_first: bool = REPORTED.get_ptr(&key).is_none();
        if is_first {
            // Without the entry, the check is reported once more.
            let _ = REPORTED.insert(&key, 0, BPF_NOEXIST.into());
        }
        is_first
    };
    let Some(origin) = origin.only(|seat| SETTINGS.hold(seat, |settings| settings.unique == 0) || is_first(seat))
    else {
        return;
    };
    let in_syscall = task.0.load::<u32>(field!("task_struct.flags")) & WITHOUT_SYSCALLS == 0;
    let inode = field!("user_namespace.ns.inum");
    origin.submit(&CapabilityCheck {
        header: stacks().header(origin, call),
        process: task.process(),
        effective: credentials.read(field!("cred.cap_effective")),
        own_namespace: credentials.follow(field!("cred.user_ns")).load(inode),
        target_namespace: call.arg::<Object>(1).load(inode),
        capability,
        options,
        syscall: if in_syscall { syscall::number(syscall::registers()) } else { -1 },
        is_32_bit: syscall::is_32_bit(task).into(),
        denied: (call.result_after::<i32>(4) != 0).into(),
    });
}
