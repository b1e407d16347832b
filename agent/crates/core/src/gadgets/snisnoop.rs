//! The description of `snisnoop`.

use super::{Gadget, Scope};
use crate::event::{Field, common, network};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "snisnoop",
    summary: "The server names in TLS handshakes, outgoing and incoming.",
    notes: "It reads ClientHellos over TCP on any port, so not QUIC. One that names no server has no `name`. One \
        that is malformed, or whose name lies beyond its first packet or its first 4 KiB, is counted as omitted. \
        The process is the one that connected or, for an incoming handshake, that listens.",
    scope: Scope::Pod,
    fields: &[
        common::PID,
        common::COMM,
        network::PACKET_TYPE,
        Field::new("name", "The server name, up to 255 bytes").column(40),
        network::DST_ADDR,
        network::DST_PORT,
        Field::new("src.addr", "Local address"),
        Field::new("src.port", "Local port"),
        Field::new("truncated", "Set when `name` was cut"),
        network::IP_VERSION,
        common::TID,
        common::UID,
        common::GID,
        common::MOUNT_NAMESPACE,
        network::NETWORK_NAMESPACE,
    ],
    start_failure: "Failed to start sni tracer",
    ..Gadget::EVENTS
};
