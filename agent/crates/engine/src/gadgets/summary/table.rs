//! Empties a probe's table without losing a count.
//!
//! Reading a row and then deleting it would lose what a probe adds in between. So every key holds an
//! epoch. The agent begins a new one, waits until every probe that may have read the old one has
//! returned, and only then takes the old rows, which nothing writes to any more. It removes them once
//! they are in a checkpoint, whose epoch tells the next agent which rows are counted already.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context as _;
use aya::maps::{HashMap, MapData};
use tracelet_records::summary::{Slot, WHOLE_NODE};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::kernel::{Plain, Probe, Seat, wait_for_running_probes, without_preemption};
use crate::output::{Raw, Restorer, Saver, Source};
use crate::tracer::{Attribution, Context};

/// Bounds the rows that wait for their container to be identified.
const WAITING_BYTES: usize = 4 << 20;
/// How many rows are taken into memory at one time.
const BATCH_ROWS: usize = 512;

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
    seat: Seat,
    /// The rows of all earlier epochs have been taken.
    untaken_epoch: u64,
    /// Those of them that are still in the kernel, each with the index of its map.
    unreleased: Vec<(usize, Plain<V::Key>)>,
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
            seat: probe.seat().context("the probe has no seats")?.clone(),
            untaken_epoch: 0,
            unreleased: Vec::new(),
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
        let taken_before: u64 = self.untaken_epoch;
        let keys: Vec<(usize, Plain<V::Key>)> = self.end_epoch().context(UNREADABLE)?;
        let untaken: Vec<_> = keys.iter().filter(|(_, key)| slot_of(&key.0).epoch >= taken_before).collect();
        for batch in untaken.chunks(BATCH_ROWS) {
            let entries = batch.iter().map(|(map, key)| self.maps[*map].get(key, 0).map(|Plain(value)| (key.0, value)));
            let entries = without_preemption(|| entries.collect::<Result<_, _>>()).context(UNREADABLE)?;
            take(self.attribute(entries, context), context);
        }
        self.unreleased = keys;
        Ok(())
    }

    pub fn unreleased(&self) -> usize {
        self.unreleased.len()
    }

    /// Removes the rows that were taken.
    pub fn release(&mut self) -> anyhow::Result<()> {
        for batch in std::mem::take(&mut self.unreleased).chunks(BATCH_ROWS) {
            without_preemption(|| batch.iter().try_for_each(|(map, key)| self.maps[*map].remove(key)))
                .context(UNREADABLE)?;
        }
        Ok(())
    }

    pub fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        let waiting: Vec<_> = self.waiting.iter().map(|&(key, value)| (Raw(key), Raw(value))).collect();
        saver.put(&(self.untaken_epoch, waiting))
    }

    pub fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        let (untaken_epoch, waiting): (u64, Vec<(Raw<_>, Raw<_>)>) = restorer.take()?;
        self.waiting = waiting.into_iter().map(|(key, value)| (key.0, value.0)).collect();
        self.untaken_epoch = untaken_epoch;
        // A new probe's rows must not pass for those that were taken from the earlier one.
        self.seat.epoch().fetch_max(untaken_epoch, Ordering::SeqCst);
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
        self.untaken_epoch = self.seat.epoch().fetch_add(1, Ordering::SeqCst) + 1;
        wait_for_running_probes();
        // The keys are listed before any is removed, because the kernel starts a walk over when its current key is
        // gone.
        for (index, map) in self.maps.iter().enumerate() {
            for key in map.keys() {
                keys.push((index, key?));
            }
        }
        keys.retain(|(_, key)| slot_of(&key.0).epoch != self.untaken_epoch);
        Ok(keys)
    }
}
