//! Writes a profile within a budget, from a run's stacks or from the profiles of several nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{COUNT, Format, folded, folded_lines};
use crate::event::{Event, Value};
use crate::output::budget::stored_size;
use crate::output::{Document, Merged, Merger};

/// Bounds a document that goes to a stream, a file or a terminal.
const MAX_BYTES: usize = 16 << 20;
/// What stands between a JSON head and its count.
const JSON_COUNT: &str = ",\"count\":";
/// Room for what follows a head, with the largest count.
pub(super) const COUNT_BYTES: usize = 34;

/// Takes stacks, the most frequent first, for as long as they fit.
pub struct Writer {
    format: Format,
    room: usize,
    /// By head: the count, and the other fields if a reader wants values.
    stacks: BTreeMap<String, (u64, Option<Value>)>,
    omitted: u64,
}

impl Writer {
    /// `budget` is in stored bytes.
    pub fn new(format: Format, budget: usize) -> Self {
        Self { format, room: budget.min(MAX_BYTES).saturating_sub("[]".len()), stacks: BTreeMap::new(), omitted: 0 }
    }

    /// `fill` puts every field of the stack but its count.
    pub fn add_event(&mut self, with_value: bool, fill: impl Fn(&mut Event<'_>), count: u64) {
        match self.format {
            Format::Json => {
                let Document { mut text, value } = Document::of_event(with_value, fill);
                // The closing brace follows the count.
                text.pop();
                self.add(text, value, count);
            }
            Format::Folded => self.add(folded::head(&Event::value(fill)), None, count),
        }
    }

    fn add(&mut self, head: String, value: Option<Value>, count: u64) {
        if let Some((sum, _)) = self.stacks.get_mut(&head) {
            *sum = sum.saturating_add(count);
        } else if let Some(room) = self.room.checked_sub(stored_size(head.as_bytes()) + COUNT_BYTES) {
            self.room = room;
            self.stacks.insert(head, (count, value));
        } else {
            self.omitted = self.omitted.saturating_add(count);
            // Once a stack does not fit, no rarer one is taken either, unless that stack is too large for the whole
            // budget.
            if !self.stacks.is_empty() {
                self.room = 0;
            }
        }
    }

    /// The document, with the most frequent stack last, and the samples that it leaves out.
    pub fn finish(self) -> (Document, u64) {
        let mut stacks: Vec<_> = self.stacks.into_iter().collect();
        stacks.sort_by_key(|(_, (count, _))| *count);
        let write = |(head, (count, mut value)): (String, (u64, Option<Value>))| {
            if let Some(Value::Object(members)) = &mut value {
                members.push((COUNT.field().key.into(), Value::Integer(count.into())));
            }
            let text: String = match self.format {
                Format::Json => format!("{head}{JSON_COUNT}{count}}}"),
                Format::Folded => format!("{head} {count}"),
            };
            Document { text, value }
        };
        let items: Vec<Document> = stacks.into_iter().map(write).collect();
        let texts: Vec<&str> = items.iter().map(|item| item.text.as_str()).collect();
        let document: Document = match self.format {
            Format::Json => Document::of_list(format!("[{}]", texts.join(",")), items),
            Format::Folded => texts.join("\n").into(),
        };
        (document, self.omitted)
    }
}

/// Sums the nodes' equal stacks.
#[derive(Default)]
pub struct Sums {
    /// The format of the first output is used, since the parameter may have been edited after the nodes wrote.
    format: Option<Format>,
    counts: BTreeMap<String, u64>,
    omitted: u64,
}

impl Sums {
    fn fit(&mut self, format: Format, budget: usize) -> Writer {
        let mut stacks: Vec<(String, u64)> = std::mem::take(&mut self.counts).into_iter().collect();
        stacks.sort_by_key(|(_, count)| Reverse(*count));
        let mut writer = Writer { omitted: self.omitted, ..Writer::new(format, budget) };
        stacks.into_iter().for_each(|(head, count)| writer.add(head, None, count));
        writer
    }
}

fn json_heads(document: &str) -> Option<Vec<(&str, u64)>> {
    let split = |item| {
        let (head, count) = RawValue::get(item).rsplit_once(JSON_COUNT)?;
        Some((head, count.strip_suffix('}')?.parse().ok()?))
    };
    serde_json::from_str::<Vec<&RawValue>>(document).ok()?.into_iter().map(split).collect()
}

impl Merger for Sums {
    fn add(&mut self, output: &str) {
        let format = Format::of_document(output);
        if *self.format.get_or_insert(format) != format {
            return;
        }
        let stacks = if format == Format::Json { json_heads(output) } else { folded_lines(output) };
        for (head, count) in stacks.into_iter().flatten() {
            let sum: &mut u64 = self.counts.entry(head.into()).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    fn compact(&mut self, budget: usize) -> usize {
        let Writer { stacks, omitted, .. } = self.fit(self.format.unwrap_or(Format::Json), budget);
        (self.counts, self.omitted) = (stacks.into_iter().map(|(head, (count, _))| (head, count)).collect(), omitted);
        self.counts.keys().map(String::len).sum()
    }

    fn finish(mut self: Box<Self>, budget: usize) -> Merged {
        let Some(format) = self.format else { return Merged::default() };
        let (document, omitted) = self.fit(format, budget).finish();
        Merged { output: document.text, omitted, warnings: Vec::new() }
    }
}
