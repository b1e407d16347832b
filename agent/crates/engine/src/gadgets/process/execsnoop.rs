use tracelet_core::event::Event;
use tracelet_core::gadgets::execsnoop::{
    ARGS, CWD, EXEPATH, GADGET, LOGINUID, PCOMM, PPID, PTID, PUPPERLAYER, RET, SESSIONID, TRUNCATED, UPPERLAYER,
};
use tracelet_core::text::until_nul;
use tracelet_records::WALK_CUT;
use tracelet_records::process::{EXEC_ITEM_LIMIT, Exec};
use zerocopy::FromBytes as _;

use super::configure_paths;
use crate::gadgets::decode::{limited, walked_path, write_process};
use crate::kernel::Hook;
use crate::tracer::{Implementation, plain_events};
use crate::{probe_object, syscall_wrappers};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("execsnoop"),
    hooks: &[
        Hook::new("exec_began", &["security_bprm_creds_for_exec", "bprm_execve"]),
        Hook::new("exec_succeeded", &["sched_process_exec"]),
        Hook::new("execve_done", syscall_wrappers!("execve")),
        Hook::new("execveat_done", syscall_wrappers!("execveat")),
        Hook::new("execve32_done", syscall_wrappers!(compat "execve")).optional(),
        Hook::new("execveat32_done", syscall_wrappers!(compat "execveat")).optional(),
    ],
    decode: Some(decode),
    handler: &|_| Ok(plain_events(configure_paths)),
    ..Implementation::of(&GADGET)
};

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (exec, tail) = Exec::read_from_prefix(record).ok()?;
    let (items, walked) = tail.split_at_checked(exec.items_len.into())?;
    let (cwd, executable) = walked.split_at_checked(exec.cwd_len.into())?;
    let items = items.split_inclusive(|&byte| byte == 0).map(|item| limited(until_nul(item), EXEC_ITEM_LIMIT));
    write_process(&exec.header, &exec.process, event);
    event
        .put_some(PPID, exec.parent.pid)
        .put_some(PTID, exec.parent.tid)
        .put_some(PCOMM, until_nul(&exec.parent.comm))
        .put(RET, exec.result)
        .list(ARGS, items.clone().map(|(item, _)| item))
        .put_some(TRUNCATED, exec.incomplete != 0 || items.clone().any(|(_, cut)| cut))
        .put(LOGINUID, exec.login_uid)
        .put(SESSIONID, exec.session)
        .put(UPPERLAYER, exec.upper_layer != 0)
        .put(PUPPERLAYER, exec.parent_upper_layer != 0);
    if exec.cwd_walk != 0 {
        event.put(CWD, walked_path(cwd, exec.cwd_walk == WALK_CUT));
        event.put(EXEPATH, walked_path(executable, exec.exe_walk == WALK_CUT));
    }
    Some(())
}
