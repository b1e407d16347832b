//! What the tops share: their parameters, the order of rows, and the line for each interval.

mod merge;
mod ranking;
mod timeline;

use std::time::Duration;

pub(super) use merge::Intervals;
pub use ranking::{Columns, Ranking};
pub(super) use timeline::{Timed, by_age};

use super::Document;
use super::budget::stored_size;
use crate::api::total;
use crate::event::identity::TIMESTAMP;
use crate::event::{Scalar as _, Value};
use crate::parameters::{Kind, Parameter, Params, Refusal, accept_duration};

crate::fields! {
    pub ENVELOPE:
    STATS: Objects = "stats", "The rows of one interval";
}

/// The key of the parameter that sets an interval's length.
pub const INTERVAL: &str = "interval";

/// The key of the parameter that limits an interval's rows.
pub const MAX_ROWS: &str = "max_rows";

/// The key of the parameter that orders them.
pub const SORT_BY: &str = "sort_by";

pub(crate) const fn interval(refusal: Refusal) -> Parameter {
    let kind = Kind::Custom {
        values: "whole seconds from 1 to 86400, such as 5, 5s or 1m",
        accept: |value| accept_duration(value, Duration::from_secs(1), 1..=86_400),
    };
    Parameter::new(INTERVAL, kind, "The time that each line covers").default("1").refusal(refusal)
}

pub(super) fn interval_nanoseconds(params: &Params) -> i64 {
    params.number::<i64>(INTERVAL).max(1).saturating_mul(1_000_000_000)
}

pub(crate) const fn max_rows(refusal: Refusal) -> Parameter {
    Parameter::new(MAX_ROWS, Kind::Integer { min: 0, max: 10_000 }, "Rows kept after sorting")
        .default("20")
        .refusal(refusal)
}

/// `accept` is [`Columns::accept`] of the same columns.
pub(crate) const fn sort_by(columns: &Columns, accept: fn(&str) -> Result<String, String>) -> Parameter {
    let values = "fields joined by commas; `-` before one sorts downwards";
    Parameter::new(SORT_BY, Kind::Custom { values, accept }, "The order of the rows").default(columns.default_order)
}

/// An interval's line, with as many leading rows as fit `budget` beside its newline, and the samples in them.
pub fn line(rows: impl Iterator<Item = (Document, u64)>, timestamp: i64, budget: usize) -> (Document, u64) {
    let (shown, samples): (Vec<Document>, Vec<u64>) = {
        let mut room = Room::new(timestamp, budget);
        rows.take_while(|(row, _)| room.take(&row.text)).unzip()
    };
    if shown.is_empty() {
        return (Document::of_event(true, |_| {}), 0);
    }

    let [opening, ending] = frame(timestamp);
    let text: String =
        [opening, shown.iter().map(|row| row.text.as_str()).collect::<Vec<_>>().join(","), ending].concat();
    let mut line = Document::of_list(text, shown);
    line.value = line.value.map(|rows| {
        Value::Object(vec![(STATS.field().key.into(), rows), (TIMESTAMP.field().key.into(), timestamp.to_value())])
    });
    (line, total(samples))
}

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
pub(crate) use notes;

/// What stands before and after a line's rows.
fn frame(timestamp: i64) -> [String; 2] {
    [format!("{{\"{}\":[", STATS.field().key), format!("],\"{}\":{timestamp}}}", TIMESTAMP.field().key)]
}

/// The stored bytes that a line has left for rows.
pub(super) struct Room(usize);

impl Room {
    pub fn new(timestamp: i64, budget: usize) -> Self {
        Self(budget.saturating_sub(stored_size((frame(timestamp).concat() + "\n").as_bytes())))
    }

    /// False if `row` does not fit.
    pub fn take(&mut self, row: &str) -> bool {
        self.0.checked_sub(stored_size(row.as_bytes()) + ",".len()).map(|left| self.0 = left).is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gadgets::{biotop, filetop, params};

    #[test]
    fn an_interval_without_rows_is_an_empty_object() {
        let (line, samples) = line(std::iter::empty(), 7, 100);
        assert_eq!((line.text.as_str(), samples), ("{}", 0));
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
            let (line, kept) = line(rows.iter().map(|row| (serde_json::to_string(row).unwrap().into(), 3)), 1, budget);
            let parsed: serde_json::Value = serde_json::from_str(&line.text).unwrap();
            prop_assert_eq!(parsed["stats"].as_array().map_or(0, Vec::len) as u64 * 3, kept);
            prop_assert!(stored_size(line.as_ref()) + 2 <= budget);
        }
    }
}
