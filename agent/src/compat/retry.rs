//! The released back-off helpers.

use std::time::Duration;

use tracelet_core::backoff::Backoff;

#[deprecated(note = "use `tracelet_core::backoff::Backoff`")]
#[derive(Clone, Copy, Debug)]
pub struct Retry(Backoff);

impl Retry {
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self(Backoff::new(first, cap))
    }

    pub fn delay(&mut self) -> Duration {
        self.0.fail()
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.delay()).await;
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}

#[deprecated(note = "use `tracelet_core::backoff::Backoff::REQUESTS`")]
pub fn retry_delay(failures: u32) -> Duration {
    Backoff::REQUESTS.delay_after(failures)
}
