//! Joins the nodes' lines, interval by interval, and ranks the rows again.
//!
//! No two nodes have the same row, so the cluster's first rows are among the nodes' first rows.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Columns, INTERVAL, MAX_ROWS, Ranking, line};
use crate::api::total;
use crate::output::budget::{into_text, stored_size};
use crate::output::merge::Merged;
use crate::parameters::Params;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(borrow)]
    stats: Vec<&'a RawValue>,
    timestamp: Option<i64>,
}

pub fn merge(columns: &Columns, outputs: &[&str], params: &Params, budget: usize) -> Merged {
    let (mut lines, mut room, mut omitted) = (Vec::new(), budget, 0_u64);
    let mut is_full = false;
    for Line { mut stats, timestamp } in intervals(outputs, params).into_values() {
        Ranking::of(params).sort(&mut stats, |_, _| None, |row| row.get());
        let rows: Vec<(&str, u64)> = stats.iter().map(|row| (row.get(), samples(columns, row))).collect();
        let shown = rows.iter().copied().take(params.number(MAX_ROWS));
        // Only the newest line is cut to fit; an older one is whole or absent.
        let (text, kept) = line(shown, timestamp.unwrap_or_default(), if lines.is_empty() { room } else { usize::MAX });
        let size = stored_size(&text) + stored_size(b"\n");
        is_full |= size > room;
        let all = total(rows.iter().map(|(_, samples)| *samples));
        omitted = omitted.saturating_add(if is_full { all } else { all - kept });
        if !is_full {
            room -= size;
            lines.push(into_text(text));
        }
    }
    Merged { output: lines.iter().rev().flat_map(|line| [line, "\n"]).collect(), omitted, warnings: Vec::new() }
}

/// The nodes' rows by age, in intervals before the newest.
fn intervals<'a>(outputs: &[&'a str], params: &Params) -> BTreeMap<u64, Line<'a>> {
    let length = params.number::<i64>(INTERVAL).max(1).saturating_mul(1_000_000_000);
    let parse = |output: &&'a str| output.lines().rev().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let nodes: Vec<Vec<Line<'a>>> = outputs.iter().map(parse).collect();
    // When a node's newest line ended. Lines without rows have no time of their own.
    let end = |lines: &Vec<Line<'_>>| {
        (0_i64..).zip(lines).find_map(|(age, line)| Some(line.timestamp?.saturating_add(age.saturating_mul(length))))
    };
    // A live view passes each node's latest line alone, and these belong together whenever they came.
    let newest = nodes.iter().filter_map(end).max().filter(|_| nodes.iter().any(|lines| lines.len() > 1));
    let mut intervals = BTreeMap::<u64, Line<'a>>::new();
    for lines in nodes {
        let behind = newest.zip(end(&lines)).map_or(0, |(newest, end)| newest.abs_diff(end) / length.unsigned_abs());
        for (age, line) in (behind..).zip(lines) {
            let interval = intervals.entry(age).or_default();
            interval.stats.extend(line.stats);
            interval.timestamp = interval.timestamp.max(line.timestamp);
        }
    }
    intervals
}

fn samples(columns: &Columns, row: &RawValue) -> u64 {
    if columns.sample_fields.is_empty() {
        return 1;
    }
    let row: Value = serde_json::from_str(row.get()).unwrap_or_default();
    total(columns.sample_fields.iter().filter_map(|field| row.get(field)?.as_u64()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gadgets::{biotop, params};

    /// Each line is the second at which it ended, and its rows' `ops`.
    fn lines(lines: &[(i64, &[u64])]) -> String {
        let text = |(second, ops): &(i64, &[u64])| {
            let rows = ops.iter().map(|ops| (format!("{{\"ops\":{ops}}}"), 0));
            into_text(line(rows, second * 1_000_000_000, usize::MAX).0) + "\n"
        };
        lines.iter().map(text).collect()
    }

    fn merged(outputs: &[&str], max_rows: &str, budget: usize) -> (String, u64) {
        let params = params(&biotop::GADGET, &[(MAX_ROWS, max_rows)]).unwrap();
        let merged = (biotop::GADGET.merge)(outputs, &params, budget);
        (merged.output, merged.omitted)
    }

    #[test]
    fn rows_are_ranked_again_and_those_cut_are_counted() {
        let (first, second) = (lines(&[(1, &[9, 2])]), lines(&[(5, &[7, 3])]));
        assert_eq!(merged(&[&first, "", &second], "2", 1000), (lines(&[(5, &[9, 7])]), 5));
    }

    #[test]
    fn a_node_that_lags_is_joined_with_the_intervals_of_its_time() {
        let current = lines(&[(1, &[1]), (2, &[2]), (3, &[]), (4, &[4])]);
        let lagging = lines(&[(1, &[10]), (2, &[])]);
        let expected = lines(&[(1, &[10, 1]), (2, &[2]), (3, &[]), (4, &[4])]);
        assert_eq!(merged(&[&current, &lagging], "20", 1000), (expected, 0));
    }

    #[test]
    fn the_oldest_lines_give_way() {
        let newest = lines(&[(2, &[2]), (3, &[3])]);
        let all = lines(&[(1, &[6])]) + &newest;
        assert_eq!(merged(&[&all], "20", stored_size(newest.as_bytes())), (newest, 6));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn every_sample_is_shown_or_counted_within_the_budget(
            nodes in prop::collection::vec(prop::collection::vec((0_i64..9, prop::collection::vec(0_u64..99, 0..4)), 0..4), 0..4),
            budget in 0_usize..400,
        ) {
            let text = |node: &Vec<(i64, Vec<u64>)>| lines(&node.iter().map(|(at, ops)| (*at, &ops[..])).collect::<Vec<_>>());
            let outputs: Vec<String> = nodes.iter().map(text).collect();
            let (output, omitted) = merged(&outputs.iter().map(String::as_str).collect::<Vec<_>>(), "3", budget);
            let rows = output.lines().flat_map(|line| serde_json::from_str::<Line<'_>>(line).unwrap().stats);
            let shown = total(rows.map(|row| samples(&biotop::COLUMNS, row)));
            prop_assert_eq!(shown + omitted, nodes.iter().flatten().flat_map(|(_, ops)| ops).sum::<u64>());
            prop_assert!(stored_size(output.as_bytes()) <= budget);
        }
    }
}
