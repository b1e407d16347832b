use tracelet_core::event::common::TID;
use tracelet_core::event::{Event, Key, class};
use tracelet_core::gadgets::PATHS;
use tracelet_core::gadgets::filetop::{
    ALL_FILES, BYTES_READ, BYTES_WRITTEN, COLUMNS, FILE_TYPE, FILENAME, FULL_PATH, GADGET, RBYTES, READS, WBYTES,
    WRITES,
};
use tracelet_core::output::top::Columns;
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::summary::{FileChoice, FileKey, FileSettings, FileTraffic, NAME_ROOM};
use zerocopy::{FromBytes as _, IntoBytes as _};

use super::table::Tally;
use super::top;
use super::top::Counted;
use crate::gadgets::decode::walked_path;
use crate::kernel::{Hook, Probe};
use crate::tracer::Implementation;
use crate::{probe_object, syscall_wrappers};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("filetop"),
    hooks: &[
        Hook::new("file_read", &["vfs_read"]),
        Hook::new("file_write", &["vfs_write"]),
        Hook::new("file_readv", &["vfs_readv"]).optional(),
        Hook::new("file_writev", &["vfs_writev"]).optional(),
        Hook::new("file_sent", syscall_wrappers!("sendfile64")),
        Hook::new("file_spliced", syscall_wrappers!("splice")),
        Hook::new("file_copied", syscall_wrappers!("copy_file_range")),
    ],
    handler: &top::handler::<FileTraffic>,
    ..top::implementation(&GADGET)
};

impl Tally for FileTraffic {
    type Key = FileKey;

    fn samples(&self) -> u64 {
        self.usage.counters[0].saturating_add(self.usage.counters[1])
    }
}

impl Counted for FileTraffic {
    const COLUMNS: &Columns = &COLUMNS;
    const COUNTERS: &[Key<class::Integer>] = &[BYTES_READ, BYTES_WRITTEN, READS, WRITES, RBYTES, WBYTES];

    fn counters(&self) -> &[u64] {
        <[u64]>::ref_from_prefix_with_elems(self.as_bytes(), Self::COUNTERS.len()).map_or(&[], |(all, _)| all)
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        <[u64]>::mut_from_prefix_with_elems(self.as_mut_bytes(), Self::COUNTERS.len()).map_or(&mut [], |(all, _)| all)
    }

    fn describe(&self, key: &FileKey, event: &mut Event<'_>) {
        let file_type = match self.usage.mode as u32 & libc::S_IFMT {
            libc::S_IFREG => b'R',
            libc::S_IFSOCK => b'S',
            _ => b'O',
        };
        top::write_actor(&self.usage.actor, event);
        let name: &[u8] = until_nul(&self.usage.name);
        event.put(TID, key.tid).put_some(FILENAME, name).put(FILE_TYPE, file_type);
        if let len @ 1.. = (self.usage.mode >> 32) as usize {
            let walked: &[u8] = self.usage.name.get(name.len() + 1..len.min(NAME_ROOM)).unwrap_or_default();
            let whole: usize = walked.iter().rposition(|&byte| byte == 0).unwrap_or(0);
            event.put(FULL_PATH, walked_path(if whole > 0 { &walked[..whole] } else { name }, len > NAME_ROOM));
        }
    }

    fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
        let wanted = FileSettings { all_files: params.flag(ALL_FILES).into() };
        probe.write_settings(FileChoice { wanted, resolve: params.flag(PATHS).into() })
    }
}
