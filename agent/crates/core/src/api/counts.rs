//! The account of a run's events.

use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Every event is accounted for: `seen = kept + omitted + lost`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    /// Events of the selected containers. Summaries count samples.
    pub seen: u64,
    /// Events in the output.
    pub kept: u64,
    /// Events that did not fit the output.
    pub omitted: u64,
    /// Events that overflowed a kernel or reader buffer, or could not be written.
    pub lost: u64,
    /// Events whose container was not identified in time. They may not be this Trace's, so they stand outside the sum.
    pub unattributed: u64,
}

impl Counts {
    /// An account whose `seen` is the sum of these.
    pub const fn new(kept: u64, omitted: u64, lost: u64) -> Self {
        Self { seen: kept.saturating_add(omitted).saturating_add(lost), kept, omitted, lost, unattributed: 0 }
    }

    /// The same account after `count` kept events were cut from the output.
    pub fn omitting(self, count: u64) -> Self {
        let count = count.min(self.kept);
        Self { kept: self.kept - count, omitted: self.omitted.saturating_add(count), ..self }
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            seen: self.seen.saturating_add(other.seen),
            kept: self.kept.saturating_add(other.kept),
            omitted: self.omitted.saturating_add(other.omitted),
            lost: self.lost.saturating_add(other.lost),
            unattributed: self.unattributed.saturating_add(other.unattributed),
        }
    }
}

/// A sum that cannot overflow, whatever sizes a pod passes to its calls.
pub fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
