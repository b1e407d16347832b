//! The intervals of a top.

use std::time::{Duration, Instant};

use tracelet_core::output::Document;
use tracelet_core::output::top::{INTERVAL, MAX_ROWS, line};
use tracelet_core::parameters::Params;

use super::Output;
use crate::kernel::clock;

/// Says when an interval is over, and writes its line.
pub(crate) struct Intervals {
    began: Instant,
    pub has_written: bool,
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
