//! Probes stamp records with the time since boot; output carries the time since the Unix epoch.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Smaller differences are the jitter of reading two clocks. Following them would change published lines.
const STEP_NANOSECONDS: u64 = 100_000_000;

static BOOTED_AT: AtomicI64 = AtomicI64::new(0);

fn read(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec)
}

/// Nanoseconds since boot, as a probe would read them now.
pub fn since_boot() -> u64 {
    read(ClockId::Boottime).unsigned_abs()
}

/// How long it is until a time since boot, or zero if that has passed.
pub(crate) fn until(time: u64) -> Duration {
    Duration::from_nanos(time.saturating_sub(since_boot()))
}

/// Adjusts to a step of the wall clock. Each run calls it regularly.
pub fn synchronise() {
    // The thread may be preempted between two reads, which only ever makes the result too small.
    let measure = || read(ClockId::Realtime) - read(ClockId::Boottime);
    let booted_at = measure().max(measure());
    if booted_at.abs_diff(BOOTED_AT.load(Ordering::Relaxed)) > STEP_NANOSECONDS {
        BOOTED_AT.store(booted_at, Ordering::Relaxed);
    }
}

/// A probe's time as nanoseconds since the Unix epoch.
pub fn wall_time(since_boot: u64) -> i64 {
    BOOTED_AT.load(Ordering::Relaxed).saturating_add_unsigned(since_boot)
}
