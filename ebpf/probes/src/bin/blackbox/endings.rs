//! How processes end: exits, signals, crashes and the OOM killer.

use tracelet_probes::records::blackbox::{flag, kind};
use tracelet_probes::records::stack::mix;
use tracelet_probes::signal::Raised;
use tracelet_probes::{Call, Object, Task, entry, field, select, stacks, tracepoint};

use crate::report::{What, is_root, name_of};

/// `ALRM`, `CHLD`, `URG`, `VTALRM`, `PROF`, `WINCH`, `IO` and the real-time ones: what runtimes use in their daily work.
const ROUTINE_SIGNALS: u64 = 1 << 14 | 1 << 17 | 1 << 23 | 0b1111 << 26 | u64::MAX << 32 | 1;

stacks!(true);

// TP_PROTO(struct task_struct *p)
#[tracepoint(in_task)]
fn thread_exited(_: Call) {
    let Some(origin) = select::current() else { return };
    let task = Task::current();
    let group: Object = task.0.read_pointer(field!("task_struct.signal"));
    if group.read::<u32>(field!("signal_struct.live")) != 0 {
        return;
    }
    let status: i32 = match group.read(field!("signal_struct.group_exit_code")) {
        0 => task.leader().0.load(field!("task_struct.exit_code")),
        status => status,
    };
    let what = What { amount: task.leader().started(), ..What::new(kind::EXIT, status) };
    what.folded_by(identity(task)).send(origin, Some(task.leader()), []);
}

/// One of the roots is the container's main process, which must not be taken for a repeat of its children.
#[inline(always)]
fn identity(task: Task) -> u64 {
    if is_root(task) { task.pid().into() } else { name_of(task.leader()) }
}

#[tracepoint]
fn signal_raised(call: Call) {
    let Some(Raised { signal, target, by_kernel, .. }) = Raised::of(call) else { return };
    let sender = Task::current();
    let is_routine: bool = ROUTINE_SIGNALS >> (signal & 63) & 1 == 1;
    // A pod can change its cgroup or its mount namespace, but not both.
    let is_outside =
        || sender.cgroup_id() != target.cgroup_id() && sender.mount_namespace() != target.mount_namespace();
    let flags: u16 = match () {
        () if by_kernel => flag::BY_KERNEL,
        () if is_outside() => flag::FROM_OUTSIDE,
        () => 0,
    };
    // An image may name any signal as the one that stops it.
    if is_routine && flags != flag::FROM_OUTSIDE {
        return;
    }
    let Some(origin) = select::task(target) else { return };
    let what = What { amount: target.leader().started(), flags, ..What::new(kind::SIGNAL, signal) };
    let tail: [u64; 2] = zerocopy::transmute!(sender.process().comm);
    let source: u64 = if by_kernel { 0 } else { mix(mix(flags.into(), tail[0]), tail[1]) };
    what.folded_by(mix(source, identity(target))).send(origin, Some(target.leader()), tail);
}

// void do_coredump(const kernel_siginfo_t *siginfo), which is called whether or not a core may be written
#[entry]
fn crashing(call: Call) {
    let Some(origin) = select::current() else { return };
    let (task, signal) = (Task::current(), call.arg::<Object>(0).read(field!("kernel_siginfo.si_signo")));
    let stack: u32 = stacks().capture_user(origin, call).unwrap_or(0);
    What { stack, ..What::new(kind::CRASH, signal) }.send(origin, Some(task), []);
}

// int oom_evaluate_task(struct task_struct *task, void *arg)
#[entry]
fn process_weighed(call: Call) {
    let task = Task(call.arg(0));
    let Some(origin) = select::cgroup(task.cgroup_id()) else { return };
    What { amount: task.resident_pages(), ..What::new(kind::WEIGHED, 0) }.send(origin, Some(task), []);
}

// void oom_kill_process(struct oom_control *oc, const char *message)
#[entry]
fn victim_chosen(call: Call) {
    let control: Object = call.arg(0);
    let victim = Task(control.follow(field!("oom_control.chosen")));
    // By cgroup alone: a limit that is too small even for the runtime's set-up is the container's matter.
    let Some(origin) = select::cgroup(victim.cgroup_id()) else { return };
    let flags: u16 = if control.read_pointer(field!("oom_control.memcg")).is_null() { flag::WHOLE_NODE } else { 0 };
    let what = What { amount: control.load(field!("oom_control.totalpages")), flags, ..What::new(kind::OOM, 0) };
    what.send(origin, Some(victim), []);
}
