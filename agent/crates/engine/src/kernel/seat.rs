//! One Trace's place in an instance, with the maps that it has for itself.

use std::collections::BTreeMap;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context as _;
use aya::maps::{HashMap, MapData, MapError};
use rustc_hash::FxHashMap;
use tracelet_records::seats::{BY_SEAT, LedgerKey, Mark, SEATS, SeatState};
use tracelet_records::selection::{LEDGER_ENTRIES, Ledger, Mode};

use super::controls::{Controls, Totals};
use super::instance::{Instance, open_map};
use super::maps::Definition;
use super::seating::Seating;
use super::{Plain, sys, without_preemption};

/// The maps that a seat gets only once its Trace asks for stacks.
pub(super) const STACK_MAPS: [&str; 4] = ["STACKS", "RULES", "INTERPRETERS", "SNAPSHOTS"];

/// What tells the probes about one seat. It is valid for as long as the seat is taken.
#[derive(Clone)]
pub(crate) struct Seat {
    instance: Arc<Instance>,
    pub(super) index: usize,
}

/// By name without the ending.
pub(super) type OwnMaps = BTreeMap<String, OwnedFd>;

impl Seat {
    /// `index` has been taken in the instance's seating.
    pub(super) fn new(instance: &Arc<Instance>, index: usize) -> Self {
        Self { instance: Arc::clone(instance), index }
    }

    fn seating(&self) -> &Seating {
        self.instance.seating.as_ref().unwrap_or_else(|| unreachable!("a seat was taken in it"))
    }

    fn state(&self) -> &SeatState<AtomicU64> {
        &self.seating().control().seats[self.index]
    }

    /// Clears the counts of the seat's last run, and makes the new one's maps. A ring of no bytes is left out.
    pub(super) fn furnish(&self, mode: &Mode) -> anyhow::Result<OwnMaps> {
        let state: &SeatState<AtomicU64> = self.state();
        for counter in [&state.submitted, &state.lost, &state.unattributed, &state.asleep, &state.epoch] {
            counter.store(0, Ordering::Relaxed);
        }
        state.ring_bytes.store(mode.ring_bytes.into(), Ordering::Relaxed);
        state.undecided_ring_bytes.store(mode.undecided_ring_bytes.into(), Ordering::Relaxed);
        state.run.store(fastrand::u64(1..), Ordering::Relaxed);
        Mark::ALL.into_iter().for_each(|mark| self.set_mark(mark, false));

        let page = u32::try_from(rustix::param::page_size())?;
        let sized = |(name, definition): (String, Definition)| match (name.as_str(), mode) {
            ("EVENTS" | "UNDECIDED", Mode { ring_bytes: 0, .. }) => None,
            (name, _) if STACK_MAPS.contains(&name) => None,
            ("EVENTS", _) => Some((name, definition.with_entries(mode.ring_bytes.max(page)))),
            ("UNDECIDED", _) => Some((name, definition.with_entries(mode.undecided_ring_bytes.max(page)))),
            _ => Some((name, definition)),
        };
        let definitions = self.instance.attached.lock().facts.maps_by_seat.clone();
        self.add_maps(definitions.into_iter().filter_map(sized))
    }

    /// Makes those of the [`STACK_MAPS`] that the probe has.
    pub(super) fn add_stack_maps(&self) -> anyhow::Result<OwnMaps> {
        let definitions = self.instance.attached.lock().facts.maps_by_seat.clone();
        self.add_maps(definitions.into_iter().filter(|(name, _)| STACK_MAPS.contains(&name.as_str())))
    }

    fn add_maps(&self, definitions: impl Iterator<Item = (String, Definition)>) -> anyhow::Result<OwnMaps> {
        let create = |(name, definition): (String, Definition)| -> anyhow::Result<(String, OwnedFd)> {
            let map: OwnedFd =
                sys::create_map(definition, &name, None).with_context(|| format!("creating map {name}"))?;
            Ok((name, map))
        };
        let maps: OwnMaps = definitions.map(create).collect::<Result<_, _>>()?;
        self.in_each_array(&maps, |array, map| sys::put_descriptor(array, self.index as u32, map.as_fd()))?;
        Ok(maps)
    }

    /// Each change to an array of maps waits for an RCU grace period, so they all wait together.
    fn in_each_array<T: Sync>(
        &self,
        by_name: &BTreeMap<String, T>,
        change: impl Fn(BorrowedFd<'_>, &T) -> std::io::Result<()> + Sync,
    ) -> anyhow::Result<()> {
        std::thread::scope(|scope| {
            let begin = |(name, value)| -> anyhow::Result<_> {
                let array = self.instance.descriptor(&format!("{name}{BY_SEAT}")).context("a map is missing")?;
                let change = &change;
                Ok(std::thread::Builder::new().spawn_scoped(scope, move || change(array, value))?)
            };
            let changes = by_name.iter().map(begin).collect::<anyhow::Result<Vec<_>>>()?;
            changes.into_iter().try_for_each(|change| anyhow::Ok(change.join().ok().context("a thread ended")??))
        })
        .context("giving the probe a Trace's maps")
    }

    pub(super) fn set_active(&self, is_active: bool) {
        self.seating().set_active(self.index, is_active);
    }

    pub fn set_mark(&self, mark: Mark, is_set: bool) {
        self.seating().set_mark(self.index, mark, is_set);
    }

    /// Removes all trace of the run from the instance, and closes that if no other is left.
    pub(super) fn leave(&self) {
        self.set_active(false);
        if self.seating().close_if_alone() {
            return self.instance.close();
        }
        let names = self.instance.attached.lock().facts.maps_by_seat.clone();
        // An entry that was never set cannot be cleared, and that is the only failure.
        let _ = self.in_each_array(&names, |array, _| sys::clear_descriptor(array, self.index as u32));
        let emptied = self.controls().and_then(|mut controls| {
            controls.ledgers().into_iter().for_each(|(cgroup, _)| controls.remove_ledger(cgroup));
            controls.entered().into_keys().try_for_each(|cgroup| Ok(controls.set_verdict(cgroup, 0)?))
        });
        if let Err(error) = emptied {
            tracing::warn!("cannot clear a Trace's entries: {error:#}");
        }
        if self.seating().free(self.index) {
            self.instance.close();
        }
    }

    pub(super) fn pin(maps: &OwnMaps, folder: &Path) -> std::io::Result<()> {
        maps.iter().try_for_each(|(name, map)| sys::pin(map.as_fd(), &folder.join(name)))
    }

    pub(super) fn controls(&self) -> anyhow::Result<SeatControls> {
        let ledgers = open_map(self.instance.descriptor("LEDGERS").context("no map LEDGERS")?)?.try_into()?;
        Ok(SeatControls { seat: self.clone(), ledgers })
    }

    /// A number that no other run has.
    pub fn run(&self) -> u64 {
        self.state().run.load(Ordering::Relaxed)
    }

    /// The number that is part of each key in the seat's tables.
    pub fn epoch(&self) -> &AtomicU64 {
        &self.state().epoch
    }

    pub(super) fn set_lease_term(&self, term: Duration) {
        self.seating().set_lease_term(term);
    }

    pub fn renew_lease(&self) {
        self.seating().control().lease_end.store(0, Ordering::Relaxed);
    }

    /// Changes whenever the probes let events pass because the lease has run out.
    pub fn last_lapse(&self) -> u64 {
        self.seating().control().lapsed_at.load(Ordering::Relaxed)
    }
}

pub(super) struct SeatControls {
    seat: Seat,
    ledgers: HashMap<MapData, Plain<LedgerKey>, Plain<Ledger>>,
}

impl Controls for SeatControls {
    fn entered(&self) -> FxHashMap<u64, u8> {
        self.seat.seating().verdicts_of(self.seat.index)
    }

    fn room(&self) -> usize {
        self.seat.seating().room_of(self.seat.index)
    }

    fn set_verdict(&mut self, cgroup: u64, verdict: u8) -> Result<(), MapError> {
        self.seat.seating().set_verdict(self.seat.index, cgroup, verdict)
    }

    fn set_watermark(&mut self, watermark: u64) -> anyhow::Result<()> {
        self.seat.seating().move_watermark(self.seat.index, Some(watermark));
        Ok(())
    }

    fn totals(&self) -> anyhow::Result<Totals> {
        let SeatState { submitted, lost, unattributed, .. } = self.seat.state();
        let [submitted, lost, unattributed] =
            [submitted, lost, unattributed].map(|total| total.load(Ordering::Relaxed));
        Ok(Totals { submitted, lost, unattributed })
    }

    fn ledgers(&self) -> Vec<(u64, u64)> {
        let keys = self.ledgers.keys().take(LEDGER_ENTRIES as usize * SEATS).filter_map(Result::ok);
        let lost =
            |key: Plain<LedgerKey>| Some((key.0.cgroup, without_preemption(|| self.ledgers.get(&key, 0)).ok()?.0.lost));
        keys.filter(|key| key.0.run == self.seat.run()).filter_map(lost).collect()
    }

    fn remove_ledger(&mut self, cgroup: u64) {
        let _ = without_preemption(|| self.ledgers.remove(&Plain(LedgerKey { cgroup, run: self.seat.run() })));
    }

    fn request_wakeup(&mut self) {
        self.seat.state().asleep.store(1, Ordering::SeqCst);
    }
}
