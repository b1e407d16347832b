//! The description of `tcpconnect` and `tcptracer`.

use super::Gadget;
use crate::event::{Field, common, network};

const FIELDS: &[Field] = &[
    Field::new("operation", "`connect` (once established), `connect-failed`, `accept` or `close`").column(14),
    common::PID,
    common::COMM,
    network::SRC_ADDR,
    network::SRC_PORT,
    network::DST_ADDR,
    network::DST_PORT,
    Field::new(
        "result",
        "How the attempt ended: `connected`, `refused`, `timeout`, `unreachable`, `aborted` (by the process) or `failed`",
    )
    .column(11),
    Field::new("latency", "Nanoseconds from the first SYN to the end of the attempt").column(10),
    Field::new("err", "0, or the attempt's errno as a positive number"),
    network::IP_VERSION,
    common::TID,
    common::UID,
    common::GID,
    common::MOUNT_NAMESPACE,
    network::NETWORK_NAMESPACE,
];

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
