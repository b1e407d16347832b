//! `by` and `histogram`: events summed up by some of their fields, one line for each interval.
//!
//! No event is left out of a line. Those of the groups that have no row are summed in one last row.

mod grouping;
mod histogram;
mod merge;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use grouping::{
    BUCKET_COUNT, BUCKET_END, BUCKET_FIELDS, BUCKET_START, BUCKETS, BY, BYTES, COUNT, ERRORS, FIELDS, Grouping,
    HISTOGRAM, LATENCIES, OVERFLOW, P50, P95, P99,
};
use histogram::Histogram;
pub(super) use merge::Intervals;

use super::Document;
use super::top::{Ranking, Room, STATS, line};
use crate::api::total;
use crate::event::{Event, Value};
use crate::query::FieldPath;

/// How many groups a node tells apart in one interval.
const MAX_GROUPS: usize = 4096;
/// No group is begun beyond this much memory, and none grows beyond twice as much.
const MEMORY_BYTES: usize = 2 << 20;
/// What a group and a bucket take in a B-tree, roughly.
const GROUP_BYTES: usize = 400;
const BUCKET_BYTES: usize = 32;

#[derive(Clone, Debug, Default)]
struct Sums {
    count: u64,
    errors: u64,
    bytes: u64,
    latencies: Histogram,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        (self.count, self.bytes) = (total([self.count, other.count]), total([self.bytes, other.bytes]));
        self.errors = total([self.errors, other.errors]);
        self.latencies.merge(other.latencies);
    }
}

/// The groups of one interval.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    /// By the JSON of their keys.
    by_key: BTreeMap<String, Sums>,
    overflow: Sums,
    memory: usize,
}

impl Groups {
    /// How many events it stands for.
    pub fn events(&self) -> u64 {
        total(self.by_key.values().chain([&self.overflow]).map(|sums| sums.count))
    }

    /// `event` has the grouping's [inputs](Grouping::inputs).
    pub fn add(&mut self, grouping: &Grouping, event: &Value) {
        let number = |field: Option<_>| event.get(field?)?.as_integer::<u64>();
        let errors: u64 = grouping.error.and_then(|field| event.text(field)).is_some_and(|it| !it.is_empty()).into();
        let mut sums = Sums { count: 1, errors, bytes: number(grouping.bytes).unwrap_or(0), ..Sums::default() };
        number(grouping.latency).inspect(|latency| sums.latencies.add(*latency, 1));
        self.add_sums(FieldPath::extract(&grouping.keys, event).to_json(), sums);
    }

    fn add_sums(&mut self, key: String, sums: Sums) {
        let has_room: bool = self.by_key.len() < MAX_GROUPS && self.memory < MEMORY_BYTES;
        match self.by_key.get_mut(&key) {
            Some(group) if self.memory < 2 * MEMORY_BYTES => {
                let before: usize = group.latencies.buckets();
                group.merge(sums);
                self.memory += (group.latencies.buckets() - before) * BUCKET_BYTES;
            }
            None if has_room => {
                self.memory += key.len() + GROUP_BYTES + sums.latencies.buckets() * BUCKET_BYTES;
                self.by_key.insert(key, sums);
            }
            _ => self.overflow.merge(sums),
        }
    }

    /// Adds the rows of a line that [`Self::line`] has written for a part, or [`Self::saved`].
    pub fn add_line(&mut self, line: &Value) {
        for row in line.list(STATS) {
            let number = |field| row.get(field).and_then(Value::as_integer).unwrap_or(0);
            let latencies = Histogram::of_numbers(row.list(LATENCIES));
            let sums = Sums { count: number(COUNT), errors: number(ERRORS), bytes: number(BYTES), latencies };
            let keys = row.members().iter().filter(|(name, _)| FIELDS.iter().all(|field| field.key != name));
            match row.get(OVERFLOW) {
                Some(_) => self.overflow.merge(sums),
                None => self.add_sums(Value::Object(keys.cloned().collect()).to_json(), sums),
            }
        }
    }

    fn merge(&mut self, other: Self) {
        other.by_key.into_iter().for_each(|(key, sums)| self.add_sums(key, sums));
        self.overflow.merge(other.overflow);
    }

    /// A line with all that it holds.
    pub fn saved(&self, grouping: &Grouping) -> String {
        let mut whole: Grouping = grouping.clone();
        (whole.is_part, whole.order) = (true, Vec::new());
        self.clone().line(&whole, 0, usize::MAX).0.text
    }

    /// The interval's line, within `budget` beside its newline, and the events that it stands for.
    pub fn line(self, grouping: &Grouping, timestamp: i64, budget: usize) -> (Document, u64) {
        let (mut overflow, overflow_key) = (self.overflow, Event::value(|event| _ = event.put(OVERFLOW, true)));
        let with_row = |(key, sums): (String, Sums)| (row(Value::from_json(&key).ok(), &sums, grouping), sums);
        let mut rows: Vec<(Value, Sums)> = self.by_key.into_iter().map(with_row).collect();
        let ranking = Ranking::by(&grouping.order);
        rows.sort_by_cached_key(|(row, _)| ranking.key(row));

        // The overflow is never larger than the row of all groups, but for the digits of its percentiles.
        let mut all: Sums = overflow.clone();
        rows.iter().for_each(|(_, sums)| all.merge(sums.clone()));
        let mut room = Room::new(timestamp, budget);
        room.take(&(row(Some(overflow_key.clone()), &all, grouping).to_json() + &" ".repeat(3 * 20)));

        // A group that is rare on this node may be among the first of the cluster.
        let most: usize = if grouping.is_part { usize::MAX } else { grouping.max_rows };
        let document = |row: Value| Document { text: row.to_json(), value: Some(row) };
        let (mut shown, mut is_full): (Vec<(Document, u64)>, bool) = (Vec::new(), false);
        for (row, sums) in rows {
            let row: Document = document(row);
            is_full = is_full || shown.len() >= most || !room.take(&row.text);
            if is_full { overflow.merge(sums) } else { shown.push((row, sums.count)) }
        }
        if overflow.count > 0 {
            shown.push((document(row(Some(overflow_key), &overflow, grouping)), overflow.count));
        }
        line(shown.into_iter(), timestamp, budget)
    }
}

fn row(key: Option<Value>, sums: &Sums, grouping: &Grouping) -> Value {
    let mut row: Value = key.unwrap_or(Value::Object(Vec::new()));
    row.append(Event::value(|event| {
        event.put(COUNT, sums.count);
        if grouping.error.is_some() {
            event.put(ERRORS, sums.errors);
        }
        if grouping.bytes.is_some() {
            event.put(BYTES, sums.bytes);
        }
        for (key, percent) in [(P50, 50), (P95, 95), (P99, 99)] {
            sums.latencies.percentile(percent).map(|latency| event.put(key, latency));
        }
        if grouping.has_buckets {
            event.objects(BUCKETS, sums.latencies.doubling(), |([start, end], count), bucket| {
                bucket.put(BUCKET_START, start).put(BUCKET_END, end).put(BUCKET_COUNT, count);
            });
        }
        if grouping.is_part && sums.latencies.buckets() > 0 {
            event.list(LATENCIES, sums.latencies.numbers());
        }
    }));
    row
}
