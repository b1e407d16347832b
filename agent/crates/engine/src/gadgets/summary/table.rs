//! Empties a probe's table without losing a count.
//!
//! Reading a row and then deleting it would lose what a probe adds in between. So every key holds an
//! epoch. The agent begins a new one, waits until every probe that may have read the old one has
//! returned, and only then takes the old rows, which nothing writes to any more.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use aya::maps::{Array, HashMap, MapData};
use rustix::thread::{MembarrierCommand, membarrier};
use tracelet_records::summary::{Slot, WHOLE_NODE};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::kernel::{Plain, Probe, without_preemption};
use crate::output::Source;
use crate::tracer::{Attribution, Context};

/// Bounds the rows that wait for their container to be identified.
const WAITING_BYTES: usize = 4 << 20;
/// How many rows are taken into memory at one time.
const BATCH_ROWS: usize = 512;
/// This wait is far longer than any probe runs.
const GRACE_WITHOUT_BARRIER: Duration = Duration::from_millis(20);

const UNREADABLE: &str = "reading the probe's table";

pub trait Shared: FromBytes + IntoBytes + Immutable + Copy + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + 'static> Shared for T {}

/// A table's value.
pub trait Tally: Shared {
    /// Starts with a [`Slot`].
    type Key: Shared;

    /// How many events it stands for.
    fn samples(&self) -> u64;
}

pub struct Row<V: Tally> {
    pub source: Source,
    pub key: V::Key,
    pub value: V,
}

pub struct Table<V: Tally> {
    maps: [HashMap<MapData, Plain<V::Key>, Plain<V>>; 2],
    shared_epoch: Array<MapData, u64>,
    epoch: u64,
    waiting: Vec<(V::Key, V)>,
    node: Source,
}

pub fn slot_of(key: &impl Shared) -> Slot {
    Slot::read_from_prefix(key.as_bytes()).map(|(slot, _)| slot).unwrap_or_default()
}

impl<V: Tally> Table<V> {
    pub fn open(probe: &mut Probe) -> anyhow::Result<Self> {
        Ok(Self {
            maps: [probe.take_map("TABLE")?, probe.take_map("WAITING")?],
            shared_epoch: probe.take_map(".data.epoch")?,
            epoch: 0,
            waiting: Vec::new(),
            node: Source::new(Arc::default()),
        })
    }

    /// Whether the latest drain left rows whose container is not known yet.
    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Hands over, in batches, what the selected containers have added since the previous call.
    pub fn drain(
        &mut self,
        context: &mut Context<'_>,
        mut take: impl FnMut(Vec<Row<V>>, &mut Context<'_>),
    ) -> anyhow::Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        take(self.attribute(waiting, context), context);
        let keys = self.end_epoch().context(UNREADABLE)?;
        for batch in keys.chunks(BATCH_ROWS) {
            let entries = batch.iter().map(|(map, key)| {
                let Plain(value) = self.maps[*map].get(key, 0)?;
                self.maps[*map].remove(key).map(|()| (key.0, value))
            });
            let entries = without_preemption(|| entries.collect::<Result<_, _>>()).context(UNREADABLE)?;
            take(self.attribute(entries, context), context);
        }
        Ok(())
    }

    fn attribute(&mut self, entries: Vec<(V::Key, V)>, context: &mut Context<'_>) -> Vec<Row<V>> {
        let mut rows = Vec::new();
        for (key, value) in entries {
            let cgroup = slot_of(&key).cgroup;
            match if cgroup == WHOLE_NODE { Attribution::Selected(&self.node) } else { context.attribute(cgroup) } {
                Attribution::Selected(source) => rows.push(Row { source: source.clone(), key, value }),
                Attribution::Undecided if self.waiting.len() < WAITING_BYTES / size_of::<(V::Key, V)>() => {
                    self.waiting.push((key, value));
                }
                Attribution::Undecided | Attribution::Unknown => context.output.leave_unattributed(value.samples()),
                Attribution::Rejected => {}
            }
        }
        rows
    }

    /// At the end of a run: counts the rows whose container was never identified.
    pub fn give_up(&mut self, context: &mut Context<'_>) {
        self.waiting.drain(..).for_each(|(_, value)| context.output.leave_unattributed(value.samples()));
    }

    /// The keys that no probe writes to any more, each with the index of its map.
    fn end_epoch(&mut self) -> anyhow::Result<Vec<(usize, Plain<V::Key>)>> {
        let mut keys = Vec::new();
        if self.maps.iter().all(|map| map.keys().next().is_none()) {
            return Ok(keys);
        }
        self.epoch += 1;
        without_preemption(|| self.shared_epoch.set(0, self.epoch, 0))?;
        wait_for_running_probes();
        // The keys are listed before any is removed, because the kernel starts a walk over when its current key is
        // gone.
        for (index, map) in self.maps.iter().enumerate() {
            for key in map.keys() {
                keys.push((index, key?));
            }
        }
        keys.retain(|(_, key)| slot_of(&key.0).epoch != self.epoch);
        Ok(keys)
    }
}

/// Probes run under the RCU read lock, and this barrier is an RCU grace period. A kernel with
/// `nohz_full` CPUs refuses it.
fn wait_for_running_probes() {
    if membarrier(MembarrierCommand::Global).is_err() {
        std::thread::sleep(GRACE_WITHOUT_BARRIER);
    }
}
