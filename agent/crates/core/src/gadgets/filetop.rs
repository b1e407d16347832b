//! The description of `filetop`.

use super::{Gadget, Shape};
use crate::event::{Field, common};
use crate::output::top;
use crate::output::top::Columns;
use crate::parameters::{Parameter, Refusal};

/// The key of the parameter `all-files`.
pub const ALL_FILES: &str = "all-files";

pub const COLUMNS: Columns = Columns {
    fields: &[
        common::PID,
        common::COMM,
        Field::new("reads", "Calls that read").column(7),
        Field::new("writes", "Calls that wrote").column(7),
        Field::new("rbytes", "Bytes that the reads asked for").column(10),
        Field::new("wbytes", "Bytes that the writes offered").column(10),
        Field::new("filename", "The last component of the file's path").column(32),
        Field::new("fileType", "82 (`R`) for a regular file, 83 (`S`) for a socket, 79 (`O`) for any other"),
        common::TID,
        common::MOUNT_NAMESPACE,
    ],
    aliases: &[("T", "fileType"), ("file", "filename")],
    default_order: "-reads,-writes,-rbytes,-wbytes",
    sample_fields: &["reads", "writes"],
};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "filetop",
    summary: "The files that are read and written most, by thread.",
    notes: top::notes!(
        "It counts `read`, `write`, `pread` and `pwrite` with the bytes that they ask for, and their vector forms \
        with the bytes that they moved. Mapped files, `sendfile`, `splice` and io_uring are not counted. \
        The kernel holds 16,384 rows a second; calls beyond them count as lost."
    ),
    parameters: &[
        top::interval(Refusal::WithCause),
        top::max_rows(Refusal::WithCause),
        top::sort_by(&COLUMNS, |value| COLUMNS.accept(value)),
        Parameter::flag(ALL_FILES, "Also count sockets, pipes and devices"),
    ],
    fields: COLUMNS.fields,
    merge: |outputs, params, budget| top::merge(&COLUMNS, outputs, params, budget),
    shape: Shape::Top,
    ..Gadget::EVENTS
};
