//! The items of a snapshot. A pod can have millions, so those that no output could hold are only counted.

use tracelet_core::event::Event;
use tracelet_core::event::identity::EVENT_TYPE;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::Query;
use tracelet_core::output::Document;

use crate::output::{Output, RowSieve, Source};

/// Bounds a snapshot that goes to a terminal. It is more than any status holds.
const MAX_BYTES: usize = 32 << 20;

pub struct Snapshot {
    items: Vec<Document>,
    query: Query,
    with_values: bool,
    left_out: u64,
    room: usize,
}

impl Snapshot {
    pub fn sized_for(output: &Output) -> Self {
        Self {
            items: Vec::new(),
            query: output.query().clone(),
            with_values: output.wants_values(),
            left_out: 0,
            room: output.budget().min(MAX_BYTES),
        }
    }

    /// `fill` adds the item's own members.
    pub fn add(&mut self, source: &Source, fill: impl Fn(&mut Event<'_>)) {
        let sieve = RowSieve { queries: std::slice::from_ref(&self.query), with_values: self.with_values };
        let write = |event: &mut Event<'_>| fill(source.write(event).put(EVENT_TYPE, Word("normal")));
        if !sieve.keeps(write) {
            return;
        }
        if self.room == 0 {
            self.left_out += 1;
            return;
        }
        let item: Document = sieve.document(write);
        self.room = self.room.saturating_sub(item.text.len());
        self.items.push(item);
    }

    pub fn write(self, output: &mut Output) {
        output.snapshot(self.items);
        output.omit(self.left_out);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tracelet_core::api::Counts;

    use super::*;
    use crate::output::Destination;

    #[test]
    fn items_beyond_the_output_are_counted_but_not_kept_in_memory() {
        let mut output = Output::open(Destination::Status, 4096).unwrap();
        let (mut snapshot, source) = (Snapshot::sized_for(&output), Source::new(Arc::default()));
        (0..10_000).for_each(|_| snapshot.add(&source, |_| {}));
        assert!(snapshot.items.iter().map(|item| item.text.len()).sum::<usize>() < 2 * 4096);
        snapshot.write(&mut output);
        let report = output.report();
        let kept = serde_json::from_str::<Vec<serde_json::Value>>(&report.output.unwrap()).unwrap().len() as u64;
        assert!(kept > 0);
        assert_eq!(report.events, Counts::new(kept, 10_000 - kept, 0));
    }
}
