//! The description of `biotop`.

use super::{Gadget, Shape};
use crate::event::common::{COMM, MOUNT_NAMESPACE, PID};
use crate::output::top::Columns;
use crate::output::{Merge, top};
use crate::parameters::Refusal;

crate::fields! {
    FIELDS:
    PID;
    COMM;
    DISK: Text = "disk", "The whole disk's name, such as `nvme0n1`", column(8);
    WRITE: Flag = "write", "Whether the requests change the disk, as writes and discards do", column(5);
    OPS: Integer = "ops", "Requests completed", column(7);
    BYTES: Bytes = "bytes", "Their size", column(11);
    US: Microseconds = "us", "Their summed time from issue to completion, in microseconds", column(10);
    MAJOR: Integer = "major", "The whole disk's major number";
    MINOR: Integer = "minor", "Its minor number";
    MOUNT_NAMESPACE;
}

/// What its rows can be sorted by.
pub const COLUMNS: Columns = Columns {
    fields: FIELDS,
    aliases: &[("r/w", "write"), ("time", "us")],
    default_order: "-ops,-bytes,-us",
    sample_fields: &[OPS.field()],
};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "biotop",
    summary: "The processes that cause the most block I/O, by disk and direction.",
    notes: top::notes!(
        "A request counts for the container that caused it, whichever task hands it to the driver. \
        Writeback of cached data shows under that container with the kernel worker's `pid` and `comm`; this needs \
        the container's `io` and `memory` cgroup controllers, and a file system such as ext4, XFS or Btrfs. \
        `pid` is 0 where the process is not known. I/O to a device-mapper or RAID volume shows on the disks beneath it."
    ),
    parameters: &[
        top::interval(Refusal::QuotedKey),
        top::max_rows(Refusal::QuotedKey),
        top::sort_by(&COLUMNS, |value| COLUMNS.accept(value)),
    ],
    fields: FIELDS,
    merge: Merge::Top(&COLUMNS),
    shape: Shape::Top,
    ..Gadget::EVENTS
};
