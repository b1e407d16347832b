//! The description of `oomkill`.

use super::Gadget;
use crate::event::common::MOUNT_NAMESPACE;

crate::fields! {
    FIELDS:
    KPID: Integer = "kpid", "The victim's process id, as the host sees it", column(7);
    KCOMM: Text = "kcomm", "The victim's name", column(15);
    PAGES: Integer = "pages", "The size of the memory that ran out, such as the container's limit, in pages", column(8);
    TPID: Integer = "tpid", "The process whose allocation triggered the kill", column(7);
    TCOMM: Text = "tcomm", "Its name", column(15);
    TUID: Integer = "tuid", "Its user id";
    TGID: Integer = "tgid", "Its group id";
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "oomkill",
    summary: "Processes that the kernel kills for want of memory.",
    notes: "The filter selects the victim. Where the kernel then kills the rest of the container too, as Kubernetes \
        asks it to by default, the one event names the process that it chose. A Trace outside the admin namespaces \
        is not told of a triggering task in another cgroup: `tpid` and `tcomm` are absent, and `tuid` and `tgid` are \
        4294967295.",
    fields: FIELDS,
    ..Gadget::EVENTS
};
