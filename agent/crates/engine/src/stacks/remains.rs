//! What is noted of a container while it runs, so that a stack can be named after its crash has ended it.

use std::os::fd::{AsRawFd as _, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use tracelet_core::containers::Container;

use crate::symbols::files;
use crate::symbols::process::{self, Mapping};

/// How many of a container's processes are looked at, and the memory for their mappings.
const PROCESSES: usize = 8;
const MAPPINGS_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Remains {
    /// It keeps the image's files within reach, but none of the volumes that are mounted below it. Holding those
    /// would keep a disk mounted while Kubernetes detaches it.
    root: Option<OwnedFd>,
    /// By `Image::space`, which a process's forks share.
    spaces: Vec<(u64, Vec<Mapping>)>,
}

impl Remains {
    pub fn refresh(&mut self, container: &Container) {
        let (mut spaces, mut room): (Vec<(u64, Vec<Mapping>)>, usize) = (Vec::new(), MAPPINGS_BYTES);
        for image in files::processes(&container.cgroup_folder).take(PROCESSES).filter_map(process::image_of) {
            if spaces.is_empty() {
                let root = rustix::fs::open(
                    format!("/proc/{}/root", image.local_pid),
                    OFlags::PATH | OFlags::CLOEXEC,
                    Mode::empty(),
                );
                self.root = root.ok().or(self.root.take());
            }
            if spaces.iter().all(|(space, _)| *space != image.space())
                && let Some(mut mappings) = process::mappings(&image).filter(|mappings| !mappings.is_empty())
            {
                let size = |mapping: &Mapping| size_of::<Mapping>() + mapping.path.as_os_str().len();
                mappings.retain(|mapping| room.checked_sub(size(mapping)).map(|left| room = left).is_some());
                mappings.shrink_to_fit();
                spaces.push((image.space(), mappings));
            }
        }
        // A look may fall between the crash and the container's end.
        let is_new = |(space, _): &(u64, Vec<Mapping>)| spaces.iter().all(|(own, _)| own != space);
        let earlier: Option<(u64, Vec<Mapping>)> = self.spaces.drain(..).find(is_new);
        self.spaces = spaces.into_iter().chain(earlier).collect();
    }

    pub fn root(&self) -> Option<PathBuf> {
        self.root.as_ref().map(|root| format!("/proc/self/fd/{}", root.as_raw_fd()).into())
    }

    pub fn mappings(&self, space: u64) -> Option<&[Mapping]> {
        self.spaces.iter().find(|(own, _)| *own == space).map(|(_, mappings)| &mappings[..])
    }
}
