//! The description of `processtop`.

use super::{Gadget, Shape};
use crate::event::common::{COMM, PID};
use crate::output::top::Columns;
use crate::output::{Merge, top};
use crate::parameters::Refusal;

crate::fields! {
    FIELDS:
    PID;
    COMM;
    CPU: Integer = "cpu", "Thousandths of a CPU that it used in this interval", column(5);
    MEMORY: Bytes = "memory", "Its resident memory, with what it shares", column(9);
    THREADS: Integer = "threads", "How many threads it has", column(7);
    CPU_LIMIT: Integer = "cpuLimit", "Its container's limit, or else its pod's, in thousandths of a CPU", column(8);
    THROTTLED: Integer = "throttled", "Percent of this interval's periods in which that limit stopped the container", column(9);
    PERIODS: Integer = "periods", "The limit's periods in which the container ran";
    THROTTLED_PERIODS: Integer = "throttledPeriods", "Those in which it was stopped";
    THROTTLED_TIME: Microseconds = "throttledTime", "For how many microseconds, summed over the CPUs";
}

/// What its rows can be sorted by.
pub const COLUMNS: Columns =
    Columns { fields: FIELDS, aliases: &[], default_order: "-cpu,-memory", sample_fields: &[] };

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "processtop",
    summary: "Each process's CPU, memory and threads, and its container's throttling.",
    notes: top::notes!(
        "A row is a process that lives as the interval ends, and counts as one sample. Without a CPU limit it has none \
        of the fields about one. If its pod's limit is no higher than its container's, they count the one that stopped it longer."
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
