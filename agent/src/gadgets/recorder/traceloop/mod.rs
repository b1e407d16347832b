//! A flight recorder. The probe keeps a loop of calls for each cgroup; [`recorder`] knows whose each is, and
//! saves a container's calls when it ends.

pub(crate) mod events;
mod loops;
mod recorder;
mod signatures;

use recorder::FlightRecorder;

use crate::gadgets::parameters::Kind;
use crate::gadgets::{Field, Gadget, Operation, OutputMode, Parameter, Shape, decode};
use crate::kernel::Hook;
use crate::probe_object;

const FILTERS: &str = "syscall-filters";
const RECORDER_NAME: &str = "name";
const CONTAINER_ID: &str = "containerID";
const POD_NAME: &str = "podname";
const START_FAILURE: &str = "Failed to start traceloop tracer";

pub static GADGET: Gadget = Gadget {
    name: "traceloop",
    summary: "A flight recorder: each container's latest syscalls, readable after it has crashed and gone.",
    notes: "`start` lists the recorded containers in `status.output`. `collect` replaces the list with their calls, as \
        one JSON array, oldest first; the annotations `gadget.kinvolk.io/operation-podname` and \
        `gadget.kinvolk.io/operation-containerID` narrow it down. `delete` drops the recordings so named, or else those \
        of all ended containers, and brings the list back. `stop` drops every recording.\n\n\
        A helper Trace, with the parameters `name` and `containerID`, does the same from outside and leaves the list in \
        place: `collect` in Stream mode, `delete` in Status mode.\n\n\
        It keeps the last 500 calls of each container, in 200 KiB, for up to 256 running cgroups and the 64 containers \
        that ended last. `status.events` is brought up to date by each operation and each container's end; calls that \
        were overwritten count as omitted. Recordings do not outlast an agent restart.\n\n\
        `content` shows the first bytes that a pod reads and writes, secrets included. While it runs, every syscall on \
        the node takes the kernel's slower, traced path.",
    operations: &[Operation::Start, Operation::Stop, Operation::Collect, Operation::Delete],
    output_modes: &[OutputMode::Status, OutputMode::Stream],
    shape: Shape::Recorder,
    parameters: &[
        Parameter::new(
            FILTERS,
            Kind::Custom { values: "syscall names, separated by commas", accept: signatures::accept_filters },
            "Record only these",
        ),
        Parameter::new(CONTAINER_ID, Kind::Text, "For `collect` and `delete`: only this container"),
        Parameter::new(POD_NAME, Kind::Text, "For `collect` and `delete`: only the containers of this pod"),
        Parameter::new(RECORDER_NAME, Kind::Text, "Makes this Trace a helper of the one called `<namespace>/<name>`"),
    ],
    helper_parameter: Some(RECORDER_NAME),
    fields: &[
        Field::new("cpu", "Where the call began").column(3),
        decode::PID,
        decode::COMM,
        Field::new("syscall", "Its name, or `syscall_<hex>`").column(16),
        Field::new("ret", "A number, `-1 (<error>)`, `X` for a call that never returns, or `unfinished`").column(12),
        Field::new(
            "parameters",
            "Each has a `name` and a `value`. A path or buffer also has its `content`, quoted, and `truncated` beyond \
            128 bytes. Those of a rare call are named `arg0` to `arg5`",
        )
        .column(48),
        decode::TID,
        decode::MOUNT_NAMESPACE,
    ],
    object: probe_object!("traceloop"),
    hooks: &[
        Hook::new("call_returned", &["sys_exit"]).or(&Hook::new("returned_in_turn", &["sys_exit"])),
        Hook::new("call_entered", &["sys_enter"]).or(&Hook::new("entered_in_turn", &["sys_enter"])),
    ],
    uses_ring: false,
    recorder: |setup| Ok(Box::new(FlightRecorder::new(setup)?)),
    // The calls of ended containers, and an answer.
    recorder_bytes: 16 << 20,
    start_failure: START_FAILURE,
    merge: events::merged,
    ..Gadget::EVENTS
};
