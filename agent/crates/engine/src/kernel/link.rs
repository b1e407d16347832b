//! What keeps a program attached. Dropping a link detaches it, unless it is pinned.

use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context as _;
use aya::programs::links::FdLink;

use super::kprobe::Kprobe;
use super::maps::Definition;
use super::sys;

const PERF_EVENTS: &str = "perf-events";

pub(super) enum Link {
    /// `name` is the same for any link of one program to one place.
    Bpf {
        name: String,
        link: FdLink,
    },
    Kprobe(Kprobe),
    Timer {
        cpu: u32,
        frequency: u64,
        event: OwnedFd,
    },
}

/// The folder in bpffs that keeps an object's links while no agent does.
///
/// A perf event has no link before Linux 5.15, so it cannot be pinned. A pinned map can hold it, though.
pub(super) struct PinnedLinks {
    pub folder: PathBuf,
    perf_events: OwnedFd,
    /// The map has the kprobes first, and then a timer for each CPU.
    kprobes: u32,
    held_kprobes: u32,
}

impl PinnedLinks {
    pub fn create(folder: PathBuf, kprobes: u32, cpus: u32) -> io::Result<Self> {
        let perf_events: OwnedFd = sys::create_map(Definition::of_perf_events(kprobes + cpus), "PERF_EVENTS", None)?;
        sys::pin(perf_events.as_fd(), &folder.join(PERF_EVENTS))?;
        Ok(Self { folder, perf_events, kprobes, held_kprobes: 0 })
    }

    pub fn open(folder: PathBuf, kprobes: u32) -> io::Result<Self> {
        Ok(Self { perf_events: sys::open_pinned(&folder.join(PERF_EVENTS))?, folder, kprobes, held_kprobes: kprobes })
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn hold(&mut self, link: Link) -> anyhow::Result<Link> {
        let (index, event): (u32, BorrowedFd<'_>) = match &link {
            Link::Bpf { .. } => return self.pin(link),
            Link::Kprobe(kprobe) => {
                self.held_kprobes += 1;
                (self.held_kprobes - 1, kprobe.event.as_fd())
            }
            Link::Timer { cpu, event, .. } => (self.kprobes + cpu, event.as_fd()),
        };
        sys::put_descriptor(self.perf_events.as_fd(), index, event).context("keeping a perf event")?;
        Ok(link)
    }

    fn pin(&self, link: Link) -> anyhow::Result<Link> {
        let Link::Bpf { name, link } = link else { return Ok(link) };
        Ok(Link::Bpf { link: link.pin(self.path(&name)).context("pinning a link")?.into(), name })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("link-{name}"))
    }
}

/// Removes a folder of pins. One that is gone already is no failure.
pub(super) fn unpin_all(folder: &Path) {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!(%error, folder = %folder.display(), "cannot unpin");
        }
        _ => {}
    }
}
