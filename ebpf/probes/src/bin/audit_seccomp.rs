//! The seccomp verdicts that the kernel logs.
#![no_std]
#![no_main]

use tracelet_probes::records::system::SeccompVerdict;
use tracelet_probes::{Call, Task, entry, select, syscall};

// void audit_seccomp(unsigned long syscall, long signr, int code)
#[entry]
fn verdict_logged(call: Call) {
    let Some(origin) = select::current() else { return };
    let task = Task::current();
    origin.submit(&SeccompVerdict {
        header: origin.header(task),
        process: task.process(),
        syscall: call.arg(0),
        action: call.arg(2),
        is_32_bit: syscall::is_32_bit(task).into(),
    });
}
