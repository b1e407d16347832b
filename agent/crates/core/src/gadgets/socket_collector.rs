//! The description of `socket-collector`.

use super::{Gadget, Scope};
use crate::event::{Field, network};
use crate::parameters::{Kind, Parameter, Refusal};

/// The key of the parameter `protocol`.
pub const ONLY_PROTOCOL: &str = "protocol";

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "socket-collector",
    summary: "The TCP and UDP sockets that pods have now.",
    notes: "A pod with a network of its own shows every socket in it. A host-network pod shows only the sockets \
        that its containers created, and so none in `TIME_WAIT`.",
    scope: Scope::Pod,
    parameters: &[Parameter::new(ONLY_PROTOCOL, Kind::Choice(&["all", "tcp", "udp"]), "Which sockets to list")
        .default("all")
        .refusal(Refusal::Custom(|value| format!("{value} is not a valid protocol value")))],
    fields: &[
        Field::new("protocol", "`TCP` or `UDP`").column(8),
        network::SRC_ADDR,
        network::SRC_PORT,
        network::DST_ADDR,
        network::DST_PORT,
        Field::new("status", "A TCP state such as `LISTEN`; for UDP, `ACTIVE` (connected) or `INACTIVE`").column(12),
        Field::new("inodeNumber", "As in `/proc/<pid>/fd`; 0 when no process holds the socket"),
        network::IP_VERSION,
        network::NETWORK_NAMESPACE,
    ],
    ..Gadget::SNAPSHOT
};
