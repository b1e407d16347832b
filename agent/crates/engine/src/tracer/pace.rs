//! Decides how long a run's thread waits between two ticks.

use std::time::Duration;

/// While events come, the longest that one waits in a ring, and that a change of the census waits to be applied.
pub const TICK: Duration = Duration::from_millis(100);
/// Nothing wakes the thread for a loss that leaves no record, such as a full map, so it looks this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    #[default]
    Busy,
    /// The probe has just been asked to wake the thread. One that was running at that moment may not have seen the
    /// request, so one more short wait collects its record.
    Settling,
    /// The next record or census wakes the thread.
    Asleep,
}

impl Pace {
    /// The pace after a tick. `idle_for` is how long the handler can do without the next.
    pub fn after_tick(self, anything_happened: bool, idle_for: Duration) -> Self {
        match self {
            _ if anything_happened || idle_for <= TICK => Self::Busy,
            Self::Busy => Self::Settling,
            Self::Settling | Self::Asleep => Self::Asleep,
        }
    }

    pub fn pause(self, idle_for: Duration) -> Duration {
        if self == Self::Asleep { idle_for.min(LONGEST_SLEEP) } else { TICK }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(ticks: &[bool], idle_for: Duration) -> Vec<u128> {
        let mut pace = Pace::default();
        let tick = |&anything_happened: &bool| {
            pace = pace.after_tick(anything_happened, idle_for);
            pace.pause(idle_for).as_millis()
        };
        ticks.iter().map(tick).collect()
    }

    #[test]
    fn it_sleeps_after_two_empty_ticks_and_no_longer_than_the_handler_allows() {
        let ticks = [true, false, false, false, true, false, true];
        assert_eq!(pauses(&ticks, Duration::MAX), [100, 100, 5000, 5000, 100, 100, 100]);
        assert_eq!(pauses(&ticks, Duration::from_secs(1)), [100, 100, 1000, 1000, 100, 100, 100]);
        assert_eq!(pauses(&ticks, Duration::ZERO), [100; 7]);
    }
}
