//! The description of `filetop`.

use super::{Gadget, PATHS, Shape};
use crate::event::common::{COMM, MOUNT_NAMESPACE, PID, TID};
use crate::output::top::Columns;
use crate::output::{Merge, top};
use crate::parameters::{Parameter, Refusal};

/// The key of the parameter `all-files`.
pub const ALL_FILES: &str = "all-files";

crate::fields! {
    FIELDS:
    PID;
    COMM;
    READS: Integer = "reads", "Calls that read", column(7);
    WRITES: Integer = "writes", "Calls that wrote", column(7);
    RBYTES: Bytes = "rbytes", "Bytes that the reads asked for", column(10);
    WBYTES: Bytes = "wbytes", "Bytes that the writes offered", column(10);
    BYTES_READ: Bytes = "bytesRead", "The part of `rbytes` that they got";
    BYTES_WRITTEN: Bytes = "bytesWritten", "The part of `wbytes` that the kernel took";
    FILENAME: Text = "filename", "The last component of the file's path", column(32);
    FULL_PATH: Text = "fullPath", "The whole path, from the container's root, or `...` and its end if it and `filename` exceed 254 bytes",
        needs(PATHS);
    FILE_TYPE: Integer = "fileType", "82 (`R`) for a regular file, 83 (`S`) for a socket, 79 (`O`) for any other";
    TID;
    MOUNT_NAMESPACE;
}

/// What its rows can be sorted by.
pub const COLUMNS: Columns = Columns {
    fields: FIELDS,
    aliases: &[("T", "fileType"), ("file", "filename")],
    default_order: "-reads,-writes,-rbytes,-wbytes",
    sample_fields: &[READS.field(), WRITES.field()],
};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "filetop",
    summary: "The files that are read and written most, by thread.",
    notes: top::notes!(
        "A call counts in the interval in which it returns. The vector calls, `sendfile`, `splice` and \
        `copy_file_range` count as having asked for the bytes that they moved; the last three as a read of one file and \
        a write of the other. Mapped files and io_uring are not counted. \
        The kernel holds 16,384 rows a second; calls beyond them count as lost."
    ),
    parameters: &[
        top::interval(Refusal::WithCause),
        top::max_rows(Refusal::WithCause),
        top::sort_by(&COLUMNS, |value| COLUMNS.accept(value)),
        Parameter::flag(ALL_FILES, "Also count sockets, pipes and devices"),
        Parameter::flag(PATHS, "Also report `fullPath`"),
    ],
    fields: FIELDS,
    merge: Merge::Top(&COLUMNS),
    shape: Shape::Top,
    ..Gadget::EVENTS
};
