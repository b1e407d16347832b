//! Finds the files to probe among those that containers' processes run. It reads them, so it belongs on a helper's thread.

use std::fs::File;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tracelet_core::containers::Container;
use tracelet_records::stack::Image;

use super::{Point, Target};
use crate::symbols::elf::Elf;
use crate::symbols::files;
use crate::symbols::process::{self, Mapping};

/// How many of a container's cgroups and processes are looked at, and how many files and address spaces are remembered.
const CGROUPS_PER_CONTAINER: usize = 1024;
const PROCESSES_PER_CONTAINER: usize = 1024;
const REMEMBERED: usize = 16_384;
const C_LIBRARIES: [&str; 3] = ["libc.so", "libc-", "ld-musl-"];

/// The same through each container's own mount of an image: the inode, its size, and when it last changed.
pub type FileId = (u64, u64, i64, i64);

pub struct Found {
    pub id: FileId,
    pub container_id: String,
    pub file: File,
    pub points: Result<Vec<Point>, String>,
}

#[derive(Default)]
pub struct Finder {
    /// The files that need no further look.
    done: FxHashSet<FileId>,
    /// The address spaces that are past loading their libraries.
    served: FxHashSet<u64>,
}

struct Search<'a> {
    target: &'a Target,
    found: Vec<Found>,
    most: usize,
}

impl Finder {
    /// Has these files be found again, and each process be looked at again.
    pub fn forget(&mut self, ids: &[FileId]) {
        self.done.retain(|id| !ids.contains(id));
        self.served.clear();
    }

    /// Those that it has not given before.
    pub fn find(&mut self, target: &Target, containers: &[Arc<Container>], most: usize) -> Vec<Found> {
        if self.served.len() >= REMEMBERED {
            self.served.clear();
        }
        let mut search = Search { target, found: Vec::new(), most };
        for container in containers {
            let pids = files::nested_processes(&container.cgroup_folder, CGROUPS_PER_CONTAINER);
            let images = pids
                .filter(|&pid| pid != std::process::id())
                .take(PROCESSES_PER_CONTAINER)
                .filter_map(process::image_of);
            for image in images {
                if !self.served.contains(&image.space()) && self.look_at(container, &image, &mut search) {
                    self.served.insert(image.space());
                }
            }
        }
        search.found
    }

    /// Says whether the process is past loading its libraries.
    fn look_at(&mut self, container: &Container, image: &Image, search: &mut Search<'_>) -> bool {
        let (target, mappings): (&Target, Vec<Mapping>) = (search.target, process::mappings(image).unwrap_or_default());
        let is_among =
            |names: &[&str], mapping: &Mapping| names.iter().any(|name| mapping.file_name().starts_with(name));
        let is_wanted = |it: &&Mapping| {
            is_among(target.libraries, it) || (target.in_programs && it.addresses.contains(&image.code_start))
        };
        let mapped =
            mappings.iter().filter(is_wanted).filter_map(|mapping| files::of_process(image.local_pid, mapping));
        let has_loader: bool = mappings.iter().any(|mapping| is_among(&["ld-"], mapping));
        let root: String = format!("/proc/{}/root", image.local_pid);
        let installed = target.paths.iter().filter_map(|path| files::through_links(Path::new(&root), Path::new(path)));
        for file in mapped.chain(installed.filter(|_| has_loader || !target.in_programs)) {
            if let Ok(it) = file.metadata()
                && let id = (it.ino(), it.size(), it.ctime(), it.ctime_nsec())
                && search.found.len() < search.most
                && self.done.len() < REMEMBERED
                && self.done.insert(id)
                && let Some(elf) = Elf::read(file).filter(Elf::is_native)
                && let points = (target.points)(&elf)
                && !points.as_ref().is_ok_and(Vec::is_empty)
            {
                search.found.push(Found { id, container_id: container.id.clone(), file: elf.file, points });
            }
        }
        !mappings.is_empty() && (!has_loader || mappings.iter().any(|mapping| is_among(&C_LIBRARIES, mapping)))
    }
}
