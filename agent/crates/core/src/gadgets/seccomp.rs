//! The description of `seccomp`.

use super::{Gadget, Operation, OutputMode, Shape};
use crate::output::Merge;
use crate::parameters::Parameter;

/// The key of the parameter `log-denials`.
pub const LOG_DENIALS: &str = "log-denials";

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "seccomp",
    summary: "Records a container's syscalls, and makes the seccomp profile that allows just those.",
    notes: "Start the Trace, then the pod, exercise it, and `generate`. The filter must name a `namespace`, a \
        `podname` or a `workload`, no labels, and a `containerName` if there are several. A workload's \
        replicas give one united profile.\n\n\
        | Mode | `generate` | When a container ends |\n|---|---|---|\n\
        | Status | Writes the profile, as OCI JSON | Its record stays for `generate`; so do those of the last 256 |\n\
        | ExternalResource | Creates a SeccompProfile | Creates a SeccompProfile |\n\
        | Stream | Is refused | Writes a SeccompProfile as YAML |\n\n\
        A profile includes the calls that the runtime makes after it has installed a filter, and a few that it \
        makes only now and then or that any process needs to exit. Use it with the runtime that it was recorded \
        under. `operationWarning` says when a profile is partial: recording began after the container, had a gap or \
        lost events, or the kernel skipped the probe. Calls that an existing filter denied are not recorded. `status.events` counts each container's \
        distinct syscalls.\n\n\
        While it runs, every syscall on the node takes the kernel's slower, traced path.",
    operations: &[Operation::Start, Operation::Generate, Operation::Stop],
    output_modes: &[OutputMode::Status, OutputMode::Stream, OutputMode::ExternalResource],
    shape: Shape::Policy,
    parameters: &[Parameter::flag(
        LOG_DENIALS,
        "Have the profile log what it denies, for `audit-seccomp`. It needs crun, or runc 1.2",
    )],
    start_failure: "Failed to start seccomp tracer",
    merge: Merge::SeccompProfile,
    ..Gadget::EVENTS
};
