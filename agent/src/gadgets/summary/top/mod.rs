//! What the four tops share: their parameters, the order of rows, the line for each interval, and the
//! merging of nodes' lines.

mod counting;
mod merge;
mod ranking;

use std::time::{Duration, Instant};

#[cfg(any(test, feature = "fuzzing"))]
pub use counting::replay;
pub use counting::{Counted, recorder, write_actor};
pub use merge::merge;
pub use ranking::{Columns, Ranking};

use crate::gadgets::parameters::{Kind, Refusal};
use crate::gadgets::{Gadget, Parameter, Params, Shape};
use crate::kernel::clock;
use crate::output::Output;
use crate::output::budget::stored_size;

const INTERVAL: &str = "interval";
const MAX_ROWS: &str = "max_rows";
const SORT_BY: &str = "sort_by";

/// Its memory is for an interval's rows, a copy of them to sort, and the rows of undecided cgroups.
pub const BASE: Gadget = Gadget { shape: Shape::Top, uses_ring: false, recorder_bytes: 24 << 20, ..Gadget::EVENTS };

/// The paragraph that ends each top's notes.
macro_rules! notes {
    ($own:literal) => {
        concat!(
            $own,
            "\n\nEach interval is one line, `{\"stats\":[...],\"timestamp\":...}`, or `{}` without rows; `stop` writes \
            the last, shorter one. Rows beyond `max_rows` count as omitted. `sort_by` takes any field, also those \
            under `k8s` and `runtime`, in any letter case."
        )
    };
}
pub(super) use notes;

pub const fn interval(refusal: Refusal) -> Parameter {
    Parameter::new(INTERVAL, Kind::Integer { min: 1, max: 86_400 }, "Seconds that each line covers")
        .default("1")
        .refusal(refusal)
}

pub const fn max_rows(refusal: Refusal) -> Parameter {
    Parameter::new(MAX_ROWS, Kind::Integer { min: 0, max: 10_000 }, "Rows kept after sorting")
        .default("20")
        .refusal(refusal)
}

/// `accept` is [`Columns::accept`] of the same columns.
pub const fn sort_by(columns: &Columns, accept: fn(&str) -> Result<String, String>) -> Parameter {
    let values = "fields joined by commas; `-` before one sorts downwards";
    Parameter::new(SORT_BY, Kind::Custom { values, accept }, "The order of the rows").default(columns.default_order)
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
        rows: impl Iterator<Item = (Vec<u8>, u64)>,
        samples: u64,
        params: &Params,
        output: &mut Output,
    ) {
        let timestamp = clock::wall_time(clock::since_boot());
        let (line, kept) = line(rows.take(params.number(MAX_ROWS)), timestamp, output.budget());
        output.line(&line, kept);
        output.omit(samples.saturating_sub(kept));
        self.has_written = true;
    }
}

/// A line with as many leading rows as fit `budget`, its newline included, and the samples in them.
fn line<T: AsRef<[u8]>>(rows: impl Iterator<Item = (T, u64)>, timestamp: i64, budget: usize) -> (Vec<u8>, u64) {
    let ending = format!("],\"timestamp\":{timestamp}}}");
    let mut line = Vec::from(*b"{\"stats\":[");
    let mut size = stored_size(&line) + stored_size(ending.as_bytes()) + stored_size(b"\n");
    let mut kept = 0_u64;
    for (row, samples) in rows {
        size += stored_size(row.as_ref()) + 1;
        if size > budget {
            break;
        }
        line.extend_from_slice(row.as_ref());
        line.push(b',');
        kept = kept.saturating_add(samples);
    }
    if line.pop() != Some(b',') {
        return (Vec::from(*b"{}"), 0);
    }
    line.extend_from_slice(ending.as_bytes());
    (line, kept)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gadgets::summary::{biotop, filetop, params};

    #[test]
    fn an_interval_without_rows_is_an_empty_object() {
        assert_eq!(line(std::iter::empty::<(&str, u64)>(), 7, 100), (b"{}".to_vec(), 0));
    }

    #[test]
    fn values_out_of_range_are_refused_in_each_gadgets_words() {
        assert_eq!(params(&biotop::GADGET, &[(INTERVAL, "0")]).unwrap_err(), r#""0" is not valid for "interval""#);
        assert_eq!(
            params(&filetop::GADGET, &[(MAX_ROWS, "-1")]).unwrap_err(),
            r#""-1" is not valid for max_rows: expected a whole number from 0 to 10000"#
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_cut_line_is_valid_and_counts_the_rows_that_it_has(rows: Vec<String>, budget in 4_usize..900) {
            let (line, kept) = line(rows.iter().map(|row| (serde_json::to_vec(row).unwrap(), 3)), 1, budget);
            let parsed: serde_json::Value = serde_json::from_slice(&line).unwrap();
            prop_assert_eq!(parsed["stats"].as_array().map_or(0, Vec::len) as u64 * 3, kept);
            prop_assert!(stored_size(&line) + 2 <= budget);
        }
    }
}
