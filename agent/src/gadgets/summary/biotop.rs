use tracelet_records::summary::{DiskKey, DiskUse};

use super::table::Tally;
use super::top::{self, Columns, Counted};
use crate::gadgets::parameters::Refusal;
use crate::gadgets::{Field, Gadget, decode};
use crate::kernel::Hook;
use crate::output::json::Object;
use crate::probe_object;
use crate::text::until_nul;

pub(super) const COLUMNS: Columns = Columns {
    fields: &[
        decode::PID,
        decode::COMM,
        Field::new("disk", "The whole disk's name, such as `nvme0n1`").column(8),
        Field::new("write", "Whether the requests change the disk, as writes and discards do").column(5),
        Field::new("ops", "Requests completed").column(7),
        Field::new("bytes", "Their size").column(11),
        Field::new("us", "Their summed time from issue to completion, in microseconds").column(10),
        Field::new("major", "The whole disk's major number"),
        Field::new("minor", "Its minor number"),
        decode::MOUNT_NAMESPACE,
    ],
    aliases: &[("r/w", "write"), ("time", "us")],
    default_order: "-ops,-bytes,-us",
    sample_fields: &["ops"],
};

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
    fields: COLUMNS.fields,
    object: probe_object!("biotop"),
    // From the end backwards, so that no request is followed whose end could be missed.
    hooks: &[
        Hook::new("biotop_done", &["block_rq_complete"]),
        Hook::new("biotop_issued", &["block_rq_issue"]),
        Hook::new("biotop_queued", &["block_getrq"]),
    ],
    recorder: top::recorder::<DiskUse>,
    merge: |outputs, params, budget| top::merge(&COLUMNS, outputs, params, budget),
    ..top::BASE
};

impl Tally for DiskUse {
    type Key = DiskKey;

    fn samples(&self) -> u64 {
        self.counters[0]
    }
}

impl Counted for DiskUse {
    const COUNTERS: &[&str] = &["ops", "bytes", "us"];

    fn counters(&self) -> &[u64] {
        &self.counters
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        &mut self.counters
    }

    fn describe(&self, key: &DiskKey, object: &mut Object<'_>) {
        top::write_actor(&self.actor, object);
        object.put("write", key.write != 0).put("major", key.major).put("minor", key.minor);
        object.put_some("disk", until_nul(&self.disk));
    }
}
