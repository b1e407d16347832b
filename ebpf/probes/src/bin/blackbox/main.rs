//! What may explain a container's end. It uses the hooks of the gadgets that report the same things, but tests for a
//! failure before it does anything else.

#![no_std]
#![no_main]

mod endings;
mod network;
mod report;

use aya_ebpf::macros::map;
use report::{Slot, What};
use tracelet_probes::memory::{From, Scratch};
use tracelet_probes::records::blackbox::{TEXT_BYTES, flag, kind};
use tracelet_probes::records::summary::{ProgramKey, ProgramPath};
use tracelet_probes::records::system::CAP_OPT_NOAUDIT;
use tracelet_probes::stack::Programs;
use tracelet_probes::{Call, Object, Task, entry, exit, field, saved_arguments, select, syscall, tracepoint};

saved_arguments!();

#[map]
static PROGRAMS: Programs = Programs::empty();
#[map]
static NEW_PATH: Scratch<ProgramPath> = Scratch::with_slots(1);

// TP_PROTO(struct task_struct *p, pid_t old_pid, struct linux_binprm *bprm)
#[tracepoint(in_task)]
fn exec_succeeded(_: Call) {
    let Some(origin) = select::current_exec() else { return };
    let task = Task::current();
    let inode: u64 = task.executable_inode().map_or(0, |inode| inode.load(field!("inode.i_ino")));
    PROGRAMS.note(&ProgramKey { cgroup: origin.cgroup, inode }, task, NEW_PATH.take(0));
    let start: usize = task.memory().load(field!("mm_struct.arg_start"));
    let len: usize = task.memory().load::<usize>(field!("mm_struct.arg_end")).wrapping_sub(start);
    let what = What { flags: if len > TEXT_BYTES { flag::CUT } else { 0 }, ..What::new(kind::EXEC, 0) };
    what.folded_by(0).send_filled(origin, Slot::Exec, |tail| tail.push_bytes::<TEXT_BYTES>(From::User(start), len));
}

// long __<arch>_sys_execve(const struct pt_regs *regs)
#[exit(result_only)]
fn execve_done(call: Call) {
    let result: i32 = call.result_after(1);
    if result < 0
        && let Some(origin) = select::current_exec()
    {
        let path = From::User(syscall::argument(syscall::registers(), 0, false));
        What::new(kind::EXEC, -result).folded_by(0).send_string(origin, Slot::FailedExec, path);
    }
}

// long do_sys_openat2(int dfd, const char __user *filename, struct open_how *how)
#[exit]
fn open_returned(call: Call) {
    let result: i32 = call.result_after(3);
    if result < 0
        && let Some(origin) = select::current()
    {
        What::new(kind::OPEN, -result).folded_by(0).send_string(origin, Slot::Open, From::User(call.arg(1)));
    }
}

// int cap_capable(const struct cred *cred, struct user_namespace *targ_ns, int cap, unsigned int opts)
#[exit]
fn cap_checked(call: Call) {
    // The kernel asks without auditing where it can do without the capability.
    if call.result_after::<i32>(4) != 0
        && call.arg::<u32>(3) & CAP_OPT_NOAUDIT == 0
        && let Some(origin) = select::current()
        && Task::current().has_credentials(call.arg::<Object>(0))
    {
        What::new(kind::CAPABILITY, call.arg(2)).folded_by(0).send(origin, Some(Task::current()), []);
    }
}

// void audit_seccomp(unsigned long syscall, long signr, int code)
#[entry]
fn verdict_logged(call: Call) {
    let Some(origin) = select::current() else { return };
    let (task, number): (Task, u64) = (Task::current(), call.arg(0));
    let flags: u16 = if syscall::is_32_bit(task) { flag::COMPAT } else { 0 };
    let what = What { amount: number, flags, ..What::new(kind::SYSCALL, call.arg(2)) };
    what.folded_by(number).send(origin, Some(task), []);
}
