//! The description of `audit-seccomp`.

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};

crate::fields! {
    FIELDS:
    PID, help("The thread's id, as the host sees it"), column(7);
    COMM;
    SYSCALL: Text = "syscall", "Its name, or `syscall<number>`", column(20), keyword();
    CODE: Text = "code",
        "`kill_process`, `kill_thread`, `trap`, `errno`, `user_notif`, `trace`, `log` or `allow`", column(12), keyword();
    PROCESS_ID: Integer = "processId", "The thread's process";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "audit-seccomp",
    summary: "Syscalls that a seccomp filter logged or killed.",
    notes: "It shows what the kernel passes to its audit log, and needs no audit daemon. `SCMP_ACT_LOG` and the kill \
        actions are always passed on. `SCMP_ACT_ERRNO` and the others are only if the profile has \
        `\"flags\": [\"SECCOMP_FILTER_FLAG_LOG\"]`, as `seccomp` writes it with `log-denials`. The node's \
        `kernel.seccomp.actions_logged` can turn each off.",
    fields: FIELDS,
    process: PROCESS_ID.field(),
    start_failure: "Failed to start audit seccomp tracer",
    ..Gadget::EVENTS
};
