//! From the probe's sums to an interval's split, and from threads' splits to a container's.

use tracelet_core::api::total;
use tracelet_records::schedule::{SLEEP, STATES, ThreadReading};

/// A thread that is busy for less than one part in this many is idle.
const IDLE_PARTS: u64 = 100;

/// Nanoseconds by state.
pub type Spent = [u64; STATES];

/// A thread's sums at one moment, with its current state so far.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub spent: Spent,
    pub is_unlisted: bool,
}

impl Reading {
    pub fn of(ThreadReading { header, time, .. }: &ThreadReading) -> Self {
        let mut spent: Spent = time.spent;
        let current: &mut u64 = &mut spent[time.activity.state as usize % STATES];
        *current = current.saturating_add(header.time.saturating_sub(time.activity.since));
        Self { spent, is_unlisted: false }
    }

    /// A wait that went on at the earlier reading may since have turned out to be of another kind. What its first kind
    /// has lost is then taken from the kind that has gained the most, so that the sum is the time that has passed.
    pub fn since(&self, earlier: &Self) -> Spent {
        let change =
            |from: &Self, to: &Self| -> Spent { std::array::from_fn(|at| to.spent[at].saturating_sub(from.spent[at])) };
        let (mut gained, lost): (Spent, u64) = (change(earlier, self), total(change(self, earlier)));
        gained.iter_mut().max().into_iter().for_each(|most| *most = most.saturating_sub(lost));
        gained
    }
}

/// Of one or more threads.
#[derive(Default)]
pub struct Split {
    pub threads: u64,
    pub idle_threads: u64,
    pub busy: u64,
    pub time: u64,
    /// Of the threads that are not idle, each in proportion to its busy time.
    weighted: [f64; STATES],
    plain: [f64; STATES],
    /// The time of those threads together, and that of the longest-lived of all.
    active_time: u64,
    longest: u64,
}

impl Split {
    pub fn of(spent: Spent) -> Self {
        let mut split = Self::default();
        split.add(spent);
        split
    }

    pub fn add(&mut self, spent: Spent) {
        let time: u64 = total(spent);
        let busy: u64 = time - spent[SLEEP as usize];
        let is_idle: bool = busy < time.div_ceil(IDLE_PARTS);
        let weight: f64 = if is_idle { 0.0 } else { busy as f64 / time.max(1) as f64 };
        for ((weighted, plain), own) in self.weighted.iter_mut().zip(&mut self.plain).zip(spent) {
            (*weighted, *plain) = (*weighted + weight * own as f64, *plain + own as f64);
        }
        (self.threads, self.idle_threads) = (self.threads + 1, self.idle_threads + u64::from(is_idle));
        (self.busy, self.time) = (self.busy.saturating_add(busy), self.time.saturating_add(time));
        (self.active_time, self.longest) =
            (self.active_time.saturating_add(if is_idle { 0 } else { time }), self.longest.max(time));
    }

    /// In proportion to each state's share. A moment's work, such as a health check, does not speak for a container
    /// that is otherwise idle: the time that no busy thread accounts for counts as sleep.
    pub fn amounts(&self) -> [f64; STATES] {
        if self.idle_threads == self.threads {
            return self.plain;
        }
        let mut amounts: [f64; STATES] = self.weighted;
        let (weight, covered): (f64, f64) = (amounts.iter().sum(), self.active_time as f64);
        amounts[SLEEP as usize] += weight * (self.longest as f64 / covered - 1.0).max(0.0);
        amounts
    }
}

#[cfg(test)]
mod tests {
    use tracelet_core::gadgets::walltime::percents;

    use super::*;

    fn split(threads: &[(Spent, usize)]) -> [u8; STATES] {
        let mut split = Split::default();
        threads.iter().flat_map(|&(spent, count)| std::iter::repeat_n(spent, count)).for_each(|spent| split.add(spent));
        percents(split.amounts())
    }

    #[test]
    fn idle_threads_do_not_bury_a_busy_one() {
        let (busy, idle) = ([250, 0, 0, 0, 0, 0, 0, 750], [5, 0, 0, 0, 0, 0, 0, 995]);
        assert_eq!(split(&[(busy, 1), (idle, 200)]), [25, 0, 0, 0, 0, 0, 0, 75]);
        assert_eq!(split(&[(idle, 2), ([0, 0, 0, 0, 0, 0, 0, 1000], 9)]), [0, 0, 0, 0, 0, 0, 0, 100]);
    }

    #[test]
    fn a_moments_work_does_not_speak_for_an_idle_container() {
        assert_eq!(
            split(&[([20, 0, 0, 0, 0, 0, 0, 0], 1), ([0, 0, 0, 0, 0, 0, 0, 1000], 1)]),
            [2, 0, 0, 0, 0, 0, 0, 98]
        );
        assert_eq!(split(&[([20, 0, 0, 0, 0, 0, 0, 0], 50), ([0, 0, 0, 0, 0, 0, 0, 1000], 1)])[0], 100);
    }

    #[test]
    fn a_wait_that_turns_out_otherwise_counts_once() {
        let [asleep, answered] = [[1, 0, 0, 0, 0, 0, 0, 1000], [101, 0, 0, 0, 1900, 0, 0, 0]];
        let [asleep, answered] = [asleep, answered].map(|spent| Reading { spent, is_unlisted: false });
        assert_eq!(answered.since(&asleep), [100, 0, 0, 0, 900, 0, 0, 0]);
    }
}
