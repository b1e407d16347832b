//! The description of `snisnoop`.

use super::{Gadget, Scope};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, PACKET_TYPE, SRC_ADDR, SRC_PORT};

crate::fields! {
    FIELDS:
    PID;
    COMM;
    PACKET_TYPE;
    NAME: Text = "name", "The server name, up to 255 bytes", column(40), domain();
    DST_ADDR;
    DST_PORT;
    SRC_ADDR, help("Local address"), wide_only();
    SRC_PORT, help("Local port"), wide_only();
    TRUNCATED: Flag = "truncated", "Set when `name` was cut";
    IP_VERSION;
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
    NETWORK_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "snisnoop",
    summary: "The server names in TLS handshakes, outgoing and incoming.",
    notes: "It reads ClientHellos over TCP on any port, so not QUIC. One that names no server has no `name`. One \
        may span several packets and TLS records. One that is malformed, or whose name lies beyond its first 16 KiB or a packet's first 4, or \
        has not come after 10 seconds, is counted as omitted. \
        The process is the one that connected or, for an incoming handshake, that listens.",
    scope: Scope::Pod,
    fields: FIELDS,
    start_failure: "Failed to start sni tracer",
    ..Gadget::EVENTS
};
