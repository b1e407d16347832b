//! The maps that every probe has: the selector on the way in, the rings and loss counters on the way out.

use std::os::fd::{AsFd as _, BorrowedFd};

use anyhow::Context as _;
use aya::maps::{Array, HashMap, MapData, PerCpuArray, RingBuf};
use tracelet_records::Header;
use tracelet_records::selection::{LEDGER_ENTRIES, LOST_SELECTED, LOST_UNATTRIBUTED, Ledger, Mode};
use zerocopy::FromBytes as _;

use super::pending::PendingRecords;
use super::{Attribution, Handler, Selection};
use crate::kernel::{Plain, Probe, without_preemption};
use crate::output::{Decode, Output, Source};

/// Where attributed records go.
pub struct Delivery<'a> {
    pub decode: Option<Decode>,
    pub handler: &'a mut dyn Handler,
    pub output: &'a mut Output,
    pub selection: &'a Selection,
}

impl Delivery<'_> {
    #[inline]
    fn deliver(&mut self, source: &Source, header: &Header, record: &[u8]) {
        match self.decode {
            Some(decode) => self.output.record(source, header.time, record, decode),
            None => self.handler.record(source, header, record, self.output),
        }
    }

    /// Charges a cgroup's lost records to this Trace only if the cgroup turned out to be its own.
    fn charge(&mut self, cgroup: u64, lost: u64) {
        match self.selection.attribute(cgroup) {
            Attribution::Selected(_) => self.output.lose(lost),
            Attribution::Undecided | Attribution::Unknown => self.output.leave_unattributed(lost),
            Attribution::Rejected => {}
        }
    }
}

struct Ring {
    ring: RingBuf<MapData>,
    bytes: usize,
    records_read: u64,
}

pub struct RingReader {
    selector: HashMap<MapData, u64, u8>,
    watermark: Array<MapData, u64>,
    undecided: Ring,
    events: Ring,
    ledgers: HashMap<MapData, u64, Plain<Ledger>>,
    lost: PerCpuArray<MapData, u64>,
    lost_so_far: [u64; 2],
    submitted: Array<MapData, u64>,
    /// An object that was built against the first release has no such flag.
    asleep: Option<Array<MapData, u64>>,
    held: PendingRecords,
}

impl RingReader {
    pub fn take_from(probe: &mut Probe, mode: &Mode) -> anyhow::Result<Self> {
        Ok(Self {
            selector: probe.take_map("SELECTOR")?,
            watermark: probe.take_map(".data.watermark")?,
            undecided: Ring {
                ring: probe.take_map("UNDECIDED")?,
                bytes: mode.undecided_ring_bytes as usize,
                records_read: 0,
            },
            events: Ring { ring: probe.take_map("EVENTS")?, bytes: mode.ring_bytes as usize, records_read: 0 },
            ledgers: probe.take_map("LEDGERS")?,
            lost: probe.take_map("LOST")?,
            lost_so_far: [0; 2],
            submitted: probe.take_map(".data.submitted")?,
            asleep: probe.take_map(".data.asleep").ok(),
            held: PendingRecords::default(),
        })
    }

    pub fn rings(&self) -> [BorrowedFd<'_>; 2] {
        [self.events.ring.as_fd(), self.undecided.ring.as_fd()]
    }

    /// How many records have been read from both rings.
    pub fn records_read(&self) -> u64 {
        self.events.records_read + self.undecided.records_read
    }

    /// Has the probe signal its next record at once.
    pub fn request_wakeup(&mut self) -> anyhow::Result<()> {
        let Some(asleep) = &mut self.asleep else { return Ok(()) };
        without_preemption(|| asleep.set(0, 1, 0)).context("telling the probe that its reader sleeps")
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// How many events of selected cgroups have arisen, by the probe's own count.
    pub fn submitted(&self) -> anyhow::Result<u64> {
        without_preemption(|| self.submitted.get(&0, 0)).context("reading the probe's count")
    }

    /// How many of those were read, or counted as lost.
    pub fn accounted_for(&self) -> u64 {
        self.events.records_read + self.lost_so_far[LOST_SELECTED as usize]
    }

    /// Removes what `next` no longer selects from the selector map.
    pub fn narrow(&mut self, current: &Selection, next: &Selection) -> anyhow::Result<()> {
        let mut dropped = current.map_entries_unlike(next).filter(|(id, _)| next.map_value(*id).is_none());
        dropped
            .try_for_each(|(id, _)| without_preemption(|| self.selector.remove(&id)))
            .context("updating the selector map")
    }

    /// Enters what `next` selects or leaves undecided, and only then raises the watermark.
    pub fn widen(&mut self, current: &Selection, next: &Selection) -> anyhow::Result<()> {
        let mut changed = next.map_entries_unlike(current);
        changed
            .try_for_each(|(id, value)| without_preemption(|| self.selector.insert(id, value, 0)))
            .context("updating the selector map")?;
        without_preemption(|| self.watermark.set(0, next.watermark(), 0)).context("raising the watermark")
    }

    /// Delivers at least what the rings held when it was called, and true if more is waiting. The
    /// undecided ring goes first: it has a container's earlier events.
    pub fn drain(&mut self, delivery: &mut Delivery<'_>) -> bool {
        let more = drain_ring(&mut self.undecided, &mut self.held, delivery);
        drain_ring(&mut self.events, &mut self.held, delivery) || more
    }

    /// Delivers, drops or counts the held records that are decided now, or with `give_up` all of them.
    pub fn release(&mut self, delivery: &mut Delivery<'_>, give_up: bool) {
        let selection = delivery.selection;
        let is_decided = |cgroup| give_up || !matches!(selection.attribute(cgroup), Attribution::Undecided);
        for (cgroup, waiting) in self.held.release(is_decided) {
            let Attribution::Selected(source) = selection.attribute(cgroup) else {
                delivery.charge(cgroup, waiting.count + waiting.lost);
                continue;
            };
            for record in waiting.records() {
                if let Ok((header, _)) = Header::read_from_prefix(record) {
                    delivery.deliver(source, &header, record);
                }
            }
            delivery.charge(cgroup, waiting.lost);
        }
    }

    /// Takes up what the probes have counted as lost. With `give_up`, also for cgroups still undecided.
    pub fn count_losses(&mut self, delivery: &mut Delivery<'_>, give_up: bool) -> anyhow::Result<()> {
        for (slot, so_far) in [LOST_SELECTED, LOST_UNATTRIBUTED].into_iter().zip(&mut self.lost_so_far) {
            let total: u64 =
                without_preemption(|| self.lost.get(&slot, 0)).context("reading the loss counters")?.iter().sum();
            let new = total.saturating_sub(std::mem::replace(so_far, total));
            if slot == LOST_SELECTED { delivery.output.lose(new) } else { delivery.output.leave_unattributed(new) }
        }
        let cgroups: Vec<u64> = self.ledgers.keys().take(LEDGER_ENTRIES as usize).filter_map(Result::ok).collect();
        for cgroup in cgroups {
            let is_settled = match delivery.selection.attribute(cgroup) {
                Attribution::Undecided => false,
                // Its probes still write to the ledger, and would race with its removal.
                Attribution::Unknown => delivery.selection.map_value(cgroup).is_none(),
                Attribution::Selected(_) | Attribution::Rejected => true,
            };
            if (is_settled || give_up)
                && let Ok(Plain(ledger)) = without_preemption(|| self.ledgers.get(&cgroup, 0))
            {
                without_preemption(|| self.ledgers.remove(&cgroup)).context("settling a cgroup's losses")?;
                delivery.charge(cgroup, ledger.lost);
            }
        }
        Ok(())
    }
}

/// Reads one ring's worth at most, so that a flood cannot keep the thread from its commands.
fn drain_ring(ring: &mut Ring, held: &mut PendingRecords, delivery: &mut Delivery<'_>) -> bool {
    let selection = delivery.selection;
    let mut read = 0;
    while let Some(record) = ring.ring.next() {
        ring.records_read += 1;
        let Ok((header, _)) = Header::read_from_prefix(&record) else { continue };
        match selection.attribute(header.cgroup) {
            Attribution::Selected(source) => delivery.deliver(source, &header, &record),
            Attribution::Undecided if held.hold(header.cgroup, &record) => {}
            Attribution::Undecided | Attribution::Unknown => delivery.output.leave_unattributed(1),
            Attribution::Rejected => {}
        }
        read += record.len();
        if read >= ring.bytes {
            return true;
        }
    }
    false
}
