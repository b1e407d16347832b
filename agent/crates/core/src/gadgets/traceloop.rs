//! The description of `traceloop`.

use syscalls::{aarch64, arm, x86, x86_64};

use super::{Gadget, Operation, OutputMode, Shape};
use crate::event::common::{COMM, MOUNT_NAMESPACE, PID, TID};
use crate::output::Merge;
use crate::parameters::{Kind, Parameter, split_list};
use crate::text::quoted;

/// The key of the parameter `syscall-filters`.
pub const FILTERS: &str = "syscall-filters";

/// The key of the parameter `name`.
pub const RECORDER_NAME: &str = "name";

/// The key of the parameter `containerID`.
pub const CONTAINER_ID: &str = "containerID";

/// The key of the parameter `podname`.
pub const POD_NAME: &str = "podname";

const START_FAILURE: &str = "Failed to start traceloop tracer";

crate::fields! {
    FIELDS:
    CPU: Integer = "cpu", "Where the call began", column(3);
    PID;
    COMM;
    SYSCALL: Text = "syscall", "Its name, or `syscall_<hex>`", column(16), keyword();
    RET: Text = "ret", "A number, `-1 (<error>)`, `X` for a call that never returns, or `unfinished`", column(12);
    ERR: Errno = "err", "The errno as a positive number, for a call that failed";
    PARAMETERS: Objects = "parameters",
        "Each has a `name` and a `value`, which is the whole register. `decoded` is what the kernel makes of it, where \
        that reads differently, such as `AT_FDCWD`, `O_RDONLY|O_CLOEXEC` or `-1`. A path or buffer also has its `content`, quoted, and \
        `truncated` beyond 128 bytes. Those of a rare call are named `arg0` to `arg5`", column(48);
    TID;
    MOUNT_NAMESPACE;
}

crate::fields! {
    pub PARAMETER_FIELDS:
    PARAMETER_NAME: Text = "parameters"."name", "The parameter's name";
    PARAMETER_VALUE: Text = "parameters"."value", "Its number, in hex for a pointer";
    PARAMETER_DECODED: Text = "parameters"."decoded", "Its name, its flags or its signed value";
    PARAMETER_CONTENT: Text = "parameters"."content", "What it points at, quoted";
    PARAMETER_TRUNCATED: Flag = "parameters"."truncated", "Set when the content was cut";
}

// The list of recorded containers, which the status has until `collect`.
crate::fields! {
    pub LIST_FIELDS:
    LISTED_NODE: Text = "node", "The container's node";
    LISTED_NAMESPACE: Text = "namespace", "Its pod's namespace";
    LISTED_POD: Text = "podname", "Its pod's name";
    LISTED_CONTAINER: Text = "containername", "Its name";
    LISTED_ID: Text = "containerID", "Its id";
    LISTED_ENDED: Flag = "ended", "Set once it has ended";
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "traceloop",
    summary: "A flight recorder: each container's latest syscalls, readable after it has crashed and gone.",
    notes: "`start` lists the recorded containers in `status.output`. `collect` replaces the list with their calls, as \
        one JSON array, oldest first; the annotations `gadget.kinvolk.io/operation-podname` and \
        `gadget.kinvolk.io/operation-containerID` narrow it down. `delete` drops the recordings so named, or else those \
        of all ended containers, and brings the list back. `stop` drops every recording.\n\n\
        A helper Trace, with the parameters `name` and `containerID`, does the same from outside and leaves the list in \
        place: `collect` in Stream mode, `delete` in Status mode.\n\n\
        It keeps the last 500 calls of each container, in 204 KiB, for up to 256 running cgroups and the 64 containers \
        that ended last. `status.events` is brought up to date by each operation and each container's end; calls that \
        were overwritten, or that `collect` left out, count as omitted.\n\n\
        `content` shows the first bytes that a pod reads and writes, secrets included, unless `redact` is on. While it runs, every syscall on \
        the node takes the kernel's slower, traced path.",
    operations: &[Operation::Start, Operation::Stop, Operation::Collect, Operation::Delete],
    output_modes: &[OutputMode::Status, OutputMode::Stream],
    shape: Shape::Recorder,
    parameters: &[
        Parameter::new(
            FILTERS,
            Kind::Custom { values: "syscall names, separated by commas", accept: accept_filters },
            "Record only these",
        ),
        Parameter::new(CONTAINER_ID, Kind::Text, "For `collect` and `delete`: only this container"),
        Parameter::new(POD_NAME, Kind::Text, "For `collect` and `delete`: only the containers of this pod"),
        Parameter::new(RECORDER_NAME, Kind::Text, "Makes this Trace a helper of the one called `<namespace>/<name>`"),
    ],
    helper_parameter: Some(RECORDER_NAME),
    fields: FIELDS,
    item_fields: PARAMETER_FIELDS,
    start_failure: START_FAILURE,
    merge: Merge::Calls,
    ..Gadget::EVENTS
};

/// The normal form of `syscall-filters`. A name of any architecture is taken, since the plugin and the leader may
/// run on another than the node.
fn accept_filters(value: &str) -> Result<String, String> {
    let known: Vec<&str> = syscall_names().collect();
    let mut accepted = std::collections::BTreeSet::new();
    for typed in split_list(value) {
        let name = known.iter().find(|name| name.eq_ignore_ascii_case(typed));
        let unknown = || format!("{}: syscall {} does not exist", START_FAILURE, quoted(typed));
        accepted.insert(*name.ok_or_else(unknown)?);
    }
    Ok(Vec::from_iter(accepted).join(","))
}

fn syscall_names() -> impl Iterator<Item = &'static str> {
    let x86 = x86_64::Sysno::iter().map(|call| call.name()).chain(x86::Sysno::iter().map(|call| call.name()));
    // The crate names arm64's `newfstatat` after its C function, which is no syscall.
    let arm64 = aarch64::Sysno::iter().map(|call| call.name()).filter(|name| *name != "fstatat");
    x86.chain(arm64).chain(arm::Sysno::iter().map(|call| call.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_syscall_is_refused_in_the_words_of_the_api() {
        assert_eq!(accept_filters("Write, openat,write").unwrap(), "openat,write");
        let error = accept_filters("read,reed").unwrap_err();
        assert_eq!(error, r#"Failed to start traceloop tracer: syscall "reed" does not exist"#);
    }
}
