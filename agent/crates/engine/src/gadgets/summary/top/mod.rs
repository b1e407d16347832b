//! What the implementations of the tops share.

mod counting;

use std::time::{Duration, Instant};

#[cfg(any(test, feature = "fuzzing"))]
pub use counting::replay;
pub use counting::{Counted, handler, write_actor};
use tracelet_core::gadgets::Gadget;
use tracelet_core::output::Document;
use tracelet_core::output::top::{INTERVAL, MAX_ROWS, line};
use tracelet_core::parameters::Params;

use crate::kernel::clock;
use crate::output::Output;
use crate::tracer::Implementation;

/// The base of a top's implementation. Its memory covers an interval's rows, a copy of them to sort, and the rows of
/// undecided cgroups.
pub const fn implementation(gadget: &'static Gadget) -> Implementation {
    Implementation { handler_bytes: 24 << 20, saved_bytes: 12 << 20, ..Implementation::of(gadget) }
}

/// Says when an interval is over, and writes its line.
pub struct Intervals {
    began: Instant,
    has_written: bool,
}

impl Intervals {
    pub fn begin() -> Self {
        Self { began: Instant::now(), has_written: false }
    }

    /// True once for each interval. After a stall the next one has its full length.
    pub fn has_ended(&mut self, params: &Params) -> bool {
        let length = Duration::from_secs(params.number(INTERVAL));
        let Some(late) = self.began.elapsed().checked_sub(length) else { return false };
        self.began = if late < length / 2 { self.began + length } else { Instant::now() };
        true
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// `rows` are in order, and each has its samples; `samples` is their sum.
    pub fn write(
        &mut self,
        rows: impl Iterator<Item = (Document, u64)>,
        samples: u64,
        params: &Params,
        output: &mut Output,
    ) {
        let timestamp = clock::wall_time(clock::since_boot());
        let (line, kept) = line(rows.take(params.number(MAX_ROWS)), timestamp, output.budget());
        output.line(line, kept);
        output.omit(samples.saturating_sub(kept));
        self.has_written = true;
    }
}
