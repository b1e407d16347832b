//! The description of `tcpretrans`.

use super::{Gadget, Scope};
use crate::event::{Field, network};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "tcpretrans",
    summary: "TCP segments that are sent again, SYNs and SYN-ACKs included.",
    notes: "The kernel does this with no process involved, so events name the container that created the socket. \
        `tcpflags` are those that the segment was queued with.",
    scope: Scope::Pod,
    fields: &[
        network::SRC_ADDR,
        network::SRC_PORT,
        network::DST_ADDR,
        network::DST_PORT,
        Field::new("state", "The connection's state, such as `SYN_SENT` or `ESTABLISHED`").column(11),
        network::TCP_FLAGS,
        Field::new("bytes", "The size of the segment's payload").column(5),
        network::IP_VERSION,
        network::NETWORK_NAMESPACE,
    ],
    ..Gadget::EVENTS
};
