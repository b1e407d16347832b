//! How a run tells its probe whom to record, and learns what the probe could not deliver.

use anyhow::Context as _;
use aya::maps::{Array, HashMap, MapData, MapError, PerCpuArray};
use rustc_hash::FxHashMap;
use tracelet_records::selection::{LEDGER_ENTRIES, LOST_SELECTED, LOST_UNATTRIBUTED, Ledger, SELECTOR_ENTRIES};

use super::{Plain, Probe, without_preemption};

/// The probe's own counts for one run.
pub(crate) struct Totals {
    /// Events of selected cgroups, whether or not their records fitted.
    pub submitted: u64,
    pub lost: u64,
    /// Lost records of undecided cgroups that have no ledger.
    pub unattributed: u64,
}

pub(crate) trait Controls {
    /// The run's entries in the selector, which an earlier agent may have made.
    fn entered(&self) -> FxHashMap<u64, u8>;
    /// How many entries the run may have.
    fn room(&self) -> usize;
    /// A verdict of 0 removes the entry.
    fn set_verdict(&mut self, cgroup: u64, verdict: u8) -> Result<(), MapError>;
    fn set_watermark(&mut self, watermark: u64) -> anyhow::Result<()>;
    fn totals(&self) -> anyhow::Result<Totals>;
    /// Each undecided cgroup that has written, with the number of its lost records.
    fn ledgers(&self) -> Vec<(u64, u64)>;
    fn remove_ledger(&mut self, cgroup: u64);
    /// Has the probe signal its next record at once.
    fn request_wakeup(&mut self);
}

/// Those of an object that was built against the first release, and so serves one run.
pub(super) struct WithoutSeats {
    selector: HashMap<MapData, u64, u8>,
    watermark: Array<MapData, u64>,
    ledgers: HashMap<MapData, u64, Plain<Ledger>>,
    lost: PerCpuArray<MapData, u64>,
    submitted: Array<MapData, u64>,
}

impl WithoutSeats {
    pub fn of(probe: &mut Probe) -> anyhow::Result<Self> {
        Ok(Self {
            selector: probe.take_map("SELECTOR")?,
            watermark: probe.take_map(".data.watermark")?,
            ledgers: probe.take_map("LEDGERS")?,
            lost: probe.take_map("LOST")?,
            submitted: probe.take_map(".data.submitted")?,
        })
    }
}

impl Controls for WithoutSeats {
    fn entered(&self) -> FxHashMap<u64, u8> {
        FxHashMap::default()
    }

    fn room(&self) -> usize {
        SELECTOR_ENTRIES as usize
    }

    fn set_verdict(&mut self, cgroup: u64, verdict: u8) -> Result<(), MapError> {
        without_preemption(|| {
            if verdict == 0 { self.selector.remove(&cgroup) } else { self.selector.insert(cgroup, verdict, 0) }
        })
    }

    fn set_watermark(&mut self, watermark: u64) -> anyhow::Result<()> {
        without_preemption(|| self.watermark.set(0, watermark, 0)).context("raising the watermark")
    }

    fn totals(&self) -> anyhow::Result<Totals> {
        let lost = |slot: u32| self.lost.get(&slot, 0).map(|by_cpu| by_cpu.iter().sum());
        let read = || -> Result<Totals, MapError> {
            Ok(Totals {
                submitted: self.submitted.get(&0, 0)?,
                lost: lost(LOST_SELECTED)?,
                unattributed: lost(LOST_UNATTRIBUTED)?,
            })
        };
        without_preemption(read).context("reading the probe's counts")
    }

    fn ledgers(&self) -> Vec<(u64, u64)> {
        let lost = |cgroup: u64| Some((cgroup, without_preemption(|| self.ledgers.get(&cgroup, 0)).ok()?.0.lost));
        self.ledgers.keys().take(LEDGER_ENTRIES as usize).filter_map(Result::ok).filter_map(lost).collect()
    }

    fn remove_ledger(&mut self, cgroup: u64) {
        let _ = without_preemption(|| self.ledgers.remove(&cgroup));
    }

    /// Such a probe cannot, so the handlers of the first release never let their reader sleep.
    fn request_wakeup(&mut self) {}
}
