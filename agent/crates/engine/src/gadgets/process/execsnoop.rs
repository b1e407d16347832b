use tracelet_core::event::json::Object;
use tracelet_core::gadgets::execsnoop::GADGET;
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
    format: Some(format),
    handler: &|_| Ok(plain_events(configure_paths)),
    ..Implementation::of(&GADGET)
};

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let (exec, tail) = Exec::read_from_prefix(record).ok()?;
    let (items, walked) = tail.split_at_checked(exec.items_len.into())?;
    let (cwd, executable) = walked.split_at_checked(exec.cwd_len.into())?;
    let items = items.split_inclusive(|&byte| byte == 0).map(|item| limited(until_nul(item), EXEC_ITEM_LIMIT));
    write_process(&exec.header, &exec.process, object);
    object
        .put_some("ppid", exec.parent.pid)
        .put_some("ptid", exec.parent.tid)
        .put_some("pcomm", until_nul(&exec.parent.comm))
        .put("ret", exec.result)
        .list("args", items.clone().map(|(item, _)| item))
        .put_some("truncated", exec.incomplete != 0 || items.clone().any(|(_, cut)| cut))
        .put("loginuid", exec.login_uid)
        .put("sessionid", exec.session)
        .put("upperlayer", exec.upper_layer != 0)
        .put("pupperlayer", exec.parent_upper_layer != 0);
    if exec.cwd_walk != 0 {
        object.put("cwd", walked_path(cwd, exec.cwd_walk == WALK_CUT));
        object.put("exepath", walked_path(executable, exec.exe_walk == WALK_CUT));
    }
    Some(())
}
