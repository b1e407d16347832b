//! Joins the nodes' lines, interval by interval, and ranks the rows again.
//!
//! No two nodes have the same row, so the cluster's first rows are among the nodes' first rows.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::ranking::SortKey;
use super::{Columns, INTERVAL, MAX_ROWS, Ranking, Room, line};
use crate::api::total;
use crate::event::Value;
use crate::output::budget::stored_size;
use crate::output::{Document, Merged, Merger};
use crate::parameters::Params;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(borrow)]
    stats: Vec<&'a RawValue>,
    timestamp: Option<i64>,
}

struct Row {
    json: String,
    samples: u64,
    key: SortKey,
}

#[derive(Default)]
struct Interval {
    rows: Vec<Row>,
    /// When it ended. A line without rows does not say.
    timestamp: Option<i64>,
}

impl Interval {
    fn line(&self, budget: usize, with_values: bool) -> (Document, u64) {
        let document = |row: &Row| Document {
            text: row.json.clone(),
            value: with_values.then(|| Value::from_json(&row.json).ok()).flatten(),
        };
        line(self.rows.iter().map(|row| (document(row), row.samples)), self.timestamp.unwrap_or_default(), budget)
    }

    /// Keeps its first rows, and gives the samples of the others.
    fn truncate(&mut self, rows: usize) -> u64 {
        let dropped: u64 = total(self.rows.drain(rows.min(self.rows.len())..).map(|row| row.samples));
        self.timestamp.take_if(|_| self.rows.is_empty());
        dropped
    }
}

pub struct Intervals {
    columns: &'static Columns,
    ranking: Ranking,
    max_rows: usize,
    /// An interval's length in nanoseconds.
    length: i64,
    /// Each node's intervals, newest first.
    nodes: Vec<Vec<Interval>>,
    omitted: u64,
}

/// One line from the latest line of each node, for a live view. `None` if none of them can be read.
pub fn merge_latest(columns: &'static Columns, params: &Params, lines: &[&str]) -> Option<Document> {
    let mut intervals = Intervals::new(columns, params);
    lines.iter().for_each(|line| intervals.add(line));
    intervals.compact(usize::MAX);
    Some(intervals.nodes.first()?.first()?.line(usize::MAX, true).0)
}

impl Intervals {
    pub fn new(columns: &'static Columns, params: &Params) -> Self {
        let length: i64 = params.number::<i64>(INTERVAL).max(1).saturating_mul(1_000_000_000);
        let (ranking, max_rows) = (Ranking::of(columns, params), params.number(MAX_ROWS));
        Self { columns, ranking, max_rows, length, nodes: Vec::new(), omitted: 0 }
    }

    fn read_row(&self, json: &str) -> Row {
        let row: Value = Value::from_json(json).unwrap_or(Value::Null);
        let samples: u64 = match self.columns.sample_fields {
            [] => 1,
            fields => total(fields.iter().filter_map(|field| row.get(*field)?.as_integer())),
        };
        Row { json: json.into(), samples, key: self.ranking.key(&row) }
    }

    /// The nodes' rows by age, counted in intervals before the newest.
    fn take_by_age(&mut self) -> BTreeMap<u64, Interval> {
        let (nodes, length) = (std::mem::take(&mut self.nodes), self.length);
        // When a node's newest interval ended.
        let end = |intervals: &Vec<Interval>| {
            (0_i64..)
                .zip(intervals)
                .find_map(|(age, interval)| Some(interval.timestamp?.saturating_add(age.saturating_mul(length))))
        };
        // When each node has given a single line, they are merged whatever their times.
        let newest = nodes.iter().filter_map(end).max().filter(|_| nodes.iter().any(|intervals| intervals.len() > 1));

        let mut by_age = BTreeMap::<u64, Interval>::new();
        for intervals in nodes {
            let behind: u64 =
                newest.zip(end(&intervals)).map_or(0, |(newest, end)| newest.abs_diff(end) / length.unsigned_abs());
            for (age, interval) in (behind..).zip(intervals) {
                let joined: &mut Interval = by_age.entry(age).or_default();
                joined.rows.extend(interval.rows);
                joined.timestamp = joined.timestamp.max(interval.timestamp);
            }
        }
        by_age
    }
}

impl Merger for Intervals {
    fn add(&mut self, output: &str) {
        let lines = output.lines().rev().filter_map(|line| serde_json::from_str::<Line<'_>>(line).ok());
        let read = |Line { stats, timestamp }: Line<'_>| Interval {
            rows: stats.iter().map(|row| self.read_row(row.get())).collect(),
            timestamp,
        };
        self.nodes.push(lines.map(read).collect());
    }

    fn compact(&mut self, budget: usize) -> usize {
        let (mut kept, mut room, mut is_full) = (Vec::<Interval>::new(), budget, false);
        for mut interval in self.take_by_age().into_values() {
            interval.rows.sort_by(|a, b| a.key.cmp(&b.key));
            // Only the newest line is cut to fit. An older one is whole or absent.
            let mut in_line =
                Room::new(interval.timestamp.unwrap_or_default(), if kept.is_empty() { room } else { usize::MAX });
            let fitting: usize =
                interval.rows.iter().take(self.max_rows).take_while(|row| in_line.take(&row.json)).count();
            self.omitted = self.omitted.saturating_add(interval.truncate(fitting));
            let size: usize = stored_size(interval.line(usize::MAX, false).0.as_ref())
                + stored_size(
                    b"
",
                );
            is_full |= size > room;
            if is_full {
                self.omitted = self.omitted.saturating_add(interval.truncate(0));
            } else {
                room -= size;
                kept.push(interval);
            }
        }
        self.nodes.push(kept);
        budget - room
    }

    fn finish(mut self: Box<Self>, budget: usize) -> Merged {
        self.compact(budget);
        let lines = self.nodes.iter().flatten().rev().map(|interval| {
            interval.line(usize::MAX, false).0.text
                + "
"
        });
        Merged { output: lines.collect(), omitted: self.omitted, warnings: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gadgets::{biotop, params};

    /// Each line is the second at which it ended, and its rows' `ops`.
    fn lines(lines: &[(i64, &[u64])]) -> String {
        let text = |(second, ops): &(i64, &[u64])| {
            let rows = ops.iter().map(|ops| (format!("{{\"ops\":{ops}}}").into(), 0));
            line(rows, second * 1_000_000_000, usize::MAX).0.text + "\n"
        };
        lines.iter().map(text).collect()
    }

    fn merged(outputs: &[&str], max_rows: &str, budget: usize) -> (String, u64) {
        let params = params(&biotop::GADGET, &[(MAX_ROWS, max_rows)]).unwrap();
        let merged = biotop::GADGET.merged(outputs, &params, budget);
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
            let shown = total(rows.map(|row| Value::from_json(row.get()).unwrap().get(biotop::OPS).unwrap().as_integer().unwrap()));
            prop_assert_eq!(shown + omitted, nodes.iter().flatten().flat_map(|(_, ops)| ops).sum::<u64>());
            prop_assert!(stored_size(output.as_bytes()) <= budget);
        }
    }
}
