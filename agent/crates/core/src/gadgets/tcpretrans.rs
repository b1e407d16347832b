//! The description of `tcpretrans`.

use super::{Gadget, Scope};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, SRC_ADDR, SRC_PORT, TCP_FLAGS};

crate::fields! {
    FIELDS:
    SRC_ADDR;
    SRC_PORT;
    DST_ADDR;
    DST_PORT;
    STATE: Text = "state", "The connection's state, such as `SYN_SENT` or `ESTABLISHED`", column(11), keyword();
    TCP_FLAGS;
    BYTES: Bytes = "bytes", "The size of the segment's payload", column(5);
    IP_VERSION;
    NETWORK_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "tcpretrans",
    summary: "TCP segments that are sent again, SYNs and SYN-ACKs included.",
    notes: "The kernel does this with no process involved, so events name the container that created the socket. \
        `tcpflags` are those that the segment was queued with.",
    scope: Scope::Pod,
    fields: FIELDS,
    ..Gadget::EVENTS
};
