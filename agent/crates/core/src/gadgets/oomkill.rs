//! The description of `oomkill`.

use super::Gadget;
use crate::event::common::{GID, MOUNT_NAMESPACE, UID};

crate::fields! {
    FIELDS:
    KPID: Integer = "kpid", "The victim's process id, as the host sees it", column(7);
    KCOMM: Text = "kcomm", "The victim's name", column(15);
    LIMIT: Bytes = "limit", "The size of the memory that ran out, such as the container's limit";
    PAGES: Integer = "pages", "The same in pages", column(8);
    CHOSEN: Flag = "chosen", "Set for the process that the kernel chose, and not for those that it killed along with it";
    TPID: Integer = "tpid", "The process whose allocation triggered the kill", column(7);
    TCOMM: Text = "tcomm", "Its name", column(15);
    RSS: Bytes = "rss", "The memory that it had, as the kernel's log gives it: anonymous, mapped files and shared",
        column(9);
    TUID: Integer = "tuid", "Its user id";
    TGID: Integer = "tgid", "Its group id";
    UID, help("The victim's user id");
    GID, help("Its group id");
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "oomkill",
    summary: "Processes that the kernel kills for want of memory.",
    notes: "The filter selects the victim. Where the kernel then kills the rest of the container too, as Kubernetes \
        asks it to by default, each process is an event. A Trace outside the admin namespaces \
        is not told of a triggering task in another cgroup: `tpid` and `tcomm` are absent, and `tuid` and `tgid` are \
        4294967295.",
    fields: FIELDS,
    process: KPID.field(),
    ..Gadget::EVENTS
};
