//! Finds function names for addresses. A container's files are untrusted: they may be malformed or huge, lie behind
//! links, or be on a file system that never answers. They are therefore read in bounded pieces, by a [`Helper`].

mod cpp;
pub(crate) mod demangle;
pub(crate) mod elf;
pub(crate) mod files;
mod go;
mod helper;
mod kernel;
pub(crate) mod process;
mod resolver;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod samples;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aya::maps::{HashMap, MapData};
pub use helper::Helper;
pub use kernel::KernelSymbols;
use resolver::Resolver;
use tracelet_core::containers::Container;
use tracelet_records::summary::{Image, ProgramKey, ProgramPath};

use crate::containers::CgroupId;
use crate::kernel::{Plain, Probe, without_preemption};

pub const UNKNOWN: &str = "[unknown]";

/// One user stack.
pub struct Request {
    pub container: Arc<Container>,
    pub image: Image,
    /// The path of the process's program, from the container's root.
    pub program: Option<PathBuf>,
    pub addresses: Vec<u64>,
}

type Names = Vec<Vec<Arc<str>>>;

/// Where each frame is executing. An outer frame holds the address after its call, which may lie in
/// the next function.
pub fn addresses(frames: &[u64]) -> impl Iterator<Item = u64> {
    let used = frames.iter().take_while(|&&address| address != 0);
    used.enumerate().map(|(depth, address)| address - u64::from(depth > 0))
}

/// A probe's notes of where programs' files are.
pub struct Programs(HashMap<MapData, Plain<ProgramKey>, Plain<ProgramPath>>);

impl Programs {
    pub fn of(probe: &mut Probe) -> anyhow::Result<Self> {
        probe.take_map("PROGRAMS").map(Self)
    }

    pub fn path(&self, cgroup: CgroupId, image: &Image) -> Option<PathBuf> {
        let key = ProgramKey { cgroup, inode: image.program_inode };
        let Plain(path) = without_preemption(|| self.0.get(&Plain(key), 0)).ok()?;
        let outermost_first = path.components.get(..usize::try_from(path.len).ok()?)?.rsplit(|&byte| byte == 0);
        let names = outermost_first.filter(|name| !name.is_empty()).map(OsStr::from_bytes);
        Some(Path::new("/").iter().chain(names).collect())
    }
}

pub struct UserSymbols(Helper<Resolver>);

impl UserSymbols {
    pub fn start() -> anyhow::Result<Self> {
        Helper::start("symbols", Resolver::forget_idle).map(Self)
    }

    /// A name for each address of each request.
    pub fn name(&mut self, requests: Vec<Request>) -> Names {
        let depths: Vec<usize> = requests.iter().map(|request| request.addresses.len()).collect();
        let named = depths.iter().any(|&depth| depth > 0).then(|| self.0.ask(move |resolver| resolver.name(&requests)));
        named.flatten().unwrap_or_else(|| depths.into_iter().map(|depth| vec![UNKNOWN.into(); depth]).collect())
    }

    /// The warning to give, once an answer has been late.
    pub fn shortfall(&self) -> Option<&'static str> {
        let warning: &str = "Some user frames have no names, because a container's files could not be read in time";
        self.0.has_stalled().then_some(warning)
    }

    /// An open file would keep the container's volumes in use.
    pub fn close_files_of(&self, container_id: &str) {
        let container_id: String = container_id.into();
        // If the queue is full, they are closed once they have been idle.
        self.0.tell(move |resolver| resolver.close_files_of(&container_id));
    }
}
