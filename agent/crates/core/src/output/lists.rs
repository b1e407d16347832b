//! Merges outputs whose items need no arithmetic: events and snapshots.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::budget::{fit_array, stored_size};
use super::merger::{Merged, Merger};
use super::turns::take_turns;

/// What stands between events.
#[derive(Clone, Copy)]
pub(super) enum Framing {
    Lines,
    Array,
}

#[derive(Deserialize)]
struct Stamped {
    #[serde(default)]
    timestamp: i64,
}

pub(super) struct Events {
    framing: Framing,
    /// Each node's events with their times, oldest first.
    nodes: Vec<Vec<(i64, Box<str>)>>,
    omitted: u64,
}

impl Events {
    pub fn new(framing: Framing) -> Self {
        Self { framing, nodes: Vec::new(), omitted: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }
}

fn items_of(array: &str) -> Vec<&str> {
    serde_json::from_str::<Vec<&RawValue>>(array).unwrap_or_default().into_iter().map(RawValue::get).collect()
}

impl Merger for Events {
    fn add(&mut self, output: &str) {
        let items: Vec<&str> = match self.framing {
            Framing::Lines => output.lines().collect(),
            Framing::Array => items_of(output),
        };
        let stamp = |item: &&str| Some((serde_json::from_str::<Stamped>(item).ok()?.timestamp, (*item).into()));
        let events: Vec<(i64, Box<str>)> = items.iter().filter_map(stamp).collect();
        self.omitted += (items.len() - events.len()) as u64;
        self.nodes.push(events);
    }

    fn compact(&mut self, budget: usize) -> usize {
        let total: usize = self.nodes.iter().map(Vec::len).sum();
        // A comma takes less room than a newline, so this also holds for an array.
        let sized = |event: (i64, Box<str>)| (stored_size(event.1.as_bytes()) + stored_size(b"\n"), event);
        let mut events = take_turns(self.nodes.drain(..).map(|events| events.into_iter().rev().map(sized)), budget);
        self.omitted += (total - events.len()) as u64;
        events.reverse();
        events.sort_by_key(|(time, _)| *time);
        self.nodes.push_mut(events).iter().map(|(_, text)| text.len()).sum()
    }

    fn finish(mut self: Box<Self>, budget: usize) -> Merged {
        self.compact(if matches!(self.framing, Framing::Array) { budget.saturating_sub("[]".len()) } else { budget });
        let events = self.nodes.iter().flatten().map(|(_, text)| &**text);
        let output: String = match self.framing {
            Framing::Lines => events.flat_map(|text| [text, "\n"]).collect(),
            Framing::Array => format!("[{}]", events.collect::<Vec<_>>().join(",")),
        };
        Merged { output, omitted: self.omitted, warnings: Vec::new() }
    }
}

#[derive(Default)]
pub(super) struct Items {
    items: Vec<String>,
    omitted: u64,
}

impl Items {
    /// Keeps the leading items that fit, and gives their array.
    fn fit(&mut self, budget: usize) -> String {
        let (array, kept) = fit_array(&self.items, budget);
        self.omitted += self.items.drain(kept..).len() as u64;
        array
    }
}

impl Merger for Items {
    fn add(&mut self, output: &str) {
        self.items.extend(items_of(output).into_iter().map(String::from));
    }

    fn compact(&mut self, budget: usize) -> usize {
        self.fit(budget).len()
    }

    fn finish(mut self: Box<Self>, budget: usize) -> Merged {
        Merged { output: self.fit(budget), omitted: self.omitted, warnings: Vec::new() }
    }
}
