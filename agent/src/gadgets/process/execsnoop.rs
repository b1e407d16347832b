use tracelet_records::WALK_CUT;
use tracelet_records::process::{EXEC_ITEM_LIMIT, Exec};
use zerocopy::FromBytes as _;

use super::{PATHS, configure_paths};
use crate::gadgets::decode::{self, limited, walked_path, write_process};
use crate::gadgets::{Field, Gadget, Parameter, plain_events};
use crate::kernel::Hook;
use crate::output::json::Object;
use crate::text::until_nul;
use crate::{probe_object, syscall_wrappers};

pub static GADGET: Gadget = Gadget {
    name: "execsnoop",
    summary: "Programs as they are started, failed attempts included.",
    notes: "It sees `execve` and `execveat`, from 32-bit programs too. For a successful `execveat` relative to a \
        descriptor, the path is the kernel's form, `/dev/fd/<n>/<path>`. The timestamp of a successful call is taken \
        before the program is loaded; that of a failed one, as it returns.",
    parameters: &[Parameter::flag(PATHS, "Also report `cwd` and `exepath`")],
    fields: &[
        decode::PID,
        Field::new("ppid", "The parent process").column(7),
        Field::new("comm", "Task name after the call").column(15),
        Field::new("ret", "0, or the errno as a negative number").column(3),
        Field::new("args", "The path given to the call, then `argv` from index 1: up to 20 items of 255 bytes")
            .column(48),
        Field::new("truncated", "Set when there were more or longer items, or one could not be read"),
        Field::new("cwd", "The working directory"),
        Field::new("exepath", "The program that runs after the call, with links resolved"),
        Field::new("pcomm", "The parent's name"),
        Field::new("ptid", "The parent thread"),
        Field::new("loginuid", "Audit login id; 4294967295 when unset"),
        Field::new("sessionid", "Audit session"),
        Field::new("upperlayer", "Whether the program is in an overlayfs upper layer, so not from the image"),
        Field::new("pupperlayer", "The same for the parent's program"),
        decode::TID,
        decode::UID,
        decode::GID,
        decode::MOUNT_NAMESPACE,
    ],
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
    recorder: |_| Ok(plain_events(configure_paths)),
    ..Gadget::EVENTS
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
