//! The node's cgroup file system. A cgroup's id is its folder's inode number.

use std::io;
use std::io::ErrorKind;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::cgroup_path::Claim;
use super::{CgroupId, cgroup_path};

const MACHINE_ROOT: CgroupId = 1;

/// The result of a walk through the cgroup file system.
pub struct Scan<T> {
    /// No cgroup up to this id that is still alive was missed.
    pub complete_up_to: CgroupId,
    /// Each cgroup that was found, with its description.
    pub cgroups: Vec<(CgroupId, T)>,
}

/// Describes each cgroup by its path from `root`.
///
/// A walk is not atomic: it can pass a folder just before a cgroup appears there, and then meet a younger cgroup. So
/// there are two walks. Every cgroup older than the youngest of the first walk exists before the second begins.
pub fn scan<T>(root: &Path, describe: impl Fn(&Path) -> T) -> io::Result<Scan<T>> {
    let mut complete_up_to = 0;
    walk(root, |id, _| complete_up_to = complete_up_to.max(id))?;
    let mut cgroups = Vec::new();
    walk(root, |id, path| cgroups.push((id, describe(path))))?;
    Ok(Scan { complete_up_to, cgroups })
}

fn walk(root: &Path, mut visit: impl FnMut(CgroupId, &Path)) -> io::Result<()> {
    let mut folders = vec![(root.metadata()?.ino(), PathBuf::new())];
    while let Some((id, folder)) = folders.pop() {
        visit(id, &folder);
        let listed = root.join(&folder).read_dir().and_then(|entries| {
            for entry in entries {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    folders.push((entry.ino(), folder.join(entry.file_name())));
                }
            }
            Ok(())
        });
        match listed {
            // The cgroup has been removed meanwhile, or its path is too long to open.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {}
            other => other?,
        }
    }
    Ok(())
}

/// Where the node's cgroup root lies on the machine. The kernel reports paths from the machine's
/// root, which is further up when the node is itself a container.
pub struct NodeRoot {
    folder: PathBuf,
    pub prefix: Option<String>,
}

impl NodeRoot {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { prefix: (folder.metadata()?.ino() == MACHINE_ROOT).then(String::new), folder: folder.to_owned() })
    }

    /// A cgroup namespace cannot ask where its root lies, so that is learnt from the first new cgroup that is found in
    /// it.
    pub fn learn(&mut self, id: CgroupId, machine_path: &str) {
        if self.prefix.is_some() {
            return;
        }
        self.prefix = machine_path.match_indices('/').find_map(|(at, _)| {
            let (prefix, rest) = machine_path.split_at_checked(at)?;
            let found = self.folder.join(rest.trim_start_matches('/')).metadata().ok()?;
            (found.ino() == id).then(|| prefix.to_owned())
        });
    }

    /// The path from the node's root, or `None` for a cgroup outside the node.
    pub fn within<'a>(&self, machine_path: &'a str) -> Option<&'a str> {
        machine_path.strip_prefix(self.prefix.as_deref()?)?.strip_prefix('/')
    }

    /// `None` also for a cgroup outside the node.
    pub fn claim(&self, machine_path: &str) -> Option<Claim> {
        cgroup_path::parse(self.within(machine_path)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node_with_a_container() -> (tempfile::TempDir, String, CgroupId) {
        let root = tempfile::tempdir().unwrap();
        let path = format!("kubepods/pod{}/{}", "1".repeat(32), "a".repeat(64));
        std::fs::create_dir_all(root.path().join(&path)).unwrap();
        std::fs::write(root.path().join("cgroup.procs"), "").unwrap();
        let id = root.path().join(&path).metadata().unwrap().ino();
        (root, path, id)
    }

    #[test]
    fn a_scan_lists_every_folder_and_no_file() {
        let (root, path, _) = node_with_a_container();
        let scan = scan(root.path(), |path| cgroup_path::parse(&path.to_string_lossy())).unwrap();
        let tops: Vec<_> = scan.cgroups.iter().map(|(_, claim)| claim.as_ref().map(|c| &c.top)).collect();
        assert_eq!(tops, [None, None, None, Some(&path)]);
        assert_eq!(scan.cgroups.iter().map(|(id, _)| *id).max(), Some(scan.complete_up_to));
    }

    #[test]
    fn a_node_in_a_container_ignores_its_neighbours() {
        let (root, path, id) = node_with_a_container();
        let mut node = NodeRoot::open(root.path()).unwrap();
        node.learn(id + 1, &format!("/docker/node10/{path}"));
        node.learn(id, &format!("/docker/node1/{path}"));
        assert_eq!(node.claim(&format!("/docker/node1/{path}")).unwrap().top, path);
        assert_eq!(node.claim(&format!("/docker/node10/{path}")), None);
    }
}
