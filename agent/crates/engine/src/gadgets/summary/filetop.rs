use tracelet_core::event::common::TID;
use tracelet_core::event::{Event, Key, class};
use tracelet_core::gadgets::filetop::{ALL_FILES, COLUMNS, FILE_TYPE, FILENAME, GADGET, RBYTES, READS, WBYTES, WRITES};
use tracelet_core::output::top::Columns;
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::summary::{FileKey, FileSettings, FileUse};

use super::table::Tally;
use super::top;
use super::top::Counted;
use crate::kernel::{Hook, Probe};
use crate::probe_object;
use crate::tracer::Implementation;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("filetop"),
    hooks: &[
        Hook::new("file_read", &["vfs_read"]),
        Hook::new("file_write", &["vfs_write"]),
        Hook::new("file_readv", &["vfs_readv"]).optional(),
        Hook::new("file_writev", &["vfs_writev"]).optional(),
    ],
    handler: &top::handler::<FileUse>,
    ..top::implementation(&GADGET)
};

impl Tally for FileUse {
    type Key = FileKey;

    fn samples(&self) -> u64 {
        self.counters[0].saturating_add(self.counters[1])
    }
}

impl Counted for FileUse {
    const COLUMNS: &Columns = &COLUMNS;
    const COUNTERS: &[Key<class::Integer>] = &[READS, WRITES, RBYTES, WBYTES];

    fn counters(&self) -> &[u64] {
        &self.counters
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        &mut self.counters
    }

    fn describe(&self, key: &FileKey, event: &mut Event<'_>) {
        let file_type = match self.mode as u32 & libc::S_IFMT {
            libc::S_IFREG => b'R',
            libc::S_IFSOCK => b'S',
            _ => b'O',
        };
        top::write_actor(&self.actor, event);
        event.put(TID, key.tid).put_some(FILENAME, until_nul(&self.name)).put(FILE_TYPE, file_type);
    }

    fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
        probe.write_settings(FileSettings { all_files: params.flag(ALL_FILES).into() })
    }
}
