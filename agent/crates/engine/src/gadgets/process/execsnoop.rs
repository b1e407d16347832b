use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::gadgets::execsnoop::{
    ARGS, CWD, EXEPATH, FULL_PATH, GADGET, LOGINUID, PCOMM, PPID, PTID, PUPPERLAYER, RET, SESSIONID, TRUNCATED,
    UPPERLAYER,
};
use tracelet_core::text::until_nul;
use tracelet_records::WALK_CUT;
use tracelet_records::process::{EXEC_ITEM_LIMIT, Exec};
use zerocopy::FromBytes as _;

use super::configure_paths;
use crate::gadgets::decode::{appended_path, limited, path_from, walked_path, write_process};
use crate::kernel::Hook;
use crate::tracer::{Implementation, Testable, plain_events};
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
    decode: Some(&decode),
    testable: Testable { numbers: &[RET.field(), PPID.field()], process: Some(PID.field()), ..Testable::NOTHING },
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
        let (executable, appendix) = split_appendix(executable);
        let (cwd, executable) =
            (walked_path(cwd, exec.cwd_walk == WALK_CUT), walked_path(executable, exec.exe_walk == WALK_CUT));
        let given: &[u8] = items.map(|(item, _)| item).next().unwrap_or_default();
        let full_path: Vec<u8> = match given {
            // The kernel's name for a program that was given by a descriptor.
            _ if exec.result == 0 && given.starts_with(b"/dev/fd/") => executable.clone(),
            [b'/', ..] => path_from(b"/".into(), given),
            _ => path_from(appended_path(appendix).unwrap_or_else(|| cwd.clone()), given),
        };
        event.put(CWD, cwd).put(FULL_PATH, full_path).put(EXEPATH, executable);
    }
    Some(())
}

/// A component is never empty, so an empty one ends the first path.
fn split_appendix(walked: &[u8]) -> (&[u8], &[u8]) {
    let components = walked.split_inclusive(|&byte| byte == 0).take_while(|component| *component != b"\0");
    walked.split_at(components.map(<[u8]>::len).sum())
}
