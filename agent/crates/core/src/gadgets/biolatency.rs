//! The description of `biolatency`.

use super::{Gadget, Shape};
use crate::output::{Merge, histogram};
use crate::parameters::{Kind, Parameter};

/// The key of the parameter `disk`.
pub const ONLY_DISK: &str = "disk";

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "biolatency",
    summary: "A histogram of how long disks take to complete requests.",
    notes: "`stop` writes `{\"unit\":\"µs\",\"intervals\":[...]}`. The time runs from when the driver gets a request, \
        so it leaves out queueing in the kernel, and any delay in a device-mapper or RAID volume above the disk. \
        Buckets double in width. The last of 27 also takes all longer times, and empty ones at the end are left out.\n\n\
        Without a filter, a Trace in an admin namespace measures every request on the node, the host's too. \
        Otherwise it measures those that the selected containers caused, as `biotop` assigns them.",
    shape: Shape::Histogram,
    parameters: &[Parameter::new(ONLY_DISK, Kind::Text, "Only this whole disk, such as `nvme0n1`")],
    fields: histogram::FIELDS,
    merge: Merge::Histogram,
    ..Gadget::EVENTS
};
