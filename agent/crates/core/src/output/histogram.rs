//! A histogram of latencies, whose buckets double in width.

use super::{Document, Merged, Merger};
use crate::event::Value;
use crate::event::json::Word;

crate::fields! {
    pub FIELDS:
    UNIT: Text = "unit", "Always `µs`";
    START: Microseconds = "intervals"."start", "The bucket's shortest time";
    END: Microseconds = "intervals"."end", "Its longest time";
    COUNT: Integer = "intervals"."count", "Requests in it";
}

crate::fields! {
    pub ENVELOPE:
    INTERVALS: Objects = "intervals", "The buckets";
}

/// How many buckets a histogram has.
pub const BUCKETS: usize = 27;

/// A count for each bucket.
#[derive(Default)]
pub struct Histogram(pub [u64; BUCKETS]);

impl Histogram {
    /// Adds a count to each bucket, beginning with the lowest.
    pub fn add(&mut self, counts: impl IntoIterator<Item = u64>) {
        self.0.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
    }

    /// The buckets up to the last that has a count.
    pub fn document(&self) -> Document {
        let used: usize = self.0.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        Document::of_event(true, |event| {
            let buckets = self.0.iter().take(used).enumerate();
            event.put(UNIT, Word("µs")).objects(INTERVALS, buckets, |(index, count), bucket| {
                let start: u64 = if index == 0 { 0 } else { 1 << index };
                bucket.put(COUNT, count).put(START, start).put(END, (2_u64 << index) - 1);
            });
        })
    }
}

/// `None` until a node has given a histogram.
#[derive(Default)]
pub(super) struct Sum(Option<Histogram>);

impl Merger for Sum {
    fn add(&mut self, output: &str) {
        let Ok(histogram) = Value::from_json(output) else { return };
        let Some(buckets) = histogram.get(INTERVALS) else { return };
        let count = |bucket: &Value| bucket.get_in_item(COUNT).and_then(Value::as_integer).unwrap_or(0);
        self.0.get_or_insert_default().add(buckets.items().iter().map(count));
    }

    fn finish(self: Box<Self>, _: usize) -> Merged {
        Merged { output: self.0.map(|sum| sum.document().text).unwrap_or_default(), ..Merged::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::{Merge, Merged};
    use crate::parameters::Params;

    fn json(counts: &[u64]) -> String {
        let mut histogram = Histogram::default();
        histogram.add(counts.iter().copied());
        histogram.document().text
    }

    #[test]
    fn buckets_double_and_end_with_the_last_that_has_a_count() {
        assert_eq!(json(&[0, 0]), r#"{"unit":"µs","intervals":[]}"#);
        assert_eq!(
            json(&[1, 0, 5, 0]),
            r#"{"unit":"µs","intervals":[{"count":1,"start":0,"end":1},{"count":0,"start":2,"end":3},{"count":5,"start":4,"end":7}]}"#
        );
    }

    #[test]
    fn nodes_histograms_are_summed_whatever_the_budget() {
        let merged = Merge::Histogram.all(&[&json(&[1, 2]), "", &json(&[0, 3, 0, 4])], &Params::default(), 10);
        assert_eq!(merged, Merged { output: json(&[1, 5, 0, 4]), ..Merged::default() });
        assert_eq!(Merge::Histogram.all(&[""], &Params::default(), 1000), Merged::default());
    }
}
