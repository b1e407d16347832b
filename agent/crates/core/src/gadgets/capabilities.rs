//! The description of `capabilities`.

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::parameters::{Parameter, Refusal};

/// The key of the parameter `audit-only`.
pub const AUDIT_ONLY: &str = "audit-only";

/// The key of the parameter `unique`.
pub const UNIQUE: &str = "unique";

crate::fields! {
    FIELDS:
    PID;
    COMM;
    SYSCALL: Text = "syscall", "The call in progress; `syscall-1` outside one", column(16);
    CAP: Integer = "cap", "The capability's number";
    CAP_NAME: Text = "capName", "Its name without `CAP_`, or `UNKNOWN (<number>)`", column(18);
    VERDICT: Text = "verdict", "`Allow` or `Deny`", column(7);
    AUDIT: Integer = "audit", "1 when the check is audited";
    INSETID: Flag = "insetid", "Whether a call such as `setuid` made the check";
    CURRENTUSERNS: Integer = "currentuserns", "Inode number of the task's user namespace";
    TARGETUSERNS: Integer = "targetuserns", "That of the user namespace in which the capability is needed";
    CAPS: Integer = "caps", "The task's effective set, as a bit mask";
    CAPS_NAMES: List = "capsNames", "The same as names, in lower case";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "capabilities",
    summary: "Capability checks, allowed and denied: what a pod needs in its `securityContext`.",
    notes: "A check that is not audited is one where the kernel only asks, and usually goes on either way. Checks \
        that it makes with borrowed credentials, as overlayfs does, are left out. Where its compiler has inlined the \
        few checks of the capability code itself, such as the one for `CAP_SYS_ADMIN` in each `mmap`, they are not seen.",
    parameters: &[
        Parameter::flag(AUDIT_ONLY, "Hide checks that are not audited").default("true").refusal(Refusal::QuotedKey),
        Parameter::flag(UNIQUE, "Only the first check of each capability in a container and mount namespace")
            .refusal(Refusal::QuotedKey),
    ],
    fields: FIELDS,
    ..Gadget::EVENTS
};
