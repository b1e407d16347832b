//! All that is known of one container's life.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use tracelet_core::text::{lossless, until_nul};
use tracelet_records::blackbox::{Happening, flag, kind};

use super::entry::{Entry, Status};
use super::history::History;
use super::lookups::Lookups;
use super::usage::Usage;

const WEIGHED_PROCESSES: usize = 16;
/// The OOM killer weighs all processes within this time.
const WEIGHING: u64 = 1_000_000_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recording {
    pub history: History,
    pub lookups: Lookups,
    pub usage: Usage,
    /// Of the processes that the runtime has started and that have ended, the oldest. At the container's end that is its main one.
    pub main: Option<Exit>,
    pub stop: Option<Stop>,
    pub crash: Option<Crash>,
    pub oom: Option<Oom>,
    /// What the OOM killer has weighed in its latest round, and when. It may yet choose in another container.
    pub weighed: (u64, Vec<Weight>),
    /// Set if it began before the recording, or that has a gap.
    pub is_incomplete: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Exit {
    pub pid: u32,
    pub comm: String,
    pub started: u64,
    pub time: u64,
    pub status: Status,
}

/// The latest signal from outside to the oldest process that the runtime has started.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stop {
    pub pid: u32,
    started: u64,
    pub time: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Crash {
    pub pid: u32,
    pub comm: String,
    pub time: u64,
    pub signal: i32,
    pub cgroup: u64,
    pub stack_id: u32,
    /// Filled in at the container's end.
    pub stack: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Oom {
    pub victim: String,
    pub time: u64,
    pub limit: u64,
    pub is_of_node: bool,
    /// The largest first.
    pub processes: Vec<Weight>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Weight {
    pub pid: u32,
    pub comm: String,
    pub bytes: u64,
}

impl Recording {
    /// Takes in what may tell how the container ends. It needs next to no memory.
    pub fn note_ending(&mut self, happening: &Happening) {
        let Happening { header, process, amount, code, flags, .. } = *happening;
        let (pid, time, comm) = (process.pid, header.time, || lossless(until_nul(&process.comm)));
        let (is_root, bytes) = (flags & flag::ROOT != 0, amount.saturating_mul(rustix::param::page_size() as u64));
        let is_foreign: bool = flags & flag::FROM_OUTSIDE != 0;
        match happening.kind {
            kind::EXIT if is_root && self.main.as_ref().is_none_or(|main| amount < main.started) => {
                self.main = Some(Exit { pid, comm: comm(), started: amount, time, status: Status(code) });
            }
            kind::SIGNAL if is_root && is_foreign && self.stop.as_ref().is_none_or(|stop| amount <= stop.started) => {
                self.stop = Some(Stop { pid, started: amount, time });
            }
            kind::CRASH => {
                let (cgroup, stack_id) = (header.cgroup, header.stack());
                self.crash = Some(Crash { pid, comm: comm(), time, signal: code, cgroup, stack_id, stack: Vec::new() });
            }
            kind::WEIGHED => self.weigh(time, Weight { pid, comm: comm(), bytes }),
            kind::OOM => {
                let (weighed_at, mut processes) = std::mem::take(&mut self.weighed);
                processes.retain(|_| time.saturating_sub(weighed_at) < WEIGHING);
                let is_of_node: bool = flags & flag::WHOLE_NODE != 0;
                self.oom = Some(Oom { victim: comm(), time, limit: bytes, is_of_node, processes });
            }
            _ => {}
        }
    }

    fn weigh(&mut self, time: u64, weight: Weight) {
        let (weighed_at, processes) = &mut self.weighed;
        let is_new_round: bool = time.saturating_sub(std::mem::replace(weighed_at, time)) >= WEIGHING;
        processes.retain(|other| !is_new_round && other.pid != weight.pid);
        processes.push(weight);
        processes.sort_by_key(|process| Reverse(process.bytes));
        processes.truncate(WEIGHED_PROCESSES);
    }

    /// Adds to the history, and says whether it is the first exec of this command.
    pub fn note(&mut self, happening: &Happening, tail: &[u8], is_tenant: bool) -> bool {
        let is_exec: bool = happening.kind == kind::EXEC && happening.code == 0;
        match happening.kind {
            kind::DNS => {
                self.lookups.settle(happening.header.time, &mut self.history);
                self.lookups.note(happening, tail, &mut self.history);
            }
            kind::CONNECTED => self.history.forgive_port(happening.amount),
            _ if is_exec => self.history.forgive_search(happening.process.pid),
            _ => {}
        }
        let Some(entry) = Entry::of(happening, tail, is_tenant) else { return false };
        let is_new: bool = is_exec && !self.history.entries().iter().any(|earlier| earlier.is_repeated_by(&entry));
        self.history.add(entry);
        is_new
    }

    /// When its main process was last told from outside to stop.
    pub fn stopped_at(&self) -> Option<u64> {
        /// A signal that is older has not ended it, as one that makes it read its settings again.
        const LONGEST_GRACE: u64 = 300 * 1_000_000_000;
        let (stop, main) = self.stop.as_ref().zip(self.main.as_ref())?;
        (stop.pid == main.pid && main.time.saturating_sub(stop.time) < LONGEST_GRACE).then_some(stop.time)
    }
}
