//! Waiting for conditions. Time-outs are generous, because the nodes are emulated.

use std::thread;
use std::time::{Duration, Instant};

/// Polls until `check` gives `Ok`. After two minutes, panics with `what` and the last `Err`.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Result<T, String>) -> T {
    eventually_within(120, what, check)
}

#[track_caller]
pub fn eventually_within<T>(seconds: u64, what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let mut pause = Duration::from_millis(100);
    loop {
        match check() {
            Ok(value) => return value,
            Err(last) if Instant::now() > deadline => panic!("waited {seconds} s for {what}; last saw: {last}"),
            Err(_) => thread::sleep(pause),
        }
        pause = (pause * 5 / 4).min(Duration::from_secs(1));
    }
}
