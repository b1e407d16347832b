//! The network namespaces that a container's processes are in.

use std::collections::BTreeMap;
use std::fs;
use std::fs::File;
use std::os::fd::AsFd as _;
use std::os::unix::fs::MetadataExt as _;

use anyhow::Context as _;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tracelet_core::containers::{Container, Pod};

use crate::symbols::files;

/// A container can create any number of processes and namespaces, so both are bounded.
const MAX_NAMESPACES: usize = 1024;
const MAX_CGROUPS: usize = 16_384;

#[derive(Clone, Copy, Debug)]
pub struct Namespace {
    pub id: u32,
    /// A process that was in it.
    pid: u32,
}

impl Namespace {
    fn of_process(pid: u32) -> std::io::Result<Self> {
        // The kernel numbers namespaces with 32 bits.
        Ok(Self { id: fs::metadata(path(pid))?.ino() as u32, pid })
    }

    /// The agent shares the node's processes, though not its network.
    pub fn of_node() -> anyhow::Result<Self> {
        Self::of_process(1).context("finding the node's network namespace")
    }

    /// Empty when no process is left.
    pub fn all_of(container: &Container) -> Vec<Self> {
        let mut found = BTreeMap::new();
        let processes = files::nested_processes(&container.cgroup_folder, MAX_CGROUPS);
        for namespace in processes.filter_map(|pid| Self::of_process(pid).ok()) {
            if found.len() < MAX_NAMESPACES {
                // The first is the oldest, which is the least likely to end soon.
                found.entry(namespace.id).or_insert(namespace);
            }
        }
        found.into_values().collect()
    }

    fn open(self) -> Option<File> {
        File::open(path(self.pid))
            .ok()
            .filter(|file| file.metadata().is_ok_and(|file| file.ino() == u64::from(self.id)))
    }

    /// Runs `task` on a thread that has entered it, and ends there. `None` once its process has ended or left it.
    pub fn within<T: Send>(self, task: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<Option<T>> {
        let Some(file) = self.open() else { return Ok(None) };
        std::thread::scope(|scope| {
            let visitor = std::thread::Builder::new().spawn_scoped(scope, || {
                move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network))
                    .context("entering a pod's network namespace")?;
                task().map(Some)
            })?;
            visitor.join().ok().context("working in a pod's network namespace")?
        })
    }

    /// Whether everything in it is the pod's own.
    pub fn belongs_to(self, pod: &Pod, node: Self) -> bool {
        !pod.host_network && self.id != node.id
    }
}

fn path(pid: u32) -> String {
    format!("/proc/{pid}/ns/net")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_in_nested_cgroups_are_found_and_ended_ones_are_skipped() {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir(top.path().join("nested")).unwrap();
        fs::write(top.path().join("nested/cgroup.procs"), format!("{}\n{1}\n{1}\n", u32::MAX, std::process::id()))
            .unwrap();
        let found = Namespace::all_of(&Container { cgroup_folder: top.path().into(), ..Container::default() });
        assert_eq!(found.len(), 1);
        assert!(found[0].open().is_some());
        assert!(!found[0].belongs_to(&Pod::default(), found[0]));
    }
}
