//! A histogram with bars.

use serde::Deserialize;
use serde_json::Value;

use super::harmless;
use super::terminal::{Colour, Terminal};

const LONGEST_BAR: u128 = 40;

#[derive(Deserialize)]
struct Histogram {
    #[serde(default)]
    unit: String,
    #[serde(default)]
    intervals: Vec<Bucket>,
}

#[derive(Deserialize)]
struct Bucket {
    count: u64,
    start: u64,
    end: u64,
}

/// `None` for a document that is no histogram.
pub fn bars(document: &Value, terminal: Terminal, with_heading: bool) -> Option<String> {
    let Histogram { unit, intervals } = Histogram::deserialize(document).ok()?;
    let largest = intervals.iter().map(|bucket| bucket.count).max().unwrap_or(0).max(1);
    let heading = terminal.paint(Colour::Bold, &format!("{:>22}  {:>9}  DISTRIBUTION", harmless(&unit), "COUNT"));
    let line = |Bucket { count, start, end }: &Bucket| {
        // Rounded up, so that a rare outlier still shows.
        let bar = "█".repeat((u128::from(*count) * LONGEST_BAR).div_ceil(largest.into()) as usize);
        let bar = if bar.is_empty() { bar } else { format!("  {}", terminal.paint(Colour::Cyan, &bar)) };
        format!("{start:>9} .. {end:>9}  {count:>9}{bar}")
    };
    let lines = intervals.iter().skip_while(|bucket| bucket.count == 0).map(line);
    Some(with_heading.then_some(heading).into_iter().chain(lines).map(|line| line + "\n").collect())
}
