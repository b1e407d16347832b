//! JSON Lines on their way to a file, a stream or standard output, in batches.

use std::io;

use serde::{Deserialize, Serialize};
use tracelet_core::api::{Counts, total};

/// Large enough that the cost of a write call no longer matters.
pub const BATCH_BYTES: usize = 128 * 1024;

/// Takes a run's lines. It is called on the run's own thread, and may block that thread only.
pub trait LineSink: Send {
    /// `lines` holds whole lines, each ended by a newline.
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError>;

    /// Tells live readers that events were lost before they reached the sink.
    fn note_loss(&mut self, _count: u64) {}

    /// A line that says the same, to be written among the others in the place of [`Self::note_loss`].
    fn loss_notice(&self, _count: u64) -> Option<Vec<u8>> {
        None
    }

    /// Where the next write, of this many bytes, will go. `None` for a sink that does not outlive the agent.
    fn extent_of_next(&mut self, _bytes: usize) -> Option<Extent> {
        None
    }

    /// Whether a write that an earlier agent was about to make took place. If it broke off, this undoes it.
    fn settle(&mut self, _write: Extent) -> bool {
        true
    }

    /// False while readers whom a restart has cut off are still catching up, so that the run should wait for them.
    fn has_room(&self) -> bool {
        true
    }
}

/// The place of one write in a sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Tells this file or stream from another of the same name.
    pub(super) medium: u64,
    pub(super) start: u64,
    pub(super) end: u64,
}

/// A write that failed, perhaps part of the way through.
#[derive(Debug)]
pub struct SinkError {
    /// How many bytes of whole lines were written all the same.
    pub written: usize,
    /// Why it failed.
    pub cause: io::Error,
}

pub struct Batch {
    pub sink: Box<dyn LineSink>,
    /// Set while lines are written only by `flush`, together with a checkpoint.
    pub is_held: bool,
    bytes: Vec<u8>,
    /// For each line: where it ends, and how many events it stands for.
    lines: Vec<(usize, u64)>,
    pub counts: Counts,
    /// Why the latest failed write failed.
    pub failure: Option<io::Error>,
}

impl Batch {
    pub fn new(sink: Box<dyn LineSink>) -> Self {
        Self { sink, is_held: false, bytes: Vec::new(), lines: Vec::new(), counts: Counts::default(), failure: None }
    }

    /// Adds the line that `write` appends, unless it gives `None`.
    #[inline]
    pub fn push(&mut self, events: u64, write: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
        write(&mut self.bytes)?;
        self.lines.push((self.bytes.len(), events));
        if self.bytes.len() >= BATCH_BYTES && !self.is_held {
            self.flush();
        }
        Some(())
    }

    pub fn flush(&mut self) {
        if self.bytes.is_empty() {
            return;
        }
        let written = self.sink.write(&self.bytes).map_or_else(
            |error| {
                self.failure = Some(error.cause);
                error.written
            },
            |()| usize::MAX,
        );
        let (mut kept, mut lost) = (0_u64, 0_u64);
        for (end, events) in self.lines.drain(..) {
            let count = if end <= written { &mut kept } else { &mut lost };
            *count = count.saturating_add(events);
        }
        self.counts = self.counts + Counts::new(kept, 0, lost);
        self.bytes.clear();
        self.bytes.shrink_to(2 * BATCH_BYTES);
    }

    pub fn note_loss(&mut self, count: u64) {
        if let Some(notice) = self.sink.loss_notice(count) {
            self.bytes.extend(notice);
            self.lines.push((self.bytes.len(), 0));
        } else if !self.is_held {
            self.flush();
            self.sink.note_loss(count);
        }
    }

    pub fn waiting_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The counts as they will be once the waiting lines are written.
    pub fn counts_after_flush(&self) -> Counts {
        self.counts + Counts::new(total(self.lines.iter().map(|(_, events)| *events)), 0, 0)
    }
}
