//! Tells which of several nodes' intervals belong together.

use std::collections::BTreeMap;

/// One interval.
#[derive(Default)]
pub struct Timed<R> {
    pub rows: R,
    /// When it ended. A line without rows does not say.
    pub timestamp: Option<i64>,
}

/// Joins the intervals of the same age. Each node's are newest first, as are those that it gives.
pub fn by_age<R: Default>(
    nodes: Vec<Vec<Timed<R>>>,
    length: i64,
    join: impl Fn(&mut R, R),
) -> impl Iterator<Item = Timed<R>> {
    // When a node's newest interval ended.
    let end = |intervals: &Vec<Timed<R>>| {
        (0_i64..)
            .zip(intervals)
            .find_map(|(age, interval)| Some(interval.timestamp?.saturating_add(age.saturating_mul(length))))
    };
    // When each node has given a single line, they are merged whatever their times.
    let newest = nodes.iter().filter_map(end).max().filter(|_| nodes.iter().any(|intervals| intervals.len() > 1));

    let mut by_age = BTreeMap::<u64, Timed<R>>::new();
    for intervals in nodes {
        let behind: u64 =
            newest.zip(end(&intervals)).map_or(0, |(newest, end)| newest.abs_diff(end) / length.unsigned_abs());
        for (age, interval) in (behind..).zip(intervals) {
            let joined: &mut Timed<R> = by_age.entry(age).or_default();
            join(&mut joined.rows, interval.rows);
            joined.timestamp = joined.timestamp.max(interval.timestamp);
        }
    }
    by_age.into_values()
}
