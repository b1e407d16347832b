//! When a Trace's task may next try something that has failed.

use std::time::{Duration, Instant};

use tracelet_core::backoff::Backoff;

use super::effects::Now;

/// Loading probes is costly, so an `Auto` Trace that keeps failing waits up to about four minutes.
const RESTARTS: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(256));

pub struct Retries {
    /// Requests to the API server.
    pub requests: Retry,
    /// Starts of an `Auto` Trace.
    pub starts: Retry,
    /// Lookups of a workload's kind.
    pub lookups: Retry,
}

impl Retries {
    pub fn new(now: Now) -> Self {
        let due = |backoff: Backoff| Retry { backoff, at: now.steady };
        Self { requests: due(Backoff::REQUESTS), starts: due(RESTARTS), lookups: due(Backoff::REQUESTS) }
    }
}

pub struct Retry {
    backoff: Backoff,
    /// The earliest time for the next attempt.
    pub at: Instant,
}

impl Retry {
    pub fn failures(&self) -> u32 {
        self.backoff.failures()
    }

    pub fn fail(&mut self, now: Now) {
        self.at = now.steady + self.backoff.fail();
    }

    /// Forgets the failures, so that the next attempt is due at once.
    pub fn reset(&mut self, now: Now) {
        self.backoff.reset();
        self.at = now.steady;
    }
}
