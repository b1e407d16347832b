//! Kprobes, defined in tracefs.
//!
//! aya defines them through perf, where a kretprobe follows only a few calls at one time and misses the rest without
//! counting them. Ten threads that wait in `read` would use it up. In tracefs the limit can be raised, and the misses
//! are counted.

use std::io;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use aya::programs::ProbeKind;

use super::filesystems::{Filesystem, TRACEFS};
use super::perf_event;

const GROUP: &str = "tracelet";
const DEFINITIONS: &str = "kprobe_events";
/// How many calls of one function a kretprobe follows at one time; the most that the kernel allows.
const CALLS_IN_PROGRESS: u32 = 4096;
/// A definition is shared, and its last other user may remove it just before it is opened.
const ATTEMPTS: u32 = 3;
const RELEASE_POLL: Duration = Duration::from_millis(200);

/// One attachment to a kprobe's definition, which other programs may share.
pub(super) struct Kprobe {
    /// This field is dropped before the definition, which can be removed only once the event is closed.
    pub event: OwnedFd,
    definition: Definition,
}

impl Kprobe {
    pub fn name(&self) -> &str {
        &self.definition.name
    }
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
        // It is made before the step that can fail, so that the definition is then removed.
        let kprobe = Kprobe { event, definition: Definition { tracefs: self.clone(), name } };
        perf_event::attach(program, kprobe.event.as_fd()).map(|()| kprobe)
    }

    fn open_event(&self, name: &str, definition: &str) -> io::Result<OwnedFd> {
        let id = || self.0.read(&format!("events/{GROUP}/{name}/id"));
        let id: String = id().or_else(|_| self.0.append(DEFINITIONS, definition).and_then(|()| id()))?;
        perf_event::of_definition(id.trim().parse().map_err(io::Error::other)?)
    }

    /// How many calls the kernel has let pass since these definitions were made: too many were in progress, or another
    /// kprobe was running.
    pub fn missed(&self, names: &[String], faults_count_as_misses: bool) -> u64 {
        let profile: String = self.0.read("kprobe_profile").unwrap_or_default();
        let is_credible = |name: &&String| !faults_count_as_misses || is_used_up(&profile, name);
        names.iter().filter(is_credible).filter_map(|name| Some(tally(&profile, name)?.misses)).sum()
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        remove_unless_used(&self.tracefs.0, &self.name);
    }
}

/// Removes the definitions that a killed process has left. They are switched off, but take memory.
pub(super) fn remove_abandoned() {
    remove_once_released(|_| true, Duration::ZERO);
}

/// For definitions whose events a map held, which the kernel closes some time after the map has let go of them.
pub(super) fn remove_once_released(is_meant: impl Fn(&str) -> bool, patience: Duration) {
    let Ok(tracefs) = Filesystem::open(&TRACEFS) else { return };
    let deadline: Instant = Instant::now() + patience;
    loop {
        let definitions: String = tracefs.read(DEFINITIONS).unwrap_or_default();
        let names = definitions.lines().filter_map(|line| line.split_once(&format!(":{GROUP}/"))?.1.split(' ').next());
        let in_use: usize = names.filter(|name| is_meant(name) && !remove_unless_used(&tracefs, name)).count();
        if in_use == 0 || Instant::now() >= deadline {
            return;
        }
        std::thread::sleep(RELEASE_POLL);
    }
}

/// The kernel refuses while anyone has it open.
fn remove_unless_used(tracefs: &Filesystem, name: &str) -> bool {
    tracefs.append(DEFINITIONS, &format!("-:{GROUP}/{name}\n")).is_ok()
}

struct Tally {
    hits: u64,
    misses: u64,
}

/// Each line of the profile has a name, its hits and its misses.
fn tally(profile: &str, name: &str) -> Option<Tally> {
    let mut lines = profile.lines().map(str::split_whitespace);
    let mut words = lines.find_map(|mut words| (words.next()? == name).then_some(words))?;
    Some(Tally { hits: words.next()?.parse().ok()?, misses: words.next()?.parse().ok()? })
}

/// Whether this is a kretprobe whose function has been entered that much more often than it was seen to return.
fn is_used_up(profile: &str, name: &str) -> bool {
    let unreturned = |function: &str| -> Option<u64> {
        tally(profile, &format!("{GROUP}_p_{function}"))?.hits.checked_sub(tally(profile, name)?.hits)
    };
    name.strip_prefix(&format!("{GROUP}_r_")).and_then(unreturned) >= Some(CALLS_IN_PROGRESS.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kretprobe_far_behind_its_entry_is_used_up() {
        let profile = "  tracelet_p_vfs_readv   5000   3\n  tracelet_r_vfs_readv    800   107\n  \
            tracelet_p_vfs_writev  9010   5\n  tracelet_r_vfs_writev  9010   5\n  tracelet_r_inet_csk_accept  9  1\n";
        let used_up = |name: &&str| is_used_up(profile, &format!("tracelet_{name}"));
        let names = ["p_vfs_readv", "r_vfs_readv", "p_vfs_writev", "r_vfs_writev", "r_inet_csk_accept", "r_gone"];
        assert_eq!(Vec::from_iter(names.into_iter().filter(used_up)), ["r_vfs_readv"]);
        assert_eq!(tally(profile, "tracelet_r_vfs_readv").unwrap().misses, 107);
    }
}
