use tracelet_records::summary::{FileKey, FileSettings, FileUse};

use super::table::Tally;
use super::top::{self, Columns, Counted};
use crate::gadgets::parameters::Refusal;
use crate::gadgets::{Field, Gadget, Parameter, Params, decode};
use crate::kernel::{Hook, Probe};
use crate::output::json::Object;
use crate::probe_object;
use crate::text::until_nul;

const ALL_FILES: &str = "all-files";

const COLUMNS: Columns = Columns {
    fields: &[
        decode::PID,
        decode::COMM,
        Field::new("reads", "Calls that read").column(7),
        Field::new("writes", "Calls that wrote").column(7),
        Field::new("rbytes", "Bytes that the reads asked for").column(10),
        Field::new("wbytes", "Bytes that the writes offered").column(10),
        Field::new("filename", "The last component of the file's path").column(32),
        Field::new("fileType", "82 (`R`) for a regular file, 83 (`S`) for a socket, 79 (`O`) for any other"),
        decode::TID,
        decode::MOUNT_NAMESPACE,
    ],
    aliases: &[("T", "fileType"), ("file", "filename")],
    default_order: "-reads,-writes,-rbytes,-wbytes",
    sample_fields: &["reads", "writes"],
};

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
    object: probe_object!("filetop"),
    hooks: &[
        Hook::new("file_read", &["vfs_read"]),
        Hook::new("file_write", &["vfs_write"]),
        Hook::new("file_readv", &["vfs_readv"]).optional(),
        Hook::new("file_writev", &["vfs_writev"]).optional(),
    ],
    recorder: top::recorder::<FileUse>,
    merge: |outputs, params, budget| top::merge(&COLUMNS, outputs, params, budget),
    ..top::BASE
};

impl Tally for FileUse {
    type Key = FileKey;

    fn samples(&self) -> u64 {
        self.counters[0].saturating_add(self.counters[1])
    }
}

impl Counted for FileUse {
    const COUNTERS: &[&str] = &["reads", "writes", "rbytes", "wbytes"];

    fn counters(&self) -> &[u64] {
        &self.counters
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        &mut self.counters
    }

    fn describe(&self, key: &FileKey, object: &mut Object<'_>) {
        let file_type = match self.mode as u32 & libc::S_IFMT {
            libc::S_IFREG => b'R',
            libc::S_IFSOCK => b'S',
            _ => b'O',
        };
        top::write_actor(&self.actor, object);
        object.put("tid", key.tid).put_some("filename", until_nul(&self.name)).put("fileType", file_type);
    }

    fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
        probe.write_settings(FileSettings { all_files: params.flag(ALL_FILES).into() })
    }
}
