//! The description of `walltime`.

use super::processtop::CPU_LIMIT;
use super::{Gadget, Shape};
use crate::event::common::{COMM, PID};
use crate::event::{Key, class};
use crate::output::top::Columns;
use crate::output::{Merge, top};
use crate::parameters::Refusal;

/// The value of `level` in a container's row.
pub const CONTAINER: &str = "container";

/// The value of `level` in a thread's row.
pub const THREAD: &str = "thread";

crate::fields! {
    FIELDS:
    LEVEL: Text = "level", "`container` or `thread`", one_of(&[CONTAINER, THREAD]);
    TID: Integer = "tid", "Thread id, as the host sees it", column(7);
    COMM;
    RUNNING: Integer = "running", "Percent of the time on a CPU", column(7);
    WAITING: Integer = "waiting", "Percent ready to run, and waiting for a CPU", column(7);
    THROTTLED: Integer = "throttled", "Percent ready to run, and stopped by a CPU limit", column(9);
    DISK: Integer = "disk", "Percent waiting for a disk or a file system", column(4);
    NETWORK: Integer = "network", "Percent waiting for a peer", column(7);
    LOCK: Integer = "lock", "Percent waiting for a lock", column(4);
    MEMORY: Integer = "memory", "Percent waiting for a page, or reclaiming memory", column(6);
    SLEEP: Integer = "sleep", "Percent asleep: waiting for a timer, a client or work", column(5);
    BUSY: Nanoseconds = "busy", "Nanoseconds in any state but sleep; for a container, of all its threads";
    TIME: Nanoseconds = "time", "Nanoseconds in all, likewise";
    THREADS: Integer = "threads", "How many threads the container had";
    IDLE_THREADS: Integer = "idleThreads", "Those that slept for more than 99% of their time";
    CPU_LIMIT;
    PID;
}

/// The fields that sum to 100.
pub const STATES: [Key<class::Integer>; 8] = [RUNNING, WAITING, THROTTLED, DISK, NETWORK, LOCK, MEMORY, SLEEP];

/// What its rows can be sorted by.
pub const COLUMNS: Columns = Columns { fields: FIELDS, aliases: &[], default_order: "level,-busy", sample_fields: &[] };

/// Whole percents in proportion to `amounts`, which sum to 100 unless there is nothing to share.
pub fn percents<const N: usize>(amounts: [f64; N]) -> [u8; N] {
    let whole: f64 = amounts.iter().sum();
    if whole <= 0.0 {
        return [0; N];
    }
    let exact: [f64; N] = amounts.map(|amount| 100.0 * amount / whole);
    let (mut rounded, mut order): ([u8; N], [usize; N]) =
        (exact.map(|share| share as u8), std::array::from_fn(|at| at));
    order.sort_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
    let missing: usize = 100_usize.saturating_sub(rounded.iter().map(|&share| usize::from(share)).sum());
    order.into_iter().take(missing).for_each(|at| rounded[at] += 1);
    rounded
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "walltime",
    summary: "How each container and thread spends its time: running, or waiting and for what.",
    notes: top::notes!(
        "A row's eight percentages sum to 100; [slowness](slowness.md#what-each-state-means) says how they are told apart. \
        In a container's row each thread weighs as much as it was busy, and idle threads are left out unless there are \
        no others. Each row counts as one sample."
    ),
    parameters: &[
        top::interval(Refusal::WithCause),
        top::max_rows(Refusal::WithCause),
        top::sort_by(&COLUMNS, |value| COLUMNS.accept(value)),
    ],
    fields: FIELDS,
    merge: Merge::Top(&COLUMNS),
    shape: Shape::Top,
    ..Gadget::EVENTS
};

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn percents_sum_to_a_hundred_and_each_is_within_one(amounts: [u32; 8], more in 1_u32..9) {
            let mut amounts = amounts.map(f64::from);
            amounts[3] += f64::from(more);
            let (shares, whole) = (percents(amounts), amounts.iter().sum::<f64>());
            prop_assert_eq!(shares.iter().sum::<u8>(), 100);
            prop_assert!(shares.iter().zip(amounts).all(|(&share, amount)| (f64::from(share) - 100.0 * amount / whole).abs() <= 1.0));
        }
    }
}
