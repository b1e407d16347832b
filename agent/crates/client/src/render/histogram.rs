//! A histogram with bars.

use tracelet_core::event::Value;
use tracelet_core::output::histogram::{COUNT, END, INTERVALS, START, UNIT};

use super::escape_controls;
use super::terminal::{Colour, Terminal};

const LONGEST_BAR: u128 = 40;

struct Bucket {
    count: u64,
    start: u64,
    end: u64,
}

pub fn bars(document: &Value, terminal: Terminal, with_heading: bool) -> String {
    let bucket = |item: &Value| {
        let [count, start, end] =
            [COUNT, START, END].map(|key| item.get_in_item(key).and_then(Value::as_integer).unwrap_or(0));
        Bucket { count, start, end }
    };
    let intervals: Vec<Bucket> = document.list(INTERVALS).iter().map(bucket).collect();
    let unit: &str = document.text(UNIT).unwrap_or_default();
    let largest = intervals.iter().map(|bucket| bucket.count).max().unwrap_or(0).max(1);
    let heading = terminal.paint(Colour::Bold, &format!("{:>22}  {:>9}  DISTRIBUTION", escape_controls(unit), "COUNT"));
    let line = |Bucket { count, start, end }: &Bucket| {
        // Rounded up, so that a rare outlier still shows.
        let bar = "█".repeat((u128::from(*count) * LONGEST_BAR).div_ceil(largest.into()) as usize);
        let bar = if bar.is_empty() { bar } else { format!("  {}", terminal.paint(Colour::Cyan, &bar)) };
        format!("{start:>9} .. {end:>9}  {count:>9}{bar}")
    };
    let lines = intervals.iter().skip_while(|bucket| bucket.count == 0).map(line);
    with_heading.then_some(heading).into_iter().chain(lines).map(|line| line + "\n").collect()
}
