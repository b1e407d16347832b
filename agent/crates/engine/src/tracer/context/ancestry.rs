//! An event's ancestors and origin, from the lineage probe's maps, and its user and group.

use std::fs::File;
use std::io::Read as _;
use std::sync::Arc;

use aya::maps::{HashMap, MapData};
use tokio::sync::watch;
use tracelet_core::containers::{Container, Occupant};
use tracelet_core::event::Event;
use tracelet_core::event::context::{ANCESTOR_COMM, ANCESTOR_PID, ANCESTORS, GROUP, ORIGIN, USER};
use tracelet_core::event::json::Word;
use tracelet_core::text::until_nul;
use tracelet_records::lineage::{Command, Lineage, Root};

use super::accounts::{Accounts, Shelf};
use crate::containers::commands::{PodCommand, Purpose, Started};
use crate::containers::{Census, CgroupId, Details};
use crate::kernel::{Plain, Probe, without_preemption};
use crate::output::Subject;
use crate::symbols::Helper;

/// How much of a live process's command is read.
const COMMAND_LINE_BYTES: u64 = 64 << 10;

pub struct Ancestry {
    /// Those of live processes, then of those that have ended.
    lineages: [HashMap<MapData, u32, Plain<Lineage>>; 2],
    commands: HashMap<MapData, [u64; 2], Plain<Command>>,
    first_roots: HashMap<MapData, CgroupId, u64>,
    census: Option<watch::Receiver<Arc<Census>>>,
    details: Details,
    accounts: Accounts,
    helper: Helper<()>,
    /// Events whose process the probe no longer knew.
    forgotten: u64,
}

impl Ancestry {
    pub fn new(
        probe: &mut Probe,
        census: Option<watch::Receiver<Arc<Census>>>,
        details: Details,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            lineages: [probe.take_map("LIVE")?, probe.take_map("ENDED")?],
            commands: probe.take_map("COMMANDS")?,
            first_roots: probe.take_map("FIRST_ROOTS")?,
            census,
            details,
            accounts: Accounts::default(),
            helper: Helper::start("ancestry", |()| {})?,
            forgotten: 0,
        })
    }

    pub fn write(&mut self, subject: &Subject<'_>, event: &mut Event<'_>) {
        let Some(pid) = subject.pid.filter(|pid| *pid != 0) else { return };
        let container: &Container = subject.source.container();
        let is_in_pod: bool = !container.pod.uid.is_empty();
        let lineage: Option<Lineage> = self.lineage(pid, subject.header.time);
        self.forgotten += u64::from(lineage.is_none());
        // Such as a signal's sender: its ancestors and its names are not this container's to know.
        if is_in_pod && lineage.is_some_and(|lineage| !self.is_within(lineage.root.cgroup, subject)) {
            return;
        }
        let root: Root = lineage.map(|lineage| lineage.root).unwrap_or_default();
        let book = if is_in_pod {
            self.accounts
                .book((container.id.clone(), 0), &mut self.helper, || Shelf::Cgroup(container.cgroup_folder.clone()))
        } else {
            self.accounts
                .book((String::new(), root.mount_namespace), &mut self.helper, || Shelf::Process(root.local_pid))
        };
        for (key, names, id) in [(USER, &book.users, subject.uid), (GROUP, &book.groups, subject.gid)] {
            id.and_then(|id| names.get(&id)).inspect(|name| _ = event.put(key, &***name));
        }
        let Some(lineage) = lineage else { return };
        if let Some(origin) = is_in_pod.then(|| self.origin(&root, container)).flatten() {
            event.put(ORIGIN, Word(origin));
        }
        event.objects(ANCESTORS, lineage.ancestors.iter().take(lineage.count as usize), |ancestor, event| {
            event.put(ANCESTOR_PID, ancestor.pid).put(ANCESTOR_COMM, until_nul(&ancestor.comm));
        });
    }

    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        let forgotten =
            format!("{} events have no ancestors, because their process was no longer known", self.forgotten);
        let stalled = "Some users have no names, because a container's files could not be read in time".into();
        [(self.forgotten > 0).then_some(forgotten), self.helper.has_stalled().then_some(stalled)].into_iter().flatten()
    }

    /// A later process may have the same id by now.
    fn lineage(&self, pid: u32, time: u64) -> Option<Lineage> {
        let found = self.lineages.iter().flat_map(|map| without_preemption(|| map.get(&pid, 0)));
        found.map(|Plain(lineage)| lineage).find(|lineage| lineage.started <= time)
    }

    fn is_within(&self, cgroup: CgroupId, subject: &Subject<'_>) -> bool {
        let is_its = |occupant: &Occupant| matches!(occupant, Occupant::Container { container, .. } if container.id == subject.source.container().id);
        cgroup == subject.header.cgroup
            || self.census.as_ref().is_some_and(|census| census.borrow().cgroups.get(&cgroup).is_some_and(is_its))
    }

    fn origin(&mut self, root: &Root, container: &Container) -> Option<&'static str> {
        // In a pod that shares its PID namespace, or the node's, no entrypoint is process 1.
        let is_first =
            || without_preemption(|| self.first_roots.get(&root.cgroup, 0)).is_ok_and(|it| it == root.started);
        if root.is_init != 0 || is_first() {
            return Some("entrypoint");
        }
        let of_pod = self.details.0.read().pods.get(&container.pod.uid).map(|pod| Arc::clone(&pod.commands));
        let Some(declared) = of_pod.filter(|commands| !commands.is_empty()) else {
            return Some("exec");
        };
        let purpose = |started: Started<'_>| {
            let is_it = |command: &&PodCommand| command.container == container.name && command.is(&started);
            match declared.iter().find(is_it).map(|command| command.purpose) {
                Some(Purpose::Probe) => "probe",
                Some(Purpose::Hook) => "hook",
                None => "exec",
            }
        };
        if let Ok(Plain(command)) = without_preemption(|| self.commands.get(&[root.started, root.pid.into()], 0)) {
            let bytes: &[u8] = command.bytes.get(..command.len as usize)?;
            return Some(purpose(Started { bytes, count: command.count as usize, is_script: command.is_script != 0 }));
        }
        // It is older than the probe.
        let pid: u32 = root.local_pid;
        let bytes: Vec<u8> = self.helper.ask(move |()| command_line(pid)).flatten()?;
        Some(purpose(Started {
            bytes: &bytes,
            count: bytes.iter().filter(|byte| **byte == 0).count(),
            is_script: true,
        }))
    }
}

/// It comes from the process's memory, so the read can wait for a page.
fn command_line(pid: u32) -> Option<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    File::open(format!("/proc/{pid}/cmdline")).ok()?.take(COMMAND_LINE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes).filter(|bytes| !bytes.is_empty())
}
