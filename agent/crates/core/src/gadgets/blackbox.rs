//! The description of `blackbox`.

use std::time::Duration;

use super::Gadget;
use crate::event::common::COMM;
use crate::parameters::{Kind, Parameter, accept_duration};

/// The key of the parameter `keep`.
pub const KEEP: &str = "keep";
/// The name of the Trace that the agents keep when they are asked to.
pub const STANDING_TRACE: &str = "blackbox";

crate::fields! {
    FIELDS:
    CAUSE: Text = "cause", "What ended the container: one of [these words](incidents.md#causes)", column(10),
        one_of(&[
            "oom", "crash", "seccomp", "probe", "killed", "start", "file", "program", "capability", "connection", "dns", "exit",
        ]);
    GUESS: Flag = "guess", "Set if the cause is only the likeliest of what happened before the end", column(5);
    EXIT_CODE: Integer = "exitCode", "As Kubernetes shows it, so 128 and the number of a signal", column(4);
    COUNT: Integer = "count", "How often this container of this pod has ended so", column(5);
    SUMMARY: Text = "summary", "The cause in a sentence", column(60);
    SIGNAL: Text = "signal", "The signal that killed the main process", keyword();
    COMM, help("The main process's name"), wide_only();
    LIFETIME: Nanoseconds = "lifetime", "For how many nanoseconds it had run";
    INCIDENT: Text = "incident", "An id that its repeats share", keyword();
    FIRST_TIMESTAMP: Time = "firstTimestamp", "When the first of them happened. All other fields are of the latest";
    INCOMPLETE: Flag = "incomplete", "Set if the container is older than the recording, or that has a gap";
    STACK: Stack = "stack", "The functions of the thread that crashed, innermost first";
    MEMORY_LIMIT: Bytes = "memoryLimit", "The size of the memory that ran out";
    PROCESSES: Objects = "processes", "`pid`, `comm` and `rss` of the 16 largest processes as it ran out";
    TIMELINE: Objects = "timeline",
        "Oldest first: `time`, `kind`, `subject`, `result`, `pid` and `comm`. A repeat also has `count` and `firstTime`";
    USAGE: Objects = "usage", "Oldest first: `time`, the working set in `memory`, and in `throttled` the percent of CPU periods";
}

crate::fields! {
    pub ITEM_FIELDS:
    PROCESS_PID: Integer = "processes"."pid", "A process's id, as the host sees it";
    PROCESS_COMM: Text = "processes"."comm", "Its name";
    PROCESS_RSS: Bytes = "processes"."rss", "Its resident memory";
    ENTRY_TIME: Time = "timeline"."time", "When it last happened";
    ENTRY_FIRST_TIME: Time = "timeline"."firstTime", "When it first happened";
    ENTRY_COUNT: Integer = "timeline"."count", "How often it happened";
    ENTRY_KIND: Text = "timeline"."kind", "What happened",
        one_of(&["exec", "exit", "signal", "open", "capability", "syscall", "connect", "dns", "oom"]);
    ENTRY_SUBJECT: Text = "timeline"."subject", "The command, path, sender, capability, syscall, address or name";
    ENTRY_RESULT: Text = "timeline"."result", "The error, signal or exit code", keyword();
    ENTRY_PID: Integer = "timeline"."pid", "The process that it last happened to";
    ENTRY_COMM: Text = "timeline"."comm", "Its name";
    USAGE_TIME: Time = "usage"."time", "When it was measured";
    USAGE_MEMORY: Bytes = "usage"."memory", "The container's memory, without the files that it has not used lately";
    USAGE_THROTTLED: Integer = "usage"."throttled", "Percent of the periods since the last sample in which its CPU limit stopped it";
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "blackbox",
    summary: "Why a container died: its last failures, signals and memory, and the stack of a crash.",
    notes: "Each event is an [incident](incidents.md), and `kubectl tracelet why POD` prints the newest. In a status, a repeat \
        takes the place of the incident before it. `redact` is on unless it is turned off.",
    parameters: &[Parameter::new(
        KEEP,
        Kind::Custom {
            values: "a duration from 10s to 30 days, such as 12h",
            accept: |value| accept_duration(value, Duration::from_secs(1), 10..=30 * 86_400),
        },
        "For how many seconds an incident stays in the status",
    )
    .default("86400")],
    fields: FIELDS,
    item_fields: ITEM_FIELDS,
    has_stacks: false,
    redacts_by_default: true,
    ..Gadget::EVENTS
};
