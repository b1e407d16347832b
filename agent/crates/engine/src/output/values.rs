//! Events as values, in batches, for a reader in the same process.

use std::io;

use tracelet_core::api::Counts;
use tracelet_core::event::Value;

/// Bounds the memory of a batch, whose events have a bound of their own.
const BATCH_VALUES: usize = 256;

/// Takes a run's results without their being written as JSON. It is called on the run's own thread.
pub trait ValueSink: Send {
    /// Each value is an event or a whole document. One that is not JSON, such as folded stacks, comes as text.
    fn write(&mut self, values: &[Value]) -> io::Result<()>;
}

pub(super) struct ValueBatch {
    sink: Box<dyn ValueSink>,
    values: Vec<Value>,
    /// How many events `values` stand for.
    events: u64,
    pub counts: Counts,
    /// Why the latest failed write failed.
    pub failure: Option<io::Error>,
}

impl ValueBatch {
    pub fn new(sink: Box<dyn ValueSink>) -> Self {
        Self { sink, values: Vec::new(), events: 0, counts: Counts::default(), failure: None }
    }

    pub fn push(&mut self, value: Value, events: u64) {
        self.values.push(value);
        self.events = self.events.saturating_add(events);
        if self.values.len() >= BATCH_VALUES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.values.is_empty() {
            return;
        }
        let events: u64 = std::mem::take(&mut self.events);
        let outcome: Counts = match self.sink.write(&self.values) {
            Ok(()) => Counts::new(events, 0, 0),
            Err(cause) => {
                self.failure = Some(cause);
                Counts::new(0, 0, events)
            }
        };
        self.counts = self.counts + outcome;
        self.values.clear();
    }
}
