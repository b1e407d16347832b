//! Joins the nodes' lines, interval by interval, and ranks the rows again.
//!
//! No two nodes have the same row, so the cluster's first rows are among the nodes' first rows.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::ranking::SortKey;
use super::{Columns, MAX_ROWS, Ranking, Room, Timed, by_age, interval_nanoseconds, line};
use crate::api::total;
use crate::event::Value;
use crate::output::budget::stored_size;
use crate::output::{Merged, Merger};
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

type Interval = Timed<Vec<Row>>;

impl Interval {
    /// With its newline.
    fn line(&self) -> String {
        let rows = self.rows.iter().map(|row| (row.json.clone().into(), row.samples));
        line(rows, self.timestamp.unwrap_or_default(), usize::MAX).0.text + "\n"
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

impl Intervals {
    pub fn new(columns: &'static Columns, params: &Params) -> Self {
        let (ranking, max_rows) = (Ranking::of(columns, params), params.number(MAX_ROWS));
        Self { columns, ranking, max_rows, length: interval_nanoseconds(params), nodes: Vec::new(), omitted: 0 }
    }

    fn read_row(&self, json: &str) -> Row {
        let row: Value = Value::from_json(json).unwrap_or(Value::Null);
        let samples: u64 = match self.columns.sample_fields {
            [] => 1,
            fields => total(fields.iter().filter_map(|field| row.get(*field)?.as_integer())),
        };
        Row { json: json.into(), samples, key: self.ranking.key(&row) }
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
        for mut interval in by_age(std::mem::take(&mut self.nodes), self.length, |rows, more| rows.extend(more)) {
            interval.rows.sort_by(|a, b| a.key.cmp(&b.key));
            // Only the newest line is cut to fit. An older one is whole or absent.
            let mut in_line =
                Room::new(interval.timestamp.unwrap_or_default(), if kept.is_empty() { room } else { usize::MAX });
            let fitting: usize =
                interval.rows.iter().take(self.max_rows).take_while(|row| in_line.take(&row.json)).count();
            self.omitted = self.omitted.saturating_add(interval.truncate(fitting));
            let size: usize = stored_size(interval.line().as_bytes());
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
        let lines = self.nodes.iter().flatten().rev().map(Interval::line);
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
