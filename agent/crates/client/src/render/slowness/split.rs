//! A container's time by state, and what stands out in it.

use std::collections::BTreeMap;

use tracelet_core::event::Value;
use tracelet_core::event::identity::CONTAINER_NAME;
use tracelet_core::gadgets::processtop::CPU_LIMIT;
use tracelet_core::gadgets::walltime::{BUSY, IDLE_THREADS, STATES, THREADS, percents};

/// The percent of the time from which a wait stands out, and from which running does.
const NOTABLE_WAIT: u8 = 20;
const NOTABLE_RUNNING: u8 = 60;

/// In the order of [`STATES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Waiting,
    Throttled,
    Disk,
    Network,
    Lock,
    Memory,
    Sleep,
}

impl State {
    pub const ALL: [Self; 8] = [
        Self::Running,
        Self::Waiting,
        Self::Throttled,
        Self::Disk,
        Self::Network,
        Self::Lock,
        Self::Memory,
        Self::Sleep,
    ];

    pub fn key(self) -> &'static str {
        STATES[self as usize].field().key
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Waiting => "waiting for a CPU",
            Self::Memory => "page faults and reclaim",
            other => other.key(),
        }
    }

    pub fn is_blocked(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting | Self::Throttled)
    }

    /// The state whose time its stacks add up to.
    pub fn sampled_as(self) -> Self {
        if self.is_blocked() { self } else { Self::Running }
    }

    pub fn heading(self) -> &'static str {
        if self.is_blocked() { "Where it waits" } else { "Where it runs" }
    }
}

/// Of all replicas of one container.
#[derive(Default)]
pub struct Split {
    pub container: String,
    shares: [u8; 8],
    busy: f64,
    pods: u64,
    threads: u64,
    idle_threads: u64,
    limit: Option<u64>,
}

impl Split {
    /// One that has a wait which stands out comes first, and else the busiest. Each replica weighs as much as it is busy.
    pub fn by_container(rows: &[Value]) -> Vec<Self> {
        let mut sums: BTreeMap<&str, (Self, [f64; 8])> = BTreeMap::new();
        for row in rows {
            let number = |key| row.get(key).and_then(Value::as_integer::<u64>);
            let (split, amounts) = sums.entry(row.text(CONTAINER_NAME).unwrap_or_default()).or_default();
            let weight: f64 = number(BUSY).unwrap_or(0).max(1) as f64;
            amounts.iter_mut().zip(STATES).for_each(|(sum, key)| *sum += weight * number(key).unwrap_or(0) as f64);
            (split.busy, split.pods) = (split.busy + weight, split.pods + 1);
            split.threads = split.threads.saturating_add(number(THREADS).unwrap_or(0));
            split.idle_threads = split.idle_threads.saturating_add(number(IDLE_THREADS).unwrap_or(0));
            split.limit = split.limit.or(number(CPU_LIMIT));
        }
        let finish = |(name, (split, amounts)): (&str, (Self, _))| Self {
            container: name.into(),
            shares: percents(amounts),
            ..split
        };
        let mut splits: Vec<Self> = sums.into_iter().map(finish).collect();
        let waits = |split: &Self| split.cause().is_some_and(|cause| cause != State::Running);
        splits.sort_by(|a, b| waits(b).cmp(&waits(a)).then(b.busy.total_cmp(&a.busy)));
        splits
    }

    pub fn share(&self, state: State) -> u8 {
        self.shares[state as usize]
    }

    /// A wait comes before running, which is what the container is for.
    pub fn cause(&self) -> Option<State> {
        let waits = State::ALL.into_iter().filter(|state| !matches!(state, State::Running | State::Sleep));
        let wait: Option<State> =
            waits.max_by_key(|&state| self.share(state)).filter(|&it| self.share(it) >= NOTABLE_WAIT);
        wait.or((self.share(State::Running) >= NOTABLE_RUNNING).then_some(State::Running))
    }

    /// `2 pods, 3 busy threads of 40`
    pub fn extent(&self) -> String {
        let counted = |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let busy: String = counted(self.threads.saturating_sub(self.idle_threads), "busy thread");
        format!("{}, {busy} of {}", counted(self.pods, "pod"), self.threads)
    }

    pub fn sentence(&self) -> String {
        match self.cause() {
            Some(cause) => format!("It {}.", self.finding(cause)),
            None => format!(
                "Nothing stands out: it is asleep {}% of the time, and runs {}%.",
                self.share(State::Sleep),
                self.share(State::Running)
            ),
        }
    }

    /// A sentence without its subject.
    pub fn finding(&self, state: State) -> String {
        let time: String = format!("{}% of the time", self.share(state));
        match (state, self.limit) {
            (State::Running, _) => format!("is busy on a CPU {time}"),
            (State::Waiting, _) => {
                format!("waits for a CPU {time}, as more threads want to run than its node has room for")
            }
            (State::Throttled, Some(limit)) if limit % 1000 == 0 => {
                format!("is throttled {time} by its limit of {} CPU", limit / 1000)
            }
            (State::Throttled, Some(limit)) => format!("is throttled {time} by its limit of {limit}m"),
            (State::Throttled, None) => format!("is throttled {time} by a CPU limit above its pod"),
            (State::Disk, _) => format!("waits for a disk {time}"),
            (State::Network, _) => format!("waits for a peer on the network {time}"),
            (State::Lock, _) => format!("waits for a lock {time}"),
            (State::Memory, _) => format!("waits for page faults and reclaim {time}, as it is short of memory"),
            (State::Sleep, _) => format!("is asleep {time}"),
        }
    }
}
