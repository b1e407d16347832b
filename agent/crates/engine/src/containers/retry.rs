//! Capped exponential back-off for loops that never give up.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Retry {
    first: Duration,
    cap: Duration,
    next: Duration,
}

impl Retry {
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap, next: first }
    }

    /// How long to wait now. Jittered, so that all nodes do not come back at once.
    pub fn delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = delay.saturating_mul(2).min(self.cap);
        delay.mul_f64(0.75 + fastrand::f64() / 4.0)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.delay()).await;
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
