use tracelet_core::event::json::Object;
use tracelet_core::gadgets::filetop::{ALL_FILES, GADGET};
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
