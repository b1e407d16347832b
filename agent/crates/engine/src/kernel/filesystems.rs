//! The kernel's own file systems, which a pod has not mounted.

use std::fs::File;
use std::io;
use std::io::Read as _;

use rustix::fd::OwnedFd;
use rustix::fs::{FsWord, Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

/// Room for the longest list that is read, that of all kprobes.
const FILE_BYTES: u64 = 4 << 20;

pub(super) struct Kind {
    name: &'static str,
    magic: FsWord,
    usual_folder: &'static str,
}

pub(super) const TRACEFS: Kind = Kind { name: "tracefs", magic: 0x7472_6163, usual_folder: "/sys/kernel/tracing" };
pub(super) const DEBUGFS: Kind = Kind { name: "debugfs", magic: 0x6462_6720, usual_folder: "/sys/kernel/debug" };
pub(super) const SECURITYFS: Kind =
    Kind { name: "securityfs", magic: 0x7363_6673, usual_folder: "/sys/kernel/security" };

pub(super) struct Filesystem(OwnedFd);

impl Filesystem {
    /// The node's own mount if it has one, since older kernels reset the permissions with each new one.
    /// Otherwise a mount that is in no folder, and goes with this value.
    pub fn open(kind: &Kind) -> io::Result<Self> {
        let of_node: String = format!("/proc/1/root{}", kind.usual_folder);
        if let Ok(folder) = rustix::fs::open(of_node, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            && rustix::fs::fstatfs(&folder)?.f_type == kind.magic
        {
            return Ok(Self(folder));
        }
        let context: OwnedFd = fsopen(kind.name, FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&context)?;
        Ok(Self(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?))
    }

    pub fn read(&self, path: &str) -> io::Result<String> {
        io::read_to_string(self.file(path, OFlags::RDONLY)?.take(FILE_BYTES))
    }

    pub fn append(&self, path: &str, text: &str) -> io::Result<()> {
        io::Write::write_all(&mut self.file(path, OFlags::WRONLY | OFlags::APPEND)?, text.as_bytes())
    }

    fn file(&self, path: &str, flags: OFlags) -> io::Result<File> {
        Ok(rustix::fs::openat(&self.0, path, flags | OFlags::CLOEXEC, Mode::empty())?.into())
    }
}

/// The choice in force, of a file that lists them as `none (voluntary) full` or `[none] integrity`.
pub(super) fn chosen(choices: &str) -> Option<&str> {
    choices.split_whitespace().find_map(|word| word.strip_prefix(['(', '['])?.strip_suffix([')', ']']))
}
