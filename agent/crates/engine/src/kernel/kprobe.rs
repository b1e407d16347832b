//! Kprobes, defined in tracefs.
//!
//! aya defines them through perf, where a kretprobe follows only a few calls at one time and misses the rest
//! without a count. Ten threads that wait in `read` would blind it. In tracefs both can be had.

use std::io;
use std::os::fd::{AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd, RawFd};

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

/// The kprobes of one probe. Dropping it detaches them.
pub(super) struct Kprobes {
    tracefs: Filesystem,
    links: Vec<Link>,
}

struct Link {
    /// The definition's name.
    name: String,
    _event: OwnedFd,
    /// A definition is older than this link if another Trace made it.
    missed_before: u64,
}

impl Kprobes {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self {
            tracefs: Filesystem::open(&TRACEFS).context("opening tracefs, which kprobes need")?,
            links: Vec::new(),
        })
    }

    pub fn attach(&mut self, program: BorrowedFd<'_>, kind: ProbeKind, function: &str) -> io::Result<()> {
        let (command, name): (String, String) = match kind {
            ProbeKind::Entry => ("p".into(), format!("{GROUP}_p_{function}")),
            ProbeKind::Return => (format!("r{CALLS_IN_PROGRESS}"), format!("{GROUP}_r_{function}")),
        };
        let open = || self.open(&name, &format!("{command}:{GROUP}/{name} {function}\n"));
        let event: OwnedFd = (1..ATTEMPTS).fold(open(), |opened, _| opened.or_else(|_| open()))?;
        let descriptor: RawFd = event.as_raw_fd();
        let missed_before: u64 = missed(&self.profile(), &name);
        // Kept even if the next step fails, so that the definition is removed.
        self.links.push(Link { name, _event: event, missed_before });
        // SAFETY: two open descriptors, and no pointer.
        match unsafe { libc::ioctl(descriptor, PERF_EVENT_IOC_SET_BPF, program.as_raw_fd()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn open(&self, name: &str, definition: &str) -> io::Result<OwnedFd> {
        let id = || self.tracefs.read(&format!("events/{GROUP}/{name}/id"));
        let id: String = id().or_else(|_| self.tracefs.append(DEFINITIONS, definition).and_then(|()| id()))?;
        let config: u64 = id.trim().parse().map_err(io::Error::other)?;
        let attributes =
            Attributes { kind: PERF_TYPE_TRACEPOINT, size: size_of::<Attributes>() as u32, config, rest: [0; 6] };
        // The event is of one CPU, but its programs run on all.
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
    pub fn missed(&self) -> u64 {
        let profile: String = self.profile();
        self.links.iter().map(|link| missed(&profile, &link.name).saturating_sub(link.missed_before)).sum()
    }

    fn profile(&self) -> String {
        self.tracefs.read("kprobe_profile").unwrap_or_default()
    }
}

impl Drop for Kprobes {
    fn drop(&mut self) {
        let names: Vec<String> = self.links.drain(..).map(|link| link.name).collect();
        names.iter().for_each(|name| remove_unless_used(&self.tracefs, name));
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
