//! Latencies in buckets, which unlike percentiles can be added up across nodes.

use std::collections::BTreeMap;

use crate::api::total;
use crate::event::Value;

/// A bucket's values agree in this many leading bits, so its middle is within 1/32 of each.
const SIGNIFICANT_BITS: u32 = 5;

/// Counts by the middle of their bucket.
#[derive(Clone, Debug, Default)]
pub(super) struct Histogram(BTreeMap<u64, u64>);

impl Histogram {
    pub fn add(&mut self, value: u64, count: u64) {
        let shift: u32 = (u64::BITS - value.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let sum: &mut u64 = self.0.entry((value >> shift << shift) + (1 << shift >> 1)).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(value, count)| self.add(value, count));
    }

    pub fn buckets(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank. `None` without any value.
    pub fn percentile(&self, percent: u8) -> Option<u64> {
        let rank: u128 = (u128::from(total(self.0.values().copied())) * u128::from(percent)).div_ceil(100);
        let mut so_far: u128 = 0;
        self.0.iter().find_map(|(value, count)| {
            so_far += u128::from(*count);
            (so_far >= rank).then_some(*value)
        })
    }

    /// The counts in buckets that double in width, each with its lowest and highest value. 0 has one of its own.
    pub fn doubling(&self) -> impl Iterator<Item = ([u64; 2], u64)> {
        let mut counts: BTreeMap<[u64; 2], u64> = BTreeMap::new();
        for (value, count) in &self.0 {
            let ends: [u64; 2] = value.checked_ilog2().map_or([0, 0], |bit| [1 << bit, u64::MAX >> (63 - bit)]);
            let sum: &mut u64 = counts.entry(ends).or_default();
            *sum = sum.saturating_add(*count);
        }
        counts.into_iter()
    }

    /// Each bucket's value, followed by its count.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|(value, count)| [*value, *count])
    }

    pub fn of_numbers(numbers: &[Value]) -> Self {
        let mut histogram = Self::default();
        for [value, count] in numbers.as_chunks().0 {
            value.as_integer().zip(count.as_integer()).inspect(|(value, count)| histogram.add(*value, *count));
        }
        histogram
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_percentile_of_merged_parts_is_within_a_thirty_second_of_the_true_one(
            parts in prop::collection::vec(prop::collection::vec((any::<u64>(), 0_u32..64), 1..40), 1..4),
        ) {
            let (mut merged, mut all) = (Histogram::default(), Vec::new());
            for part in parts {
                let mut histogram = Histogram::default();
                for (bits, shift) in part {
                    histogram.add(bits >> shift, 1);
                    all.push(bits >> shift);
                }
                let written: Vec<Value> = histogram.numbers().map(|number| Value::Integer(number.into())).collect();
                merged.merge(Histogram::of_numbers(&written));
            }
            all.sort_unstable();
            for percent in [50, 95, 99] {
                let exact = all[(all.len() * usize::from(percent)).div_ceil(100) - 1];
                prop_assert!(merged.percentile(percent).unwrap().abs_diff(exact) <= exact / 32);
            }
        }
    }
}
