use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::audit_seccomp::{CODE, GADGET, PROCESS_ID, SYSCALL};
use tracelet_records::Process;
use tracelet_records::system::SeccompVerdict;
use zerocopy::FromBytes as _;

use super::write_syscall;
use crate::gadgets::decode::write_process;
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Implementation, Testable};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("audit_seccomp"),
    hooks: &[Hook::new("verdict_logged", &["audit_seccomp"])],
    decode: Some(&decode),
    testable: Testable { process: Some(PROCESS_ID.field()), ..Testable::NOTHING },
    ..Implementation::of(&GADGET)
};

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (verdict, _) = SeccompVerdict::read_from_prefix(record).ok()?;
    // In this gadget alone, the Trace API's `pid` is the thread.
    write_process(&verdict.header, &Process { pid: verdict.process.tid, ..verdict.process }, event);
    write_syscall(SYSCALL, verdict.syscall, verdict.is_32_bit != 0, event);
    event.put(CODE, Word(action_name(verdict.action))).put(PROCESS_ID, verdict.process.pid);
    Some(())
}

pub fn action_name(action: u32) -> &'static str {
    match action & libc::SECCOMP_RET_ACTION_FULL {
        libc::SECCOMP_RET_KILL_PROCESS => "kill_process",
        libc::SECCOMP_RET_KILL_THREAD => "kill_thread",
        libc::SECCOMP_RET_TRAP => "trap",
        libc::SECCOMP_RET_ERRNO => "errno",
        libc::SECCOMP_RET_USER_NOTIF => "user_notif",
        libc::SECCOMP_RET_TRACE => "trace",
        libc::SECCOMP_RET_LOG => "log",
        libc::SECCOMP_RET_ALLOW => "allow",
        _ => "unknown",
    }
}
