//! The description of `tcpdrop`.

use super::{Gadget, Scope};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, SRC_ADDR, SRC_PORT, TCP_FLAGS};

crate::fields! {
    FIELDS:
    SRC_ADDR, help("The packet's source"), column(15);
    SRC_PORT, help("Its source port"), column(5);
    DST_ADDR, help("The packet's destination"), column(15);
    DST_PORT, help("Its destination port"), column(5);
    STATE: Text = "state", "The socket's state, such as `ESTABLISHED`", column(11), keyword();
    TCP_FLAGS;
    REASON: Text = "reason", "Such as `NO_SOCKET` or `NETFILTER_DROP`; a number if it has no name", column(20), keyword();
    IP_VERSION;
    NETWORK_NAMESPACE, help("Inode number of the network namespace that dropped it");
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "tcpdrop",
    summary: "TCP packets that the kernel drops, with its reason.",
    notes: "A drop belongs to the container whose socket sent or received the packet. With no socket, as for a closed \
        port or a firewall rule, it belongs to the pod whose network namespace it is in; or, in the node's own \
        namespace, to the pod whose address it carries. Such events name no container and have no `state`, begin \
        within about a second of the pod's start, and never belong to a host-network pod.\n\n\
        The reasons are the running kernel's own, and newer kernels have more; `QUEUE_PURGE`, which an ordinary \
        close causes, is left out. Before Linux 5.17 events have no `reason`, and before 5.18 the segments that a \
        connected socket discards are not reported; the Trace warns of both. Before Linux 6.11 the gadget notes \
        the socket of every segment that the node receives, and one that is dropped before TCP takes it, as by a \
        socket's filter, counts as having no socket.",
    scope: Scope::Pod,
    fields: FIELDS,
    ..Gadget::EVENTS
};
