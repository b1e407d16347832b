//! A signal as the kernel generates it.

use crate::{Call, Object, Task, field};

/// In the place of a pointer to the signal's information: the kernel is the sender.
const SEND_SIG_PRIV: usize = 1;
const SI_TIMER: i32 = -2;
const SI_ASYNCIO: i32 = -4;
const SI_SIGIO: i32 = -5;
const SIGCHLD: i32 = 17;
const TRACE_SIGNAL_OVERFLOW_FAIL: i32 = 3;

pub struct Raised {
    pub signal: i32,
    /// `struct kernel_siginfo`, or a small number.
    pub info: Object,
    pub target: Task,
    /// Otherwise the current task is the sender.
    pub by_kernel: bool,
}

impl Raised {
    /// From `TP_PROTO(int sig, struct kernel_siginfo *info, struct task_struct *task, int group, int result)`.
    /// `None` if the target's queue is full, which fails the syscall.
    #[inline(always)]
    pub fn of(call: Call) -> Option<Self> {
        if call.arg::<i32>(4) == TRACE_SIGNAL_OVERFLOW_FAIL {
            return None;
        }
        let (signal, info, target) = (call.arg(0), Object(call.arg(1)), Task(Object(call.arg(2))));
        let code: i32 = info.read(field!("kernel_siginfo.si_code"));
        // Timers and I/O raise signals from interrupts, where the current task is a bystander.
        let by_kernel: bool = info.0 == SEND_SIG_PRIV
            || matches!(code, SI_TIMER | SI_ASYNCIO | SI_SIGIO)
            || (code > 0 && signal != SIGCHLD);
        Some(Self { signal, info, target, by_kernel })
    }
}
