//! Opens a container's regular files, and nothing else.
//!
//! The kernel resolves each path inside the container's root. What it finds
//! is only opened for reading once it has proved to be a regular file, since opening a device or a pipe
//! can act or block.

use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, Write as _};
use std::ops::Range;
use std::os::fd::{AsRawFd as _, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, MemfdFlags, Mode, OFlags, ResolveFlags};

use super::process::{self, Mapping};

/// How many of a container's processes are asked for their root.
const WITNESSES: usize = 4;
const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The very file that a live process has mapped, even if it has been deleted.
pub fn of_process(pid: u32, mapping: &Mapping) -> Option<File> {
    let link = format!("/proc/{pid}/map_files/{:x}-{:x}", mapping.addresses.start, mapping.addresses.end);
    let place = rustix::fs::open(link, LOCATE, Mode::empty()).ok()?;
    // The inode number is not compared: some kernels list that of the file beneath an overlay.
    open_regular(&place, None)
}

/// For a process that has ended: the same file and its root, through another process in its container.
pub fn of_container(cgroup_folder: &Path, mapping: &Mapping) -> Option<(File, PathBuf)> {
    let mut roots = witnesses(cgroup_folder).map(|process| process.join("root"));
    roots.find_map(|root| Some((within(&root, &mapping.path, Some(mapping.inode))?, root)))
}

/// The code that the kernel maps into every 64-bit process, and so into this one.
pub fn vdso() -> Option<File> {
    let list: Vec<u8> = fs::read("/proc/self/maps").ok()?;
    let own: Mapping = list.split(|&byte| byte == b'\n').filter_map(process::mapping).find(Mapping::is_vdso)?;
    let Range { start, end } = own.addresses;
    // SAFETY: the mapping is readable, never changes, and lasts as long as the process.
    let bytes: &[u8] = unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) };
    let mut copy: File = in_memory().ok()?;
    copy.write_all(bytes).ok().map(|()| copy)
}

pub fn in_memory() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("symbols", MemfdFlags::CLOEXEC)?.into())
}

/// The folders in /proc of a few of a container's processes.
pub fn witnesses(cgroup_folder: &Path) -> impl Iterator<Item = PathBuf> {
    processes(cgroup_folder).take(WITNESSES).map(|pid| format!("/proc/{pid}").into())
}

/// The ids of a container's processes.
pub fn processes(cgroup_folder: &Path) -> impl Iterator<Item = u32> {
    // crun puts the processes one level down.
    ["cgroup.procs", "container/cgroup.procs"].map(|list| cgroup_folder.join(list)).into_iter().flat_map(listed)
}

/// The same with those of all cgroups below it, as far as `most_cgroups` go.
pub fn nested_processes(cgroup_folder: &Path, most_cgroups: usize) -> impl Iterator<Item = u32> {
    let (mut folders, mut room): (Vec<PathBuf>, usize) = (vec![cgroup_folder.into()], most_cgroups);
    let next_list = move || {
        let folder: PathBuf = folders.pop()?;
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        for child in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).take(room) {
            folders.push(child.path());
            room -= 1;
        }
        Some(folder.join("cgroup.procs"))
    };
    std::iter::from_fn(next_list).flat_map(listed)
}

fn listed(list: PathBuf) -> impl Iterator<Item = u32> {
    File::open(list).into_iter().flat_map(|list| BufReader::new(list).lines().map_while(|line| line.ok()?.parse().ok()))
}

/// Follows no link.
pub fn within(root: &Path, path: &Path, inode: Option<u64>) -> Option<File> {
    open_regular(&locate(root, path, ResolveFlags::NO_SYMLINKS)?, inode)
}

/// Follows links as the container would, but for those of /proc.
pub fn through_links(root: &Path, path: &Path) -> Option<File> {
    open_regular(&locate(root, path, ResolveFlags::NO_MAGICLINKS)?, None)
}

fn locate(root: &Path, path: &Path, links: ResolveFlags) -> Option<OwnedFd> {
    let root = rustix::fs::open(root, LOCATE | OFlags::DIRECTORY, Mode::empty()).ok()?;
    rustix::fs::openat2(root, path, LOCATE, Mode::empty(), ResolveFlags::IN_ROOT | links).ok()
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

        symlink("/app", root.join("inner")).unwrap();
        let followed = ["/inner", "/link", "/up/outside", "/pipe"].map(|path| through_links(&root, Path::new(path)));
        assert_eq!(followed.map(|file| file.is_some()), [true, false, false, false]);
    }
}
