//! Cgroups as they are created and removed, in the kernel's order.

use std::io;

use aya::maps::{Array, MapData, RingBuf};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tracelet_core::text::until_nul;
use tracelet_records::cgroups::{CREATED, CgroupChange};
use tracelet_records::selection::Mode;
use zerocopy::FromBytes as _;

use super::{Hook, Kernel, KernelError, Probe, without_preemption};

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
    ring: AsyncFd<RingBuf<MapData>>,
    lost: Array<MapData, u64>,
    lost_reported: u64,
}

impl CgroupEvents {
    /// Needs a tokio runtime.
    pub fn attach(kernel: &Kernel) -> Result<Self, KernelError> {
        let attach = || -> anyhow::Result<Self> {
            let mut probe = kernel.load(crate::probe_object!("cgroups"), HOOKS, Mode::default())?;
            let ring = probe.take_map("CHANGES")?;
            // SAFETY: the ring owns its descriptor, and is never replaced.
            let ring = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) }.map_err(io::Error::from)?;
            let lost = probe.take_map("CHANGES_LOST")?;
            probe.attach()?;
            Ok(Self { probe, ring, lost, lost_reported: 0 })
        };
        attach().map_err(KernelError::Probe)
    }

    /// Waits for at least one event. Cancel-safe.
    pub async fn next_batch(&mut self) -> io::Result<Vec<CgroupEvent>> {
        loop {
            let mut ready = self.ring.readable_mut().await?;
            let mut events = Vec::new();
            let mut note_loss = |lost: u64, events: &mut Vec<CgroupEvent>| {
                if lost > self.lost_reported {
                    self.lost_reported = lost;
                    events.push(CgroupEvent::Lost);
                }
            };
            while events.len() < BATCH {
                let Some(record) = ready.get_inner_mut().next() else { break };
                let Ok((change, path)) = CgroupChange::read_from_prefix(&record) else { continue };
                note_loss(change.lost_before, &mut events);
                events.push(match change.kind {
                    CREATED => {
                        CgroupEvent::Created { id: change.id, path: String::from_utf8_lossy(until_nul(path)).into() }
                    }
                    _ => CgroupEvent::Removed { id: change.id },
                });
            }
            if events.len() < BATCH {
                ready.clear_ready();
                // Records were lost, and no later one has arrived to say so.
                note_loss(without_preemption(|| self.lost.get(&0, 0)).map_err(io::Error::other)?, &mut events);
            }
            self.probe.flush_log();
            if !events.is_empty() {
                return Ok(events);
            }
        }
    }
}
