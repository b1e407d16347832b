//! Opens a container's regular files, and nothing else.
//!
//! The kernel resolves each path inside the container's root, and follows no link in it. What it finds
//! is only opened for reading once it has proved to be a regular file, since opening a device or a pipe
//! can act or block.

use std::fs::File;
use std::io::{BufRead as _, BufReader};
use std::os::fd::{AsRawFd as _, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

use super::process::Mapping;

/// How many of a container's processes are asked for their root.
const WITNESSES: usize = 4;
const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The very file that a live process has mapped, even if it has been deleted.
pub fn of_process(pid: u64, mapping: &Mapping) -> Option<File> {
    let link = format!("/proc/{pid}/map_files/{:x}-{:x}", mapping.addresses.start, mapping.addresses.end);
    let place = rustix::fs::open(link, LOCATE, Mode::empty()).ok()?;
    // The inode number is not compared: some kernels list that of the file beneath an overlay.
    open_regular(&place, None)
}

/// For a process that has ended: the same file, through the root of another process in its container.
pub fn of_container(cgroup_folder: &Path, mapping: &Mapping) -> Option<File> {
    witnesses(cgroup_folder).find_map(|process| within(&process.join("root"), &mapping.path, Some(mapping.inode)))
}

/// The folders in /proc of a few of a container's processes.
pub fn witnesses(cgroup_folder: &Path) -> impl Iterator<Item = PathBuf> {
    // crun puts the processes one level down.
    let lists =
        ["cgroup.procs", "container/cgroup.procs"].into_iter().flat_map(|list| File::open(cgroup_folder.join(list)));
    let pids = lists.flat_map(|list| BufReader::new(list).lines().map_while(Result::ok));
    pids.take(WITNESSES).map(|pid| Path::new("/proc").join(pid))
}

pub fn within(root: &Path, path: &Path, inode: Option<u64>) -> Option<File> {
    let root = rustix::fs::open(root, LOCATE | OFlags::DIRECTORY, Mode::empty()).ok()?;
    let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
    open_regular(&rustix::fs::openat2(root, path, LOCATE, Mode::empty(), confined).ok()?, inode)
}

fn open_regular(place: &OwnedFd, inode: Option<u64>) -> Option<File> {
    let found = rustix::fs::fstat(place).ok()?;
    if FileType::from_raw_mode(found.st_mode) != FileType::RegularFile || inode.is_some_and(|it| it != found.st_ino) {
        return None;
    }
    // Without `NONBLOCK`, a pod that holds a lease on the file could make this wait.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    rustix::fs::open(format!("/proc/self/fd/{}", place.as_raw_fd()), flags, Mode::empty()).ok().map(File::from)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt as _, symlink};

    use super::*;

    #[test]
    fn only_the_expected_regular_file_inside_the_root_is_opened() {
        let folder = tempfile::tempdir().unwrap();
        let (root, outside) = (folder.path().join("root"), folder.path().join("outside"));
        fs::create_dir(&root).unwrap();
        fs::write(&outside, "").unwrap();
        fs::write(root.join("app"), "").unwrap();
        symlink(&outside, root.join("link")).unwrap();
        symlink("..", root.join("up")).unwrap();
        rustix::fs::mknodat(rustix::fs::CWD, root.join("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
        let opens =
            |path: &str, like: &Path| within(&root, Path::new(path), Some(like.metadata().unwrap().ino())).is_some();

        assert!(opens("/app", &root.join("app")));
        for way_out in ["/link", "/up/outside", "/../outside", outside.to_str().unwrap(), "/app"] {
            assert!(!opens(way_out, &outside), "{way_out}");
        }
        assert!(!opens("/pipe", &root.join("pipe")));
    }
}
