//! Kprobes, defined in tracefs.
//!
//! aya defines them through perf, where a kretprobe follows only a few calls at one time and misses the rest without
//! counting them. Ten threads that wait in `read` would use it up. In tracefs the limit can be raised, and the misses
//! are counted.

use std::io;
use std::os::fd::{AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd, RawFd};
use std::sync::Arc;

use anyhow::Context as _;
use aya::programs::ProbeKind;

use super::filesystems::{Filesystem, TRACEFS};

const GROUP: &str = "tracelet";
const DEFINITIONS: &str = "kprobe_events";
/// How many calls of one function a kretprobe follows at one time; the most that the kernel allows.
const CALLS_IN_PROGRESS: u32 = 4096;
/// A definition is shared, and its last other user may remove it just before it is opened.
const ATTEMPTS: u32 = 3;

const PERF_TYPE_TRACEPOINT: u32 = 2;
const PERF_FLAG_FD_CLOEXEC: libc::c_ulong = 8;
const PERF_EVENT_IOC_SET_BPF: libc::Ioctl = 0x4004_2408;

/// The first version of `struct perf_event_attr`.
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    rest: [u64; 6],
}

/// One attachment to a kprobe's definition, which other programs and Traces may share.
pub(super) struct Kprobe {
    /// This field is dropped before the definition, which can be removed only once the event is closed.
    event: OwnedFd,
    definition: Definition,
    /// A definition is older than this link if another Trace made it.
    missed_before: u64,
}

/// Dropping it removes the definition, unless someone else still uses it.
struct Definition {
    tracefs: Tracefs,
    name: String,
}

/// Where kprobes are defined and counted. Cheap to clone.
#[derive(Clone)]
pub(super) struct Tracefs(Arc<Filesystem>);

impl Tracefs {
    pub fn open() -> anyhow::Result<Self> {
        Filesystem::open(&TRACEFS).map(|tracefs| Self(tracefs.into())).context("opening tracefs, which kprobes need")
    }

    pub fn attach(&self, program: BorrowedFd<'_>, kind: ProbeKind, function: &str) -> io::Result<Kprobe> {
        let (command, name): (String, String) = match kind {
            ProbeKind::Entry => ("p".into(), format!("{GROUP}_p_{function}")),
            ProbeKind::Return => (format!("r{CALLS_IN_PROGRESS}"), format!("{GROUP}_r_{function}")),
        };
        let open = || self.open_event(&name, &format!("{command}:{GROUP}/{name} {function}\n"));
        let event: OwnedFd = (1..ATTEMPTS).fold(open(), |opened, _| opened.or_else(|_| open()))?;
        let missed_before: u64 = missed(&self.profile(), &name);
        // It is made before the step that can fail, so that the definition is then removed.
        let kprobe = Kprobe { event, definition: Definition { tracefs: self.clone(), name }, missed_before };
        // SAFETY: two open descriptors, and no pointer.
        match unsafe { libc::ioctl(kprobe.event.as_raw_fd(), PERF_EVENT_IOC_SET_BPF, program.as_raw_fd()) } {
            0 => Ok(kprobe),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn open_event(&self, name: &str, definition: &str) -> io::Result<OwnedFd> {
        let id = || self.0.read(&format!("events/{GROUP}/{name}/id"));
        let id: String = id().or_else(|_| self.0.append(DEFINITIONS, definition).and_then(|()| id()))?;
        let config: u64 = id.trim().parse().map_err(io::Error::other)?;
        let attributes =
            Attributes { kind: PERF_TYPE_TRACEPOINT, size: size_of::<Attributes>() as u32, config, rest: [0; 6] };
        // The perf event is opened on one CPU, but its programs run on all of them.
        let (any_task, first_cpu, no_group): (i32, i32, i32) = (-1, 0, -1);
        // SAFETY: the attributes state their own size, and the new descriptor has no other owner.
        unsafe {
            match libc::syscall(
                libc::SYS_perf_event_open,
                &raw const attributes,
                any_task,
                first_cpu,
                no_group,
                PERF_FLAG_FD_CLOEXEC,
            ) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor as RawFd)),
            }
        }
    }

    /// How many calls the kernel has let pass: too many were in progress, or another kprobe was running.
    pub fn missed<'a>(&self, kprobes: impl Iterator<Item = &'a Kprobe>) -> u64 {
        let profile: String = self.profile();
        kprobes.map(|kprobe| missed(&profile, &kprobe.definition.name).saturating_sub(kprobe.missed_before)).sum()
    }

    fn profile(&self) -> String {
        self.0.read("kprobe_profile").unwrap_or_default()
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        remove_unless_used(&self.tracefs.0, &self.name);
    }
}

/// Removes the definitions that a killed process has left. They are switched off, but take memory.
pub(super) fn remove_abandoned() {
    let Ok(tracefs) = Filesystem::open(&TRACEFS) else { return };
    for line in tracefs.read(DEFINITIONS).unwrap_or_default().lines() {
        if let Some((_, rest)) = line.split_once(&format!(":{GROUP}/"))
            && let Some((name, _)) = rest.split_once(' ')
        {
            remove_unless_used(&tracefs, name);
        }
    }
}

/// The kernel refuses while anyone has it open.
fn remove_unless_used(tracefs: &Filesystem, name: &str) {
    let _ = tracefs.append(DEFINITIONS, &format!("-:{GROUP}/{name}\n"));
}

/// Each line of the profile has a name, its hits and its misses.
fn missed(profile: &str, name: &str) -> u64 {
    let own = profile.lines().map(str::split_whitespace).find_map(|mut words| (words.next()? == name).then_some(words));
    own.and_then(|words| words.last()?.parse().ok()).unwrap_or(0)
}
