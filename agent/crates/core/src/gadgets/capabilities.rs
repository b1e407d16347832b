//! The description of `capabilities`.

use super::{Gadget, Operation};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::output::Merge;
use crate::parameters::{Parameter, Refusal};

/// The key of the parameter `audit-only`.
pub const AUDIT_ONLY: &str = "audit-only";

/// The key of the parameter `unique`.
pub const UNIQUE: &str = "unique";

crate::fields! {
    FIELDS:
    PID;
    COMM;
    SYSCALL: Text = "syscall", "The call in progress; `syscall-1` outside one", column(16), keyword();
    CAP: Integer = "cap", "The capability's number";
    CAP_NAME: Text = "capName", "Its name without `CAP_`, or `UNKNOWN (<number>)`", column(18), keyword();
    VERDICT: Text = "verdict", "`Allow` or `Deny`", column(7), one_of(&["Allow", "Deny"]);
    AUDIT: Integer = "audit", "1 when the check is audited";
    INSETID: Flag = "insetid", "Whether a call such as `setuid` made the check";
    CURRENTUSERNS: Integer = "currentuserns", "Inode number of the task's user namespace";
    TARGETUSERNS: Integer = "targetuserns", "That of the user namespace in which the capability is needed";
    CAPS: Integer = "caps", "The task's effective set, as a bit mask";
    CAPS_NAMES: List = "capsNames", "The same as names, in lower case", keyword();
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
        few checks of the capability code itself, such as the one for `CAP_SYS_ADMIN` in each `mmap`, they are not seen.\n\n\
        `generate`, while the Trace runs, puts a `securityContext` for each workload's containers in `status.output`, in \
        place of the events. It drops every capability but those of the audited checks that were allowed; `denied` lists \
        those that a container asked for in vain. Start the Trace before the pod, or it lacks what the start needs. It \
        holds up to 512 containers.",
    operations: &[Operation::Start, Operation::Stop, Operation::Generate],
    merge: Merge::Capabilities,
    parameters: &[
        Parameter::flag(AUDIT_ONLY, "Hide checks that are not audited").default("true").refusal(Refusal::QuotedKey),
        Parameter::flag(UNIQUE, "Only the first check of each capability in a container and mount namespace")
            .refusal(Refusal::QuotedKey),
    ],
    fields: FIELDS,
    ..Gadget::EVENTS
};
