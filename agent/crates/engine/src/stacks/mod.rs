//! Turns the stacks that probes note into names, and finishes unwinding those that they could not.
//!
//! The run's thread has a [`Namer`]. All that reads a container's files or memory is in its helper's [`Resolver`].

mod by_id;
mod library;
mod process;
mod programs;
pub(crate) mod python;
mod remains;
mod resolver;
mod snapshots;
mod teacher;
mod unwind;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use by_id::{ById, NAMED_BYTES};
pub use programs::Programs;
use resolver::Resolver;
use rustc_hash::FxHashSet;
use snapshots::{Snapshot, Snapshots};
use teacher::Teacher;
use tracelet_core::containers::Container;
use tracelet_records::stack::{Image, PythonFrame, REGISTER_WORDS, Stack};

use crate::containers::CgroupId;
use crate::kernel::{Cpus, Probe, maps};
use crate::symbols::process::Mapping;
use crate::symbols::{Helper, KernelSymbols, UNKNOWN, addresses};

/// The most that a [`Namer`] holds: the symbols of the kernel and of files, the processes, and the snapshots.
pub fn namer_bytes(cpus: Cpus) -> u64 {
    (46 << 20) + 2 * u64::from(maps::snapshot_ring_bytes(cpus))
}

/// One user stack.
pub struct Request {
    container: Arc<Container>,
    image: Image,
    /// The path of the process's program, from the container's root.
    program: Option<PathBuf>,
    /// Where each frame is executing, innermost first.
    addresses: Vec<u64>,
    python: Vec<PythonFrame>,
    rest: Rest,
}

/// What goes on from the last of a request's addresses.
enum Rest {
    Nothing,
    Snapshot(Arc<Snapshot>),
    /// The thread is blocked, so its memory can be read.
    Live {
        registers: Box<[u64; REGISTER_WORDS]>,
        thread_pointer: u64,
    },
}

#[derive(Clone, Default)]
pub struct UserStack {
    /// Innermost first.
    pub frames: Vec<Arc<str>>,
    /// `file:id` for each file with a frame that has no name.
    pub build_ids: Vec<Arc<str>>,
}

impl UserStack {
    fn nameless(depth: usize) -> Self {
        Self { frames: vec![UNKNOWN.into(); depth], build_ids: Vec::new() }
    }
}

pub struct Namer {
    helper: Helper<Resolver>,
    snapshots: Snapshots,
    programs: Option<Programs>,
    /// Read when it is first needed.
    kernel: Option<KernelSymbols>,
    warnings: BTreeSet<String>,
}

impl Namer {
    /// The probe must have its maps for stacks.
    pub fn start(probe: &mut Probe, programs: Option<Programs>) -> anyhow::Result<Self> {
        let (helper, teacher) = (Helper::start("symbols", Resolver::forget_idle)?, Teacher::of(probe)?);
        helper.tell(move |resolver| resolver.teacher = teacher);
        Ok(Self { helper, snapshots: Snapshots::of(probe)?, programs, kernel: None, warnings: BTreeSet::new() })
    }

    /// Call it several times a second while stacks arrive, and before it is asked about a batch.
    pub fn collect_snapshots(&mut self) {
        self.snapshots.collect();
    }

    pub fn request(&mut self, container: &Arc<Container>, cgroup: CgroupId, stack: &Stack) -> Request {
        Request {
            container: Arc::clone(container),
            image: stack.image,
            program: self.programs.as_ref().and_then(|programs| programs.path(cgroup, &stack.image)),
            addresses: addresses(&stack.user).collect(),
            python: stack.python.iter().copied().take_while(|frame| frame.code != 0).collect(),
            rest: self.snapshots.find(stack.snapshot).map_or(Rest::Nothing, Rest::Snapshot),
        }
    }

    /// One answer for each request.
    pub fn name(&mut self, requests: Vec<Request>) -> Vec<UserStack> {
        let depths: Vec<usize> = requests.iter().map(|request| request.addresses.len()).collect();
        let has_frames: bool = depths.iter().any(|&depth| depth > 0);
        let answer = has_frames.then(|| self.helper.ask(move |resolver| resolver.name(&requests))).flatten();
        let Some((stacks, warnings)) = answer else {
            return depths.into_iter().map(UserStack::nameless).collect();
        };
        self.warnings.extend(warnings);
        stacks
    }

    /// Innermost first.
    pub fn kernel_names(&mut self, frames: &[u64]) -> Vec<&str> {
        if frames.first().is_none_or(|&innermost| innermost == 0) {
            return Vec::new();
        }
        self.kernel_symbols().names(frames).collect()
    }

    pub fn kernel_symbols(&mut self) -> &KernelSymbols {
        self.kernel.get_or_insert_with(|| {
            let refused =
                |error: anyhow::Error| self.warnings.insert(format!("Kernel frames have no names: {error:#}"));
            KernelSymbols::load().map_err(refused).unwrap_or_default()
        })
    }

    /// What it has had to leave out, a sentence each.
    pub fn shortfalls(&self) -> impl Iterator<Item = &str> {
        let late: &str = "Some user frames have no names, because a container's files could not be read in time";
        self.warnings.iter().map(String::as_str).chain(self.helper.has_stalled().then_some(late))
    }

    /// Tells the probe of the container's Python processes, so that it need not wait for their first stacks to be named.
    pub fn meet(&self, container: &Arc<Container>) {
        let container: Arc<Container> = Arc::clone(container);
        self.helper.tell(move |resolver| resolver.meet(&container));
    }

    /// Notes where the container's code lies, for a stack that is named only after the container's end.
    pub fn remember(&self, container: &Arc<Container>) {
        let container: Arc<Container> = Arc::clone(container);
        self.helper.tell(move |resolver| resolver.remember(&container));
    }

    /// Lets go of that for all containers but these.
    pub fn remember_only(&self, container_ids: FxHashSet<String>) {
        self.helper.tell(move |resolver| resolver.remember_only(&container_ids));
    }

    /// An open file would keep the container's volumes in use.
    pub fn close_files_of(&self, container_id: &str) {
        let container_id: String = container_id.into();
        // If the queue is full, they are closed once they have been idle.
        self.helper.tell(move |resolver| resolver.close_files_of(&container_id));
    }
}

impl Request {
    /// The probe itself has noted where the program lies.
    fn program_mapping(&self) -> Option<Mapping> {
        let Image { code_start, code_end, program_inode: inode, .. } = self.image;
        Some(Mapping { addresses: code_start..code_end, offset: None, inode, path: self.program.as_deref()?.into() })
    }

    /// For a thread that is blocked, and had these registers as it entered the kernel.
    pub fn of_blocked(
        container: &Arc<Container>,
        image: Image,
        registers: [u64; REGISTER_WORDS],
        thread_pointer: u64,
    ) -> Self {
        Self {
            container: Arc::clone(container),
            image,
            program: None,
            addresses: addresses(&[crate::symbols::cfi::PLACES.cursor(&registers).pc]).collect(),
            python: Vec::new(),
            rest: Rest::Live { registers: registers.into(), thread_pointer },
        }
    }
}

#[cfg(test)]
mod tests;
