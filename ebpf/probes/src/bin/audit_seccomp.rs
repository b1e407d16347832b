//! The seccomp verdicts that the kernel logs.
#![no_std]
#![no_main]

use tracelet_probes::records::system::SeccompVerdict;
use tracelet_probes::{Call, Task, entry, prefilters, select, stacks, syscall};

prefilters!();
stacks!();

// void audit_seccomp(unsigned long syscall, long signr, int code)
#[entry]
fn verdict_logged(call: Call) {
    let task = Task::current();
    let Some(origin) = select::current().and_then(|origin| WHERE.process(origin, task)) else { return };
    origin.submit(&SeccompVerdict {
        header: stacks().header(origin, call),
        process: task.process(),
        syscall: call.arg(0),
        action: call.arg(2),
        is_32_bit: syscall::is_32_bit(task).into(),
    });
}
