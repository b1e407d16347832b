//! The description of `oomkill`.

use super::Gadget;
use crate::event::{Field, common};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "oomkill",
    summary: "Processes that the kernel kills for want of memory.",
    notes: "The filter selects the victim. Where the kernel then kills the rest of the container too, as Kubernetes \
        asks it to by default, the one event names the process that it chose. A Trace outside the admin namespaces \
        is not told of a triggering task in another cgroup: `tpid` and `tcomm` are absent, and `tuid` and `tgid` are \
        4294967295.",
    fields: &[
        Field::new("kpid", "The victim's process id, as the host sees it").column(7),
        Field::new("kcomm", "The victim's name").column(15),
        Field::new("pages", "The size of the memory that ran out, such as the container's limit, in pages").column(8),
        Field::new("tpid", "The process whose allocation triggered the kill").column(7),
        Field::new("tcomm", "Its name").column(15),
        Field::new("tuid", "Its user id"),
        Field::new("tgid", "Its group id"),
        common::MOUNT_NAMESPACE,
    ],
    ..Gadget::EVENTS
};
