//! Finds the allocators that containers' processes run. It reads their files, so it belongs on a helper's thread.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt as _;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tracelet_core::containers::Container;
use tracelet_records::stack::Image;

use crate::symbols::elf::Elf;
use crate::symbols::files;
use crate::symbols::process::{self, Mapping};

/// How many of a container's processes are looked at, and how many files without an allocator are remembered.
const PROCESSES_PER_CONTAINER: usize = 256;
const REMEMBERED: usize = 4096;

pub const FREE: &str = "in_free";
const MALLOC: &str = "in_malloc";
const MEMALIGN: &str = "in_memalign";
const REALLOC: &str = "in_realloc";
/// Each function, and the program for its signature.
const STANDARD: [(&str, &str); 7] = [
    ("malloc", MALLOC),
    ("free", FREE),
    ("calloc", "in_calloc"),
    ("realloc", REALLOC),
    ("posix_memalign", "in_posix_memalign"),
    ("aligned_alloc", MEMALIGN),
    ("memalign", MEMALIGN),
];
/// The first tells jemalloc. Its `new` and `delete` do not call `malloc` and `free`.
const JEMALLOC: [(&str, &str); 10] = [
    ("mallocx", MALLOC),
    ("rallocx", REALLOC),
    ("dallocx", FREE),
    ("sdallocx", FREE),
    ("_Znwm", MALLOC),
    ("_Znam", MALLOC),
    ("_ZdlPv", FREE),
    ("_ZdaPv", FREE),
    ("_ZdlPvm", FREE),
    ("_ZdaPvm", FREE),
];
/// Under which Redis and Rust build jemalloc into a program.
const PREFIXES: [&str; 3] = ["", "je_", "_rjem_"];
const LIBRARIES: [&str; 4] = ["libc.so", "libc-", "ld-musl-", "libjemalloc"];

/// The same through each container's own mount of an image: the inode, its size, and when it last changed.
pub type FileId = (u64, u64, i64, i64);

pub struct Allocator {
    pub id: FileId,
    pub container_id: String,
    pub file: File,
    /// By offset, since several names may share one.
    pub programs: BTreeMap<u64, &'static str>,
}

#[derive(Default)]
pub struct Finder {
    /// The files that need no further look.
    done: FxHashSet<FileId>,
    /// The address spaces that have shown an allocator.
    served: FxHashSet<u64>,
}

impl Finder {
    /// Has the files be found again.
    pub fn forget(&mut self, ids: &[FileId]) {
        self.done.retain(|id| !ids.contains(id));
        self.served.clear();
    }

    /// Those that it has not given before.
    pub fn find(&mut self, containers: &[Arc<Container>], most: usize) -> Vec<Allocator> {
        let (mut found, earlier): (Vec<Allocator>, FxHashSet<u64>) = (Vec::new(), std::mem::take(&mut self.served));
        for container in containers {
            let pids = files::processes(&container.cgroup_folder).filter(|&pid| pid != std::process::id());
            for image in pids.take(PROCESSES_PER_CONTAINER).filter_map(process::image_of) {
                if earlier.contains(&image.space())
                    || self.served.contains(&image.space())
                    || self.look_at(container, &image, &mut found, most)
                {
                    self.served.insert(image.space());
                }
            }
        }
        found
    }

    /// Says whether the process is past loading its libraries.
    fn look_at(&mut self, container: &Container, image: &Image, found: &mut Vec<Allocator>, most: usize) -> bool {
        let mappings: Vec<Mapping> = process::mappings(image).unwrap_or_default();
        let is_library = |mapping: &Mapping| LIBRARIES.iter().any(|name| mapping.file_name().starts_with(name));
        for mapping in mappings.iter().filter(|it| is_library(it) || it.addresses.contains(&image.code_start)) {
            if let Some(file) = files::of_process(image.local_pid, mapping)
                && let Ok(it) = file.metadata()
                && let id = (it.ino(), it.size(), it.ctime(), it.ctime_nsec())
                && found.len() < most
                && self.done.len() < REMEMBERED
                && self.done.insert(id)
                && let Some(elf) = Elf::read(file).filter(|elf| elf.is_64_bit)
            {
                let (programs, container_id) = (programs_for(&elf), container.id.clone());
                found.extend((!programs.is_empty()).then_some(Allocator {
                    id,
                    container_id,
                    file: elf.file,
                    programs,
                }));
            }
        }
        let has_loader: bool = mappings.iter().any(|mapping| mapping.file_name().starts_with("ld-"));
        !mappings.is_empty() && (!has_loader || mappings.iter().any(is_library))
    }
}

fn programs_for(elf: &Elf) -> BTreeMap<u64, &'static str> {
    let all = || STANDARD.iter().chain(&JEMALLOC);
    let names: Vec<String> =
        PREFIXES.iter().flat_map(|prefix| all().map(move |(name, _)| format!("{prefix}{name}"))).collect();
    let addresses: Vec<Option<u64>> = elf.find_all(&Vec::from_iter(names.iter().map(String::as_str)));
    let mut programs: BTreeMap<u64, &str> = BTreeMap::new();
    for family in addresses.chunks(all().count()).filter(|family| family[0].is_some() && family[1].is_some()) {
        let used: usize = if family[STANDARD.len()].is_some() { family.len() } else { STANDARD.len() };
        let place = |(address, (_, program)): (&Option<u64>, &(&str, &'static str))| {
            let offset: u64 = elf.offset_of((*address)?)?;
            elf.address_of(offset).map(|_| (offset, *program))
        };
        programs.extend(family.iter().zip(all()).take(used).filter_map(place));
    }
    programs
}
