//! The description of `ebpftop`.

use super::{Gadget, Scope, Shape};
use crate::output::top::Columns;
use crate::output::{Merge, top};
use crate::parameters::Refusal;

crate::fields! {
    FIELDS:
    PROGID: Integer = "progid", "The program's id, as bpftool shows it", column(6);
    TYPE: Text = "type", "Such as `Tracing`, `Kprobe` or `SchedCLS`", column(14), keyword();
    NAME: Text = "name", "At most 15 bytes", column(15);
    CURRENT_RUNTIME: Nanoseconds = "currentRuntime", "Nanoseconds that it ran in this interval", column(14);
    CURRENT_RUN_COUNT: Integer = "currentRunCount", "How often it ran in this interval", column(15);
    CUMUL_RUNTIME: Nanoseconds = "cumulRuntime", "Nanoseconds since the Trace started";
    CUMUL_RUN_COUNT: Integer = "cumulRunCount", "Runs since the Trace started";
    TOTAL_RUNTIME: Nanoseconds = "totalRuntime", "Nanoseconds in all the time that the kernel has been measuring";
    TOTAL_RUN_COUNT: Integer = "totalRunCount", "Runs in that time";
    MAP_MEMORY: Bytes = "mapMemory", "Bytes of its maps, as the kernel reports them", column(10);
    MAP_COUNT: Integer = "mapCount", "How many maps it uses", column(8);
    TOTAL_CPU_USAGE: Decimal = "totalCpuUsage", "`currentRuntime` in percent of one CPU";
    PER_CPU_USAGE: Decimal = "perCpuUsage", "The same, divided by the online CPUs";
    PROCESSES: Objects = "processes", "`pid` and `comm` of up to 16 processes that hold it or a link to it";
}

crate::fields! {
    pub PROCESS_FIELDS:
    HOLDER_PID: Integer = "processes"."pid", "A process that holds the program";
    HOLDER_COMM: Text = "processes"."comm", "Its name";
}

/// What its rows can be sorted by.
pub const COLUMNS: Columns = Columns {
    fields: FIELDS,
    aliases: &[
        ("runtime", "currentRuntime"),
        ("runcount", "currentRunCount"),
        ("totalcpu", "totalCpuUsage"),
        ("percpu", "perCpuUsage"),
    ],
    default_order: "-currentRuntime,-currentRunCount",
    sample_fields: &[],
};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "ebpftop",
    summary: "The node's BPF programs, by the CPU time that they take.",
    notes: top::notes!(
        "While it runs, the kernel times every BPF program on the node, which adds two clock reads to each run. \
        `processes` and the map figures may be ten seconds old. Each row counts as one sample."
    ),
    scope: Scope::Node,
    parameters: &[
        top::interval(Refusal::WithCause),
        top::max_rows(Refusal::WithCause),
        top::sort_by(&COLUMNS, |value| COLUMNS.accept(value)),
    ],
    fields: FIELDS,
    item_fields: PROCESS_FIELDS,
    merge: Merge::Top(&COLUMNS),
    shape: Shape::Top,
    ..Gadget::EVENTS
};
