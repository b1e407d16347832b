//! What the tops share: their parameters, the order of rows, and the line for each interval.

mod merge;
mod ranking;

pub(crate) use merge::merge;
pub use ranking::{Columns, Ranking};

use super::budget::stored_size;
use crate::parameters::{Kind, Parameter, Refusal};

pub const INTERVAL: &str = "interval";

pub const MAX_ROWS: &str = "max_rows";

pub const SORT_BY: &str = "sort_by";

pub(crate) const fn interval(refusal: Refusal) -> Parameter {
    Parameter::new(INTERVAL, Kind::Integer { min: 1, max: 86_400 }, "Seconds that each line covers")
        .default("1")
        .refusal(refusal)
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

/// A line with as many leading rows as fit `budget`, its newline included, and the samples in them.
pub fn line<T: AsRef<[u8]>>(rows: impl Iterator<Item = (T, u64)>, timestamp: i64, budget: usize) -> (Vec<u8>, u64) {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gadgets::{biotop, filetop, params};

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
