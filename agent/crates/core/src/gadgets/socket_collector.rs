//! The description of `socket-collector`.

use super::{Gadget, Scope};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, SRC_ADDR, SRC_PORT};
use crate::parameters::{Kind, Parameter, Refusal};

/// The key of the parameter `protocol`.
pub const ONLY_PROTOCOL: &str = "protocol";

crate::fields! {
    FIELDS:
    PROTOCOL: Text = "protocol", "`TCP` or `UDP`", column(8), keyword();
    SRC_ADDR;
    SRC_PORT;
    DST_ADDR;
    DST_PORT;
    STATUS: Text = "status", "A TCP state such as `LISTEN`; for UDP, `ACTIVE` (connected) or `INACTIVE`", column(12),
        keyword();
    INODE_NUMBER: Integer = "inodeNumber", "As in `/proc/<pid>/fd`; 0 when no process holds the socket";
    IP_VERSION;
    NETWORK_NAMESPACE;
}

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
    fields: FIELDS,
    ..Gadget::SNAPSHOT
};
