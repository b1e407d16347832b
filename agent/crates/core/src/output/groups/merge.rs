//! Adds up the nodes' groups, interval by interval.

use super::{Grouping, Groups};
use crate::event::Value;
use crate::event::identity::TIMESTAMP;
use crate::output::budget::stored_size;
use crate::output::top::{Timed, by_age};
use crate::output::{Merged, Merger};

pub struct Intervals {
    grouping: Grouping,
    /// An interval's length in nanoseconds.
    length: i64,
    /// Each node's intervals, newest first.
    nodes: Vec<Vec<Timed<Groups>>>,
    omitted: u64,
}

impl Intervals {
    pub fn new(grouping: Grouping, length: i64) -> Self {
        Self { grouping, length, nodes: Vec::new(), omitted: 0 }
    }

    /// The newest lines that fit, newest first. Only the first is cut to fit, by a larger overflow.
    fn take_lines(&mut self, grouping: &Grouping, budget: usize) -> Vec<String> {
        let (mut lines, mut room, mut is_full) = (Vec::<String>::new(), budget, false);
        for Timed { rows, timestamp } in by_age(std::mem::take(&mut self.nodes), self.length, Groups::merge) {
            let events: u64 = rows.events();
            let budget: usize = if lines.is_empty() { room } else { usize::MAX };
            let (line, kept) = rows.line(grouping, timestamp.unwrap_or_default(), budget);
            let line: String = line.text + "\n";
            is_full |= stored_size(line.as_bytes()) > room;
            self.omitted = self.omitted.saturating_add(if is_full { events } else { events.saturating_sub(kept) });
            if !is_full {
                room -= stored_size(line.as_bytes());
                lines.push(line);
            }
        }
        lines
    }
}

impl Merger for Intervals {
    fn add(&mut self, output: &str) {
        let read = |line: Value| {
            let mut rows = Groups::default();
            rows.add_line(&line);
            Timed { rows, timestamp: line.get(TIMESTAMP).and_then(Value::as_integer) }
        };
        self.nodes.push(output.lines().rev().filter_map(|line| Value::from_json(line).ok()).map(read).collect());
    }

    fn compact(&mut self, budget: usize) -> usize {
        let mut of_part: Grouping = self.grouping.clone();
        of_part.is_part = true;
        let lines: String = self.take_lines(&of_part, budget).into_iter().rev().collect();
        self.add(&lines);
        lines.len()
    }

    fn finish(mut self: Box<Self>, budget: usize) -> Merged {
        let output: String = self.take_lines(&self.grouping.clone(), budget).into_iter().rev().collect();
        Merged { output, omitted: self.omitted, warnings: Vec::new() }
    }
}
