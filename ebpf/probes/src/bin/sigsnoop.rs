//! Signals as the kernel generates them. A send that fails generates none, so it is seen on return from
//! its syscall.
#![no_std]
#![no_main]

use tracelet_probes::records::system::{STRANGER, Signal, SignalChoice, signal_route as route};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::signal::Raised;
use tracelet_probes::stack::Level;
use tracelet_probes::{Call, Task, exit, field, prefilters, seat_settings, stacks, syscall, tracepoint};

#[repr(C)]
struct Received {
    signal: Signal,
    target_name: [u8; 16],
}

seat_settings!(SignalChoice);
prefilters!();
stacks!();

#[tracepoint]
fn signal_raised(call: Call) {
    let Some(Raised { signal, info, target, by_kernel }) = Raised::of(call) else { return };
    let (selected, sender, route) = if by_kernel {
        (select::task(target), target, route::KERNEL)
    } else {
        (select::current(), Task::current(), route::TASK)
    };
    let result: i32 = info.read(field!("kernel_siginfo.si_errno"));
    let sending = Sending { signal, target: target.tid() as i32, result, route };
    if let Some(origin) = selected {
        // A fault is raised in the task that has caused it.
        let witness: Option<Task> = Some(Task::current()).filter(|current| current.tid() == sender.tid());
        report(origin, sender, sending, true, |origin| stacks().capture(origin, call, Level::Interrupt, witness));
    }
    if !by_kernel {
        report_received(target, sending);
    }
}

/// The sender's stack is another container's matter, so there is none.
#[inline(always)]
fn report_received(target: Task, sending: Sending) -> Option<()> {
    let origin = SETTINGS.filter(select::task(target)?, |choice| choice.also_received != 0)?;
    let origin = origin.without(select::current())?;
    let (Sending { signal, result, .. }, sender) = (sending, Task::current().process());
    let header = origin.header(target);
    let signal = Signal { header, sender: STRANGER, signal, target: sending.target, result, route: route::RECEIVED };
    let mut record = Received { signal, target_name: target.process().comm };
    origin.each(|seat| {
        let Some(choice) = SETTINGS.of(seat) else { return };
        record.signal.sender = if choice.hide_strangers == 0 { sender } else { STRANGER };
        if sending.is_wanted(choice, record.signal.sender.pid, true) {
            seat.submit(&record);
        }
    });
    Some(())
}

/// `long __<arch>_sys_<call>(const struct pt_regs *regs)`, with the place of its target. The signal follows it.
macro_rules! sending_calls {
    ($($program:ident: $route:ident, $target:literal;)*) => {$(
        #[exit(result_only)]
        fn $program(call: Call) {
            returned(call, route::$route, $target);
        }
    )*};
}

sending_calls! {
    kill_done: KILL, 0;
    tkill_done: TKILL, 0;
    tgkill_done: TGKILL, 1;
    kill32_done: KILL, 0;
    tkill32_done: TKILL, 0;
    tgkill32_done: TGKILL, 1;
    pidfd_send_done: PIDFD_SEND_SIGNAL, 0;
    sigqueue_done: SIGQUEUE, 0;
    tgsigqueue_done: TGSIGQUEUE, 1;
}

#[inline(always)]
fn returned(call: Call, route: u32, target_index: usize) -> Option<()> {
    let origin = select::current()?;
    let (task, registers, result) = (Task::current(), syscall::registers(), call.result_after::<i32>(1));
    let is_32_bit = syscall::is_32_bit(task);
    let target = syscall::argument(registers, target_index, is_32_bit) as i32;
    let signal = syscall::argument(registers, target_index + 1, is_32_bit) as i32;
    // Signal 0 only asks whether a process exists.
    let stack = |origin: Origin| stacks().capture(origin, call, Level::Task, Some(task));
    report(origin, task, Sending { signal, target, result, route }, result != 0 && signal != 0, stack)
}

#[derive(Clone, Copy)]
struct Sending {
    signal: i32,
    target: i32,
    result: i32,
    route: u32,
}

impl Sending {
    /// `is_news` is for the Traces without `kill-only`, which see the signals that succeed at the tracepoint.
    #[inline(always)]
    fn is_wanted(self, SignalChoice { wanted, .. }: &SignalChoice, sender: u32, is_news: bool) -> bool {
        let is_kill: bool = matches!(self.route, route::KILL | route::TKILL | route::TGKILL);
        (if wanted.kill_only != 0 { is_kill } else { is_news })
            && (wanted.signal == 0 || wanted.signal == self.signal)
            && (wanted.sender == 0 || wanted.sender == sender)
            && (wanted.failed_only == 0 || self.result != 0)
    }
}

#[inline(always)]
fn report(
    origin: Origin,
    sender: Task,
    sending: Sending,
    is_news: bool,
    stack: impl FnOnce(Origin) -> u32,
) -> Option<()> {
    let (Sending { signal, target, result, route }, pid) = (sending, sender.pid());
    let origin = SETTINGS.filter(origin, |choice| sending.is_wanted(choice, pid, is_news))?;
    let origin = WHERE.process(WHERE.values(origin, [signal.into(), result.into()], [])?, sender)?;
    let stack: u32 = stack(origin);
    let header = origin.header(sender).with_stack(stack);
    origin.submit(&Signal { header, sender: sender.process(), signal, target, result, route });
    Some(())
}
