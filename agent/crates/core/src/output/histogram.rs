//! A histogram of latencies, whose buckets double in width.

use serde::Deserialize;

use super::budget::into_text;
use super::merge::Merged;
use crate::event::json::{Object, Word};
use crate::parameters::Params;

/// How many buckets a histogram has.
pub const BUCKETS: usize = 27;

#[derive(Default)]
pub struct Histogram(pub [u64; BUCKETS]);

impl Histogram {
    pub fn add(&mut self, counts: impl IntoIterator<Item = u64>) {
        self.0.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
    }

    pub fn json(&self) -> String {
        let used = self.0.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let mut text = Vec::new();
        Object::write(&mut text, |object| {
            let buckets = self.0.iter().take(used).enumerate();
            object.put("unit", Word("µs")).objects("intervals", buckets, |(index, count), bucket| {
                let start = if index == 0 { 0 } else { 1_u64 << index };
                bucket.put("count", count).put("start", start).put("end", (2_u64 << index) - 1);
            });
        });
        into_text(text)
    }
}

pub fn merge(outputs: &[&str], _: &Params, _: usize) -> Merged {
    #[derive(Deserialize)]
    struct Document {
        intervals: Vec<Bucket>,
    }
    #[derive(Deserialize)]
    struct Bucket {
        count: u64,
    }

    let documents: Vec<Document> = outputs.iter().filter_map(|output| serde_json::from_str(output).ok()).collect();
    let mut sum = Histogram::default();
    documents.iter().for_each(|document| sum.add(document.intervals.iter().map(|bucket| bucket.count)));
    Merged { output: if documents.is_empty() { String::new() } else { sum.json() }, ..Merged::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(counts: &[u64]) -> String {
        let mut histogram = Histogram::default();
        histogram.add(counts.iter().copied());
        histogram.json()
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
        let merged = merge(&[&json(&[1, 2]), "", &json(&[0, 3, 0, 4])], &Params::default(), 10);
        assert_eq!(merged, Merged { output: json(&[1, 5, 0, 4]), ..Merged::default() });
        assert_eq!(merge(&[""], &Params::default(), 1000), Merged::default());
    }
}
