//! The seccomp verdicts that the kernel logs.
#![no_std]
#![no_main]

use aya_ebpf::macros::fentry;
use aya_ebpf::programs::FEntryContext;
use tracelet_probes::records::system::SeccompVerdict;
use tracelet_probes::{Task, select, syscall};

// void audit_seccomp(unsigned long syscall, long signr, int code)
#[fentry]
fn verdict_logged(context: FEntryContext) {
    let Some(origin) = select::current() else { return };
    let task = Task::current();
    origin.submit(&SeccompVerdict {
        header: origin.header(task),
        process: task.process(),
        syscall: context.arg(0),
        action: context.arg(2),
        is_32_bit: syscall::is_32_bit(task).into(),
    });
}
