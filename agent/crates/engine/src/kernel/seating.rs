//! Which of an instance's seats are taken, and the maps that all of them write to: the selector and the control block.

use std::collections::BTreeMap;
use std::os::fd::{AsFd as _, AsRawFd as _, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context as _;
use aya::maps::{HashMap, MapData, MapError};
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_getres};
use tracelet_records::seats::{Control, Mark, SEATS, VERDICT_BITS, VERDICT_MASK};
use tracelet_records::selection::SELECTOR_ENTRIES;

use super::instance::{Facts, open_map};
use super::{each_without_preemption, without_preemption};

/// The selector's entries that a seat can have whatever the others take. Beyond them, seats compete for
/// [`SELECTOR_ENTRIES`], where a cgroup that several select counts once.
pub(super) const RESERVED_ENTRIES: u32 = 1024;
/// In jiffies. Unpinned programs end with their agent.
const ENDLESS_TERM: u64 = u64::MAX / 4;

pub(super) struct Seating {
    control: MmapRaw,
    state: Mutex<State>,
}

struct State {
    /// For each seat that is taken: the newest cgroup that its Trace has looked at.
    watermarks: Vec<Option<u64>>,
    /// Set once the last seat is left, after which none can be taken.
    is_closed: bool,
    selector: HashMap<MapData, u64, u32>,
    /// What the selector holds.
    verdicts: FxHashMap<u64, u32>,
}

impl Seating {
    pub fn of(maps: &BTreeMap<String, OwnedFd>, facts: &Facts) -> anyhow::Result<Option<Self>> {
        let Some((control, selector)) = maps.get("CONTROL").zip(maps.get("SELECTOR")) else { return Ok(None) };
        let control = MmapOptions::new().len(size_of::<Control>()).map_raw(control.as_raw_fd());
        let selector: HashMap<MapData, u64, u32> = open_map(selector.as_fd())?.try_into()?;
        let verdicts: FxHashMap<u64, u32> = each_without_preemption(selector.iter()).collect::<Result<_, _>>()?;
        let state = State { watermarks: vec![None; facts.seats.min(SEATS)], is_closed: false, selector, verdicts };
        let seating = Self { control: control.context("mapping the probe's control block")?, state: Mutex::new(state) };
        let _ = seating.control().lease_term.compare_exchange(0, ENDLESS_TERM, Ordering::Relaxed, Ordering::Relaxed);
        Ok(Some(seating))
    }

    pub fn control(&self) -> &Control<AtomicU64> {
        // SAFETY: the mapping is aligned and has that size, and it holds nothing but atomic words.
        unsafe { &*self.control.as_ptr().cast() }
    }

    pub fn take_free_seat(&self) -> Option<usize> {
        let mut state = self.state.lock();
        let index: usize = state.watermarks.iter().position(Option::is_none).filter(|_| !state.is_closed)?;
        state.watermarks[index] = Some(u64::MAX);
        Some(index)
    }

    /// Takes the seat that a run had under an earlier agent.
    pub fn take_again(&self, index: usize, run: u64) -> Option<()> {
        let mut state = self.state.lock();
        let free: &mut Option<u64> = state.watermarks.get_mut(index).filter(|seat| seat.is_none())?;
        let is_its: bool = self.control().seats[index].run.load(Ordering::Relaxed) == run;
        is_its.then(|| *free = Some(self.control().watermark.load(Ordering::Relaxed)))
    }

    /// Takes the seats that a killed agent left without a run to come back for them.
    pub fn take_abandoned(&self) -> Vec<usize> {
        let runs = self.control().seats.iter().map(|seat| seat.run.load(Ordering::Relaxed)).enumerate();
        runs.filter(|&(index, run)| run != 0 && self.take_again(index, run).is_some()).map(|(index, _)| index).collect()
    }

    /// True if the caller has the only seat that is taken, and must now close the instance.
    pub fn close_if_alone(&self) -> bool {
        let mut state = self.state.lock();
        state.is_closed |= state.watermarks.iter().flatten().count() <= 1;
        state.is_closed
    }

    /// True if that was the last seat, so that the caller must close the instance.
    pub fn free(&self, index: usize) -> bool {
        self.control().seats[index].run.store(0, Ordering::Relaxed);
        self.move_watermark(index, None);
        let mut state = self.state.lock();
        state.is_closed |= state.watermarks.iter().all(Option::is_none);
        state.is_closed
    }

    pub fn set_active(&self, index: usize, is_active: bool) {
        set_bits(&self.control().active, bits_of(index).into(), is_active);
    }

    pub fn set_mark(&self, index: usize, mark: Mark, is_set: bool) {
        let (word, half): (usize, usize) = (mark as usize / 2, mark as usize % 2);
        set_bits(&self.control().marks[word], u64::from(bits_of(index)) << (32 * half), is_set);
    }

    /// The probes go by the lowest. A seat that is ahead of it gets records that it has rejected already, as undecided.
    pub fn move_watermark(&self, index: usize, watermark: Option<u64>) {
        let mut state = self.state.lock();
        state.watermarks[index] = watermark;
        if let Some(lowest) = state.watermarks.iter().flatten().copied().filter(|&id| id < u64::MAX).min() {
            self.control().watermark.store(lowest, Ordering::SeqCst);
        }
    }

    /// A verdict of 0 removes the seat's entry.
    pub fn set_verdict(&self, index: usize, cgroup: u64, verdict: u8) -> Result<(), MapError> {
        let State { selector, verdicts, .. } = &mut *self.state.lock();
        let others: u32 = verdicts.get(&cgroup).map_or(0, |all| all & !bits_of(index));
        match others | u32::from(verdict) << shift_of(index) {
            0 => verdicts.remove(&cgroup).map_or(Ok(()), |_| without_preemption(|| selector.remove(&cgroup))),
            all => without_preemption(|| selector.insert(cgroup, all, 0)).map(|()| _ = verdicts.insert(cgroup, all)),
        }
    }

    pub fn verdicts_of(&self, index: usize) -> FxHashMap<u64, u8> {
        let own = |(cgroup, all): (&u64, &u32)| (*cgroup, (all >> shift_of(index) & VERDICT_MASK) as u8);
        self.state.lock().verdicts.iter().map(own).filter(|(_, verdict)| *verdict != 0).collect()
    }

    /// How many entries the seat may have in all.
    pub fn room_of(&self, index: usize) -> usize {
        let of_others: usize = self.state.lock().verdicts.values().filter(|all| *all & bits_of(index) == 0).count();
        (SELECTOR_ENTRIES as usize).saturating_sub(of_others).max(RESERVED_ENTRIES as usize)
    }

    pub fn set_lease_term(&self, term: Duration) {
        // The coarse clocks advance once a jiffy.
        let jiffy: Duration = clock_getres(ClockId::MonotonicCoarse).try_into().unwrap_or_default();
        let jiffies: u128 = term.as_nanos() / jiffy.as_nanos().max(1);
        self.control().lease_term.store(jiffies.min(ENDLESS_TERM.into()) as u64, Ordering::Relaxed);
        self.control().lease_end.store(0, Ordering::Relaxed);
    }
}

fn set_bits(word: &AtomicU64, bits: u64, are_set: bool) {
    if are_set {
        word.fetch_or(bits, Ordering::SeqCst)
    } else {
        word.fetch_and(!bits, Ordering::SeqCst)
    };
}

fn shift_of(index: usize) -> u32 {
    index as u32 * VERDICT_BITS
}

fn bits_of(index: usize) -> u32 {
    VERDICT_MASK << shift_of(index)
}
