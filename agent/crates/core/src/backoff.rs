//! Capped exponential back-off with jitter, for every loop that retries.

use std::time::Duration;

/// Counts failures in a row, and gives the wait after each.
///
/// The wait doubles up to a cap. Up to a third of it is taken off at random, so that the agents of a cluster do not
/// all come back at the same moment.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
    failures: u32,
}

impl Backoff {
    /// For requests to the API server.
    pub const REQUESTS: Self = Self::new(Duration::from_millis(375), Duration::from_secs(12));

    /// Waits at most `first` after one failure, and never longer than `cap`.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap, failures: 0 }
    }

    /// Counts a failure, and returns how long to wait before the next attempt.
    pub fn fail(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.delay_after(self.failures)
    }

    /// The wait that follows this many failures in a row.
    pub fn delay_after(&self, failures: u32) -> Duration {
        let longest: Duration =
            self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.cap);
        longest - (longest / 3).mul_f64(fastrand::f64())
    }

    /// How many attempts have failed since the last success.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Records a success.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_cap_and_start_over_after_a_success() {
        let mut backoff = Backoff::new(Duration::from_secs(3), Duration::from_secs(18));
        for _ in 0..2 {
            for longest in [3.0, 6.0, 12.0, 18.0, 18.0] {
                let wait = backoff.fail().as_secs_f64();
                assert!(wait <= longest && wait >= longest / 3.0 * 2.0, "{wait} for {longest}");
            }
            backoff.reset();
        }
        assert!(backoff.delay_after(u32::MAX) >= Duration::from_secs(12));
    }
}
