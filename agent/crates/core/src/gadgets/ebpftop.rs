//! The description of `ebpftop`.

use super::{Gadget, Scope, Shape};
use crate::event::Field;
use crate::output::top;
use crate::output::top::Columns;
use crate::parameters::Refusal;

pub const COLUMNS: Columns = Columns {
    fields: &[
        Field::new("progid", "The program's id, as bpftool shows it").column(6),
        Field::new("type", "Such as `Tracing`, `Kprobe` or `SchedCLS`").column(14),
        Field::new("name", "At most 15 bytes").column(15),
        Field::new("currentRuntime", "Nanoseconds that it ran in this interval").column(14),
        Field::new("currentRunCount", "How often it ran in this interval").column(15),
        Field::new("cumulRuntime", "Nanoseconds since the Trace started"),
        Field::new("cumulRunCount", "Runs since the Trace started"),
        Field::new("totalRuntime", "Nanoseconds in all the time that the kernel has been measuring"),
        Field::new("totalRunCount", "Runs in that time"),
        Field::new("mapMemory", "Bytes of its maps, as the kernel reports them").column(10),
        Field::new("mapCount", "How many maps it uses").column(8),
        Field::new("totalCpuUsage", "`currentRuntime` in percent of one CPU"),
        Field::new("perCpuUsage", "The same, divided by the online CPUs"),
        Field::new("processes", "`pid` and `comm` of up to 16 processes that hold it or a link to it"),
    ],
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
    fields: COLUMNS.fields,
    merge: |outputs, params, budget| top::merge(&COLUMNS, outputs, params, budget),
    shape: Shape::Top,
    ..Gadget::EVENTS
};
