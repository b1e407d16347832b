//! Cgroups as they are created and removed, in the kernel's order.

use std::io;

use aya::maps::{Array, MapData};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tracelet_core::text::until_nul;
use tracelet_records::cgroups::{CREATED, CgroupChange};
use tracelet_records::selection::Mode;
use zerocopy::FromBytes as _;

use super::{Hook, Kernel, KernelError, Pins, Probe, Ring, without_preemption};

const HOOKS: &[Hook] =
    &[Hook::new("cgroup_created", &["cgroup_mkdir"]), Hook::new("cgroup_removed", &["cgroup_rmdir"])];
const BATCH: usize = 1024;

/// A change to the machine's cgroups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CgroupEvent {
    /// The path starts at the machine's cgroup root, also on a node that is itself a container.
    Created {
        /// The new cgroup's id.
        id: u64,
        /// Its path.
        path: String,
    },
    /// A cgroup was removed.
    Removed {
        /// Its id.
        id: u64,
    },
    /// Events are missing at this point; only a scan can tell which.
    Lost,
}

/// The attached probe that reports cgroups, and its ring buffer.
pub struct CgroupEvents {
    probe: Probe,
    ring: AsyncFd<Ring>,
    lost: Array<MapData, u64>,
    lost_reported: u64,
    /// Whether events stay in the ring until [`Self::release`].
    is_pinned: bool,
}

impl CgroupEvents {
    /// Needs a tokio runtime.
    pub fn attach(kernel: &Kernel) -> Result<Self, KernelError> {
        let attach = || -> anyhow::Result<Self> {
            let mut probe: Probe = kernel.load(crate::probe_object!("cgroups"), HOOKS, Mode::default())?;
            probe.attach()?;
            probe.shed_object();
            Self::of(probe)
        };
        attach().map_err(KernelError::Probe)
    }

    /// Goes on with the probe that an earlier agent pinned as `run`, or pins a new one. It stays when it is dropped.
    pub(crate) fn adopt(kernel: &Kernel, pins: &Pins, run: &str) -> Result<Self, KernelError> {
        let earlier: Option<Self> = pins.claim(run).filter(Probe::is_readable).and_then(|probe| Self::of(probe).ok());
        let mut events: Self = earlier.map_or_else(|| Self::attach(kernel), Ok)?;
        if let Err(error) = pins.keep(run, &mut events.probe) {
            tracing::warn!("pods that come and go while the agent is away will have no name: {error:#}");
            return Self::attach(kernel);
        }
        events.probe.set_stays(true);
        Ok(Self { is_pinned: true, ..events })
    }

    fn of(mut probe: Probe) -> anyhow::Result<Self> {
        let ring = Ring::open(probe.map("CHANGES")?)?;
        // SAFETY: the ring owns its descriptor, and is never replaced.
        let ring = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) }.map_err(io::Error::from)?;
        Ok(Self { lost: probe.take_map("CHANGES_LOST")?, probe, ring, lost_reported: 0, is_pinned: false })
    }

    /// Waits for at least one event. Cancel-safe.
    pub async fn next_batch(&mut self) -> io::Result<Vec<CgroupEvent>> {
        loop {
            let events: Vec<CgroupEvent> = self.waiting()?;
            if !events.is_empty() {
                return Ok(events);
            }
            self.ring.readable().await?.clear_ready();
        }
    }

    /// The oldest events that have not been read, if any.
    pub(crate) fn waiting(&mut self) -> io::Result<Vec<CgroupEvent>> {
        let (ring, mut events): (&mut Ring, Vec<CgroupEvent>) = (self.ring.get_mut(), Vec::new());
        let mut note_loss = |lost: u64, events: &mut Vec<CgroupEvent>| {
            if lost > self.lost_reported {
                self.lost_reported = lost;
                events.push(CgroupEvent::Lost);
            }
        };
        while events.len() < BATCH {
            let Some(record) = ring.next_before(ring.end()) else { break };
            let Ok((change, path)) = CgroupChange::read_from_prefix(record) else { continue };
            note_loss(change.lost_before, &mut events);
            events.push(match change.kind {
                CREATED => {
                    CgroupEvent::Created { id: change.id, path: String::from_utf8_lossy(until_nul(path)).into() }
                }
                _ => CgroupEvent::Removed { id: change.id },
            });
        }
        if events.len() < BATCH {
            // Records were lost, and no later one has arrived to say so.
            note_loss(without_preemption(|| self.lost.get(&0, 0)).map_err(io::Error::other)?, &mut events);
        }
        if !self.is_pinned {
            self.release();
        }
        self.probe.flush_log();
        Ok(events)
    }

    /// The next agent no longer needs the events that were read.
    pub(crate) fn release(&mut self) {
        self.ring.get_mut().release();
    }
}
