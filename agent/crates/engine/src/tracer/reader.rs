//! The maps that every probe has: the selector on the way in, the rings and loss counters on the way out.

use std::os::fd::{AsFd as _, BorrowedFd};

use anyhow::Context as _;
use aya::maps::MapError;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tracelet_records::Header;
use tracelet_records::selection::SELECTED;
use zerocopy::FromBytes as _;

use super::pending::PendingRecords;
use super::{Attribution, Handler, Selection};
use crate::containers::CgroupId;
use crate::kernel::{Controls, Probe, Ring, Totals};
use crate::output::{Decode, Output, Source};

// The rings, in the order in which they are read: the undecided one has a container's earlier events.
const RINGS: [&str; 2] = ["UNDECIDED", "EVENTS"];
const EVENTS: usize = 1;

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

/// How far a reader has got. The kernel keeps what is not yet in a checkpoint of this.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    positions: [u64; 2],
    records_read: [u64; 2],
    /// The probe's totals that are in the account.
    lost: u64,
    unattributed: u64,
    /// The same for each ledger.
    charged: FxHashMap<CgroupId, u64>,
    held: PendingRecords,
}

/// Where each ring ended at one moment.
#[derive(Clone, Copy)]
pub struct Ends([u64; 2]);

pub struct RingReader {
    controls: Box<dyn Controls>,
    /// This run's entries in the selector map.
    entered: FxHashMap<CgroupId, u8>,
    /// Cgroups for which other runs have left no room there.
    crowded_out: usize,
    /// Empty for a probe that only fills maps.
    rings: Vec<Ring>,
    progress: Progress,
    /// Ledgers to remove with the next release.
    settled: Vec<CgroupId>,
}

impl RingReader {
    pub fn take_from(probe: &mut Probe, progress: Option<Progress>) -> anyhow::Result<Self> {
        let maps: Vec<_> = RINGS.iter().filter_map(|name| probe.map(name).ok()).collect();
        let mut rings: Vec<Ring> = maps.into_iter().map(Ring::open).collect::<Result<_, _>>()?;
        let (controls, progress) = (probe.controls()?, progress.unwrap_or_default());
        rings.iter_mut().zip(progress.positions).for_each(|(ring, position)| ring.skip_to(position));
        Ok(Self { entered: controls.entered(), controls, crowded_out: 0, rings, progress, settled: Vec::new() })
    }

    pub fn rings(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.iter().map(Ring::as_fd).collect()
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// How many records have been read from both rings.
    pub fn records_read(&self) -> u64 {
        self.progress.records_read.iter().sum()
    }

    /// Has the probe signal its next record at once.
    pub fn request_wakeup(&mut self) {
        self.controls.request_wakeup();
    }

    pub fn is_holding(&self) -> bool {
        !self.progress.held.is_empty()
    }

    pub fn has_unread(&self) -> bool {
        self.rings.iter().any(|ring| ring.position() < ring.end())
    }

    /// Whether the reader should go on at once, since the probe may have signalled already.
    pub fn is_behind(&self) -> bool {
        self.rings.iter().any(Ring::is_behind)
    }

    /// Whether reading must wait for a [release](Self::release).
    pub fn needs_release(&self) -> bool {
        self.rings.iter().any(|ring| ring.position() >= ring.next_release())
    }

    /// The events of selected cgroups that the probe has counted, and that were neither read nor counted as lost.
    pub fn unaccounted(&self) -> anyhow::Result<u64> {
        Ok(self.controls.totals()?.submitted.saturating_sub(self.progress.records_read[EVENTS] + self.progress.lost))
    }

    /// How many entries of the selector map the run may have.
    pub fn room(&self) -> usize {
        self.controls.room()
    }

    pub fn crowded_out(&self) -> usize {
        self.crowded_out
    }

    /// The cgroups that the probe takes to be selected.
    pub fn selected(&self) -> FxHashSet<CgroupId> {
        self.entered.iter().filter(|(_, verdict)| **verdict == SELECTED).map(|(cgroup, _)| *cgroup).collect()
    }

    /// Removes what `next` no longer selects from the selector map.
    pub fn narrow(&mut self, next: &Selection) -> anyhow::Result<()> {
        let mut dropped = self.entered.extract_if(|cgroup, _| next.map_value(*cgroup).is_none());
        dropped.try_for_each(|(cgroup, _)| self.controls.set_verdict(cgroup, 0)).context("updating the selector map")
    }

    /// Enters what `next` selects or leaves undecided, and only then raises the watermark.
    pub fn widen(&mut self, next: &Selection) -> anyhow::Result<()> {
        self.crowded_out = 0;
        for (cgroup, verdict) in next.map_entries() {
            if self.entered.get(&cgroup) == Some(&verdict) {
                continue;
            }
            match self.controls.set_verdict(cgroup, verdict) {
                Ok(()) => drop(self.entered.insert(cgroup, verdict)),
                Err(MapError::SyscallError(full)) if full.io_error.raw_os_error() == Some(libc::E2BIG) => {
                    self.crowded_out += 1;
                }
                Err(error) => return Err(error).context("updating the selector map"),
            }
        }
        self.controls.set_watermark(next.watermark())
    }

    /// The ring of events is looked at first, so that a container's earlier, undecided events are within these too.
    pub fn ends(&self) -> Ends {
        let mut ends: [u64; 2] = [0; 2];
        ends.iter_mut().zip(&self.rings).rev().for_each(|(end, ring)| *end = ring.end());
        Ends(ends)
    }

    /// Delivers the records before `ends`. False if it has stopped early, for a flush and a [release](Self::release).
    pub fn drain(&mut self, ends: Ends, delivery: &mut Delivery<'_>) -> bool {
        let Progress { positions, records_read, held, .. } = &mut self.progress;
        for (index, (ring, end)) in self.rings.iter_mut().zip(ends.0).enumerate() {
            let pause: u64 = ring.next_release();
            records_read[index] += drain_ring(ring, end.min(pause), held, delivery);
            positions[index] = ring.position();
            if ring.position() < end && (ring.position() >= pause || delivery.output.is_full()) {
                return false;
            }
        }
        true
    }

    /// Delivers, drops or counts the held records that are decided now, or with `give_up` all of them. False if it has
    /// stopped early, for a flush.
    pub fn deliver_held(&mut self, delivery: &mut Delivery<'_>, give_up: bool) -> bool {
        let (selection, held) = (delivery.selection, &mut self.progress.held);
        let is_decided = |cgroup| give_up || !matches!(selection.attribute(cgroup), Attribution::Undecided);
        while let Some(cgroup) = held.first_decided(is_decided) {
            if let Attribution::Selected(source) = selection.attribute(cgroup) {
                let deliver = |record: &[u8]| {
                    if let Ok((header, _)) = Header::read_from_prefix(record) {
                        delivery.deliver(source, &header, record);
                    }
                    !delivery.output.is_full()
                };
                if !held.release(cgroup, deliver) {
                    return false;
                }
            }
            delivery.charge(cgroup, held.remove(cgroup));
        }
        true
    }

    /// Takes up what the probes have counted as lost. With `give_up`, also for cgroups still undecided.
    pub fn count_losses(&mut self, delivery: &mut Delivery<'_>, give_up: bool) -> anyhow::Result<()> {
        let news = |total: u64, so_far: &mut u64| total.saturating_sub(std::mem::replace(so_far, total));
        let Totals { lost, unattributed, .. } = self.controls.totals()?;
        delivery.output.lose(news(lost, &mut self.progress.lost));
        delivery.output.leave_unattributed(news(unattributed, &mut self.progress.unattributed));
        let mut earlier: FxHashMap<CgroupId, u64> = std::mem::take(&mut self.progress.charged);
        for (cgroup, lost) in self.controls.ledgers() {
            let is_settled = match delivery.selection.attribute(cgroup) {
                Attribution::Undecided => false,
                // Its probes still write to the ledger, and would race with its removal.
                Attribution::Unknown => delivery.selection.map_value(cgroup).is_none(),
                Attribution::Selected(_) | Attribution::Rejected => true,
            };
            let mut charged: Option<u64> = earlier.remove(&cgroup);
            if is_settled || give_up {
                delivery.charge(cgroup, news(lost, charged.get_or_insert(0)));
            }
            self.progress.charged.extend(charged.map(|charged| (cgroup, charged)));
        }
        self.settled = self.progress.charged.keys().copied().collect();
        Ok(())
    }

    /// Whether there is anything for [`Self::release`] to do.
    pub fn has_unreleased(&self) -> bool {
        !self.settled.is_empty() || self.rings.iter().any(Ring::has_unreleased)
    }

    /// Lets the kernel forget what was read, once that is in the output and in a checkpoint.
    pub fn release(&mut self) {
        self.rings.iter_mut().for_each(Ring::release);
        for cgroup in self.settled.drain(..) {
            self.controls.remove_ledger(cgroup);
            self.progress.charged.remove(&cgroup);
        }
    }
}

/// Gives the number of records that it has read.
fn drain_ring(ring: &mut Ring, end: u64, held: &mut PendingRecords, delivery: &mut Delivery<'_>) -> u64 {
    let (selection, mut read): (&Selection, u64) = (delivery.selection, 0);
    while !delivery.output.is_full()
        && let Some(record) = ring.next_before(end)
    {
        read += 1;
        let Ok((header, _)) = Header::read_from_prefix(record) else { continue };
        match selection.attribute(header.cgroup) {
            Attribution::Selected(source) => delivery.deliver(source, &header, record),
            Attribution::Undecided if held.hold(header.cgroup, record) => {}
            Attribution::Undecided | Attribution::Unknown => delivery.output.leave_unattributed(1),
            Attribution::Rejected => {}
        }
    }
    read
}
