//! JSON Lines on their way to a file, a stream or standard output, in batches.

use std::io;

use tracelet_core::api::Counts;

/// Large enough that the cost of a write call no longer matters.
const BATCH_BYTES: usize = 128 * 1024;

/// Takes a run's lines. It is called on the run's own thread, and may block that thread only.
pub trait LineSink: Send {
    /// `lines` holds whole lines, each ended by a newline.
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError>;

    /// Tells live readers that events were lost before they reached the sink.
    fn note_loss(&mut self, _count: u64) {}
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
    sink: Box<dyn LineSink>,
    bytes: Vec<u8>,
    /// For each line: where it ends, and how many events it stands for.
    lines: Vec<(usize, u64)>,
    pub counts: Counts,
    /// Why the latest failed write failed.
    pub failure: Option<io::Error>,
}

impl Batch {
    pub fn new(sink: Box<dyn LineSink>) -> Self {
        Self { sink, bytes: Vec::new(), lines: Vec::new(), counts: Counts::default(), failure: None }
    }

    /// Adds the line that `write` appends, unless it gives `None`.
    #[inline]
    pub fn push(&mut self, events: u64, write: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
        write(&mut self.bytes)?;
        self.lines.push((self.bytes.len(), events));
        if self.bytes.len() >= BATCH_BYTES {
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
        self.flush();
        self.sink.note_loss(count);
    }
}
