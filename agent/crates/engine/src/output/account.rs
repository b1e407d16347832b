//! The account of a run's events, apart from what its sink has done with them.

use serde::{Deserialize, Serialize};
use tracelet_core::api::Counts;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Account {
    /// Events are counted as they arise and never from their outcomes, so that one which goes astray breaks the sum.
    seen: u64,
    /// Set once a table counts its own samples, which reach the output only in sums.
    pub source_counts: bool,
    /// What became of the events that neither the sink nor the summary has. Its `seen` is not used.
    outcomes: Counts,
    summary: Counts,
}

impl Account {
    /// Goes on from an earlier agent's counts. The caller accounts for the events that were kept.
    pub fn resumed(earlier: Counts) -> Self {
        Self { seen: earlier.seen, outcomes: Counts { kept: 0, ..earlier }, ..Self::default() }
    }

    #[inline]
    pub fn see(&mut self, events: u64) {
        self.seen = self.seen.saturating_add(events);
    }

    pub fn unsee(&mut self, events: u64) {
        if self.source_counts {
            self.seen = self.seen.saturating_sub(events);
        }
    }

    pub fn see_unless_counted(&mut self, samples: u64) {
        if !self.source_counts {
            self.see(samples);
        }
    }

    pub fn add(&mut self, outcome: Counts) {
        self.outcomes = self.outcomes + outcome;
    }

    /// Replaces the figures of the current summary.
    pub fn summarise(&mut self, kept: u64, omitted: u64) {
        let seen: u64 = if self.source_counts { 0 } else { kept.saturating_add(omitted) };
        self.summary = Counts { seen, kept, omitted, ..Counts::default() };
    }

    /// For a summary whose samples are gone.
    pub fn lose_summary(&mut self) {
        let Counts { seen, kept, omitted, .. } = std::mem::take(&mut self.summary);
        self.see(seen);
        self.add(Counts::new(0, omitted, kept));
    }

    pub fn lost(&self) -> u64 {
        self.outcomes.lost
    }

    pub fn total_with(&self, of_sink: Counts) -> Counts {
        Counts { seen: self.seen.saturating_add(self.summary.seen), ..self.outcomes + self.summary + of_sink }
    }
}
