use tracelet_records::Process;
use tracelet_records::system::SeccompVerdict;
use zerocopy::FromBytes as _;

use super::write_syscall;
use crate::gadgets::decode::{self, write_process};
use crate::gadgets::{Field, Gadget};
use crate::kernel::Hook;
use crate::output::json::{Object, Word};
use crate::probe_object;

pub static GADGET: Gadget = Gadget {
    name: "audit-seccomp",
    summary: "Syscalls that a seccomp filter logged or killed.",
    notes: "It shows what the kernel passes to its audit log, and needs no audit daemon. `SCMP_ACT_LOG` and the kill \
        actions are always passed on. `SCMP_ACT_ERRNO` and the others are only if the profile has \
        `\"flags\": [\"SECCOMP_FILTER_FLAG_LOG\"]`. The node's `kernel.seccomp.actions_logged` can turn each off.",
    fields: &[
        Field::new("pid", "The thread's id, as the host sees it").column(7),
        decode::COMM,
        Field::new("syscall", "Its name, or `syscall<number>`").column(20),
        Field::new("code", "`kill_process`, `kill_thread`, `trap`, `errno`, `user_notif`, `trace`, `log` or `allow`")
            .column(12),
        Field::new("processId", "The thread's process"),
        decode::TID,
        decode::UID,
        decode::GID,
        decode::MOUNT_NAMESPACE,
    ],
    object: probe_object!("audit_seccomp"),
    hooks: &[Hook::new("verdict_logged", &["audit_seccomp"])],
    format: Some(format),
    start_failure: "Failed to start audit seccomp tracer",
    ..Gadget::EVENTS
};

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let (verdict, _) = SeccompVerdict::read_from_prefix(record).ok()?;
    // In this gadget alone, the Trace API's `pid` is the thread.
    write_process(&verdict.header, &Process { pid: verdict.process.tid, ..verdict.process }, object);
    write_syscall(verdict.syscall, verdict.is_32_bit != 0, object);
    let code = match verdict.action & libc::SECCOMP_RET_ACTION_FULL {
        libc::SECCOMP_RET_KILL_PROCESS => "kill_process",
        libc::SECCOMP_RET_KILL_THREAD => "kill_thread",
        libc::SECCOMP_RET_TRAP => "trap",
        libc::SECCOMP_RET_ERRNO => "errno",
        libc::SECCOMP_RET_USER_NOTIF => "user_notif",
        libc::SECCOMP_RET_TRACE => "trace",
        libc::SECCOMP_RET_LOG => "log",
        libc::SECCOMP_RET_ALLOW => "allow",
        _ => "unknown",
    };
    object.put("code", Word(code)).put("processId", verdict.process.pid);
    Some(())
}
