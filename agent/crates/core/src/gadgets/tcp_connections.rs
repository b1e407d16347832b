//! The description of `tcpconnect` and `tcptracer`.

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, SRC_ADDR, SRC_PORT};

crate::fields! {
    FIELDS:
    OPERATION: Text = "operation", "`connect` (once established), `connect-failed`, `accept` or `close`", column(14),
        one_of(&["connect", "connect-failed", "accept", "close"]);
    PID;
    COMM;
    SRC_ADDR;
    SRC_PORT;
    DST_ADDR;
    DST_PORT;
    RESULT: Text = "result",
        "How the attempt ended: `connected`, `refused`, `timeout`, `unreachable`, `aborted` (by the \
        process) or `failed`", column(11),
        one_of(&["connected", "refused", "timeout", "unreachable", "aborted", "failed", "pending"]);
    LATENCY: Nanoseconds = "latency", "Nanoseconds from the first SYN to the end of the attempt", column(10);
    ERR: Errno = "err", "0, or the attempt's errno as a positive number";
    IP_VERSION;
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
    NETWORK_NAMESPACE;
}

/// The description of `tcpconnect`.
pub static TCPCONNECT: Gadget = Gadget {
    name: "tcpconnect",
    summary: "Outgoing TCP connections: how each attempt ended, and how long it took.",
    notes: "An attempt is reported when it ends, with the time when it began. One that has had no answer after \
        5 seconds, or when the Trace stops, is reported with the result `pending`, and again if it ends later. \
        One that fails before anything is sent, as when there is no route, has a `latency` of 0.",
    fields: FIELDS.split_at(1).1,
    ..Gadget::EVENTS
};

/// The description of `tcptracer`.
pub static TCPTRACER: Gadget = Gadget {
    name: "tcptracer",
    summary: "TCP connections as they are made, accepted and closed.",
    notes: "`src` is always the local end. An attempt is reported when it ends, with the time when it began; only \
        attempts have `result`, `latency` and `err`. Closing a listener or a socket that never connected is not \
        reported.",
    fields: FIELDS,
    ..Gadget::EVENTS
};
