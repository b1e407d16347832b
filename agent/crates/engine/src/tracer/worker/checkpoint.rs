//! Lets a run go on exactly where it was, whenever its agent dies.
//!
//! A commit has three steps: save the run as it will be once its waiting lines are written, write them, and only then let
//! the kernel forget the records behind them. The next agent looks whether that write took place. If not, it goes back
//! to the checkpoint before, and reads the same records again.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracelet_core::api::Counts;
use tracelet_core::gadgets::{Gadget, Shape};
use tracelet_records::seats::FORMAT;

use super::Worker;
use crate::kernel::{Pins, Probe, Seat, Store};
use crate::output::{Extent, Output, Restorer, Saver};

const NAME: &str = "checkpoint";
/// Checkpoints take no more than this part of a run's time, unless the kernel runs out of room.
const SHARE_OF_TIME: u32 = 20;
/// Well within the time for which the census can still name a container that has ended.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// This many entries of a handler's maps are worth a checkpoint at once.
const UNRELEASED_ENTRIES: usize = 512;

// Topics of warnings.
const LEASE: &str = "lease";
const UNSAVED: &str = "unsaved";

/// Begins a checkpoint. The output, the reader and the handler follow.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    format: u32,
    gadget: String,
    /// The run of the probe's seat, to which the reader's part belongs.
    pub seat: u64,
    pub last_lapse: u64,
    write: Option<Extent>,
    /// The ids of the containers whose end the handler has been told of.
    pub ended: Vec<String>,
}

pub(super) struct Checkpoints {
    store: Store,
    /// Set when something has changed that neither the account nor the kernel's leftovers show.
    pub is_stale: bool,
    arrivals: Counts,
    made_at: Instant,
    cost: Duration,
}

impl Checkpoints {
    pub fn open(folder: &Path) -> Self {
        let store = Store::open(folder, NAME);
        Self { store, is_stale: true, arrivals: Counts::default(), made_at: Instant::now(), cost: Duration::ZERO }
    }

    /// The checkpoint that agrees with what is in the sink, without its head.
    pub fn recover(&mut self, gadget: &Gadget, output: &mut Output) -> Option<(Head, Vec<u8>)> {
        let read = |store: &Store| -> Option<(Head, Vec<u8>)> {
            let mut restorer = Restorer { bytes: store.newest()?, current: &|_| None };
            let head: Head = restorer.take().ok()?;
            (head.format == FORMAT && head.gadget == gadget.name).then(|| (head, restorer.bytes.to_vec()))
        };
        let newest: (Head, Vec<u8>) = read(&self.store)?;
        if self.store.is_unsettled() && newest.0.write.is_some_and(|write| !output.settle(write)) {
            self.store.retract();
            return read(&self.store);
        }
        self.store.settle();
        Some(newest)
    }

    /// For a run that can save no more. An old checkpoint would have the next agent count again what this one releases.
    fn discard(&mut self) {
        self.store.settle();
        self.store.retract();
    }
}

impl Worker {
    /// Pins the probe and makes the first checkpoint, after which the run outlives the agent.
    pub(super) fn keep(&mut self, pins: &Pins, run: &str, mut checkpoints: Checkpoints) -> anyhow::Result<()> {
        let folder: Option<PathBuf> = pins.folder_of(run);
        folder.map_or(Ok(()), std::fs::create_dir_all)?;
        if self.implementation.outlives_agent {
            pins.keep(run, &mut self.probe).inspect_err(|_| checkpoints.discard())?;
            self.kept_as = Some(run.into());
            self.keep_lineage();
        }
        self.checkpoints = Some(checkpoints);
        self.commit()
    }

    pub(super) fn commit_if_due(&mut self) -> anyhow::Result<()> {
        let Some(checkpoints) = &self.checkpoints else { return self.commit() };
        let (has_lines, unreleased): (bool, usize) = (self.output.has_waiting_lines(), self.handler.unreleased());
        let has_changed: bool = checkpoints.is_stale
            || has_lines
            || unreleased > 0
            || self.reader.has_unreleased()
            || self.output.arrivals() != checkpoints.arrivals;
        // Stacks are drained several times a second, and each checkpoint has all their sums.
        let is_urgent: bool = has_lines || (unreleased > 0 && self.implementation.gadget.shape != Shape::Stacks);
        let least: Duration = if is_urgent { Duration::ZERO } else { self.implementation.checkpoint_pause };
        let pause: Duration = (checkpoints.cost * SHARE_OF_TIME).clamp(least, LONGEST_PAUSE);
        let is_due: bool = unreleased >= UNRELEASED_ENTRIES || (has_changed && checkpoints.made_at.elapsed() >= pause);
        if is_due { self.commit() } else { Ok(()) }
    }

    pub(super) fn commit(&mut self) -> anyhow::Result<()> {
        let lost: u64 = self.output.lost_in_writing();
        self.save_and_flush();
        if self.output.lost_in_writing() != lost {
            // That checkpoint has counted the lines as kept.
            self.save_and_flush();
        }
        self.reader.release();
        self.handler.release()
    }

    fn save_and_flush(&mut self) {
        let Some(mut checkpoints) = self.checkpoints.take() else { return self.output.flush() };
        let (began, write): (Instant, Option<Extent>) = (Instant::now(), self.output.next_write());
        if let Err(error) = checkpoints.store.write(|writer| self.save(write, &mut Saver(writer))) {
            checkpoints.discard();
            self.output.warn(UNSAVED, format!("A restart of the agent will leave a gap: {error:#}"));
            return self.output.flush();
        }
        let cost: Duration = began.elapsed();
        self.output.flush();
        checkpoints.store.settle();
        self.output.hold_lines(checkpoints.store.newest().map_or(0, <[u8]>::len));
        let (arrivals, made_at): (Counts, Instant) = (self.output.arrivals(), Instant::now());
        self.checkpoints = Some(Checkpoints { is_stale: false, arrivals, made_at, cost, ..checkpoints });
    }

    fn save(&self, write: Option<Extent>, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&Head {
            format: FORMAT,
            gadget: self.implementation.gadget.name.into(),
            seat: self.probe.seat().map_or(0, Seat::run),
            last_lapse: self.last_lapse,
            write,
            ended: self.members.iter().filter(|(_, has_ended)| **has_ended).map(|(id, _)| id.clone()).collect(),
        })?;
        self.output.save(saver)?;
        saver.put(self.reader.progress())?;
        self.handler.save(saver)
    }

    /// Leaves the probe recording if the next agent can take it over, and says whether it has.
    pub(super) fn hand_over(&mut self) -> anyhow::Result<bool> {
        if !self.implementation.outlives_agent || !self.tracer.kernel.pins().is_ok_and(Pins::is_handing_over) {
            return Ok(false);
        }
        self.drain()?;
        self.tick()?;
        self.commit()?;
        self.lineage.iter_mut().chain([&mut self.probe]).for_each(|probe| probe.set_stays(self.checkpoints.is_some()));
        Ok(self.checkpoints.is_some())
    }

    /// It can run out under a living agent too, if that is frozen.
    pub(super) fn renew_lease(&mut self) {
        self.lineage.iter().filter_map(Probe::seat).for_each(Seat::renew_lease);
        let Some(seat) = self.probe.seat() else { return };
        seat.renew_lease();
        if std::mem::replace(&mut self.last_lapse, seat.last_lapse()) != self.last_lapse {
            let warning = "The recording has a gap: its probes fell silent after waiting too long for the agent";
            self.output.warn(LEASE, warning.into());
        }
    }
}
