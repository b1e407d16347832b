//! A probe's notes of where programs' files are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use aya::maps::{HashMap, MapData};
use tracelet_records::stack::Image;
use tracelet_records::summary::{ProgramKey, ProgramPath};

use crate::containers::CgroupId;
use crate::kernel::{Plain, Probe, without_preemption};

pub struct Programs(HashMap<MapData, Plain<ProgramKey>, Plain<ProgramPath>>);

impl Programs {
    pub fn of(probe: &mut Probe) -> anyhow::Result<Self> {
        probe.take_map("PROGRAMS").map(Self)
    }

    pub(super) fn path(&self, cgroup: CgroupId, image: &Image) -> Option<PathBuf> {
        let key = ProgramKey { cgroup, inode: image.program_inode };
        let Plain(path) = without_preemption(|| self.0.get(&Plain(key), 0)).ok()?;
        let outermost_first = path.components.get(..usize::try_from(path.len).ok()?)?.rsplit(|&byte| byte == 0);
        let names = outermost_first.filter(|name| !name.is_empty()).map(OsStr::from_bytes);
        Some(Path::new("/").iter().chain(names).collect())
    }
}
