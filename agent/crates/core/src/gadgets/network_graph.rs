//! The description of `network-graph`.

use super::{Gadget, Operation, Scope};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::event::network::{DST_ADDR, NETWORK_NAMESPACE, PACKET_TYPE};
use crate::output::Merge;

crate::fields! {
    FIELDS:
    PACKET_TYPE;
    PROTO: Text = "proto", "`TCP` or `UDP`", column(5), keyword();
    PORT: Integer = "port", "The server's port", column(5);
    DST_ADDR, help("The peer, in either direction"), column(15);
    DST_KIND: Text = "dst"."kind", "`pod`, `svc`, or `raw` for any other address and for host-network pods", column(4),
        one_of(&["pod", "svc|service", "raw"]);
    DST_NAMESPACE: Text = "dst"."namespace", "The namespace of that pod or Service", column(16);
    DST_PODNAME: Text = "dst"."podname", "Its name", column(24);
    DST_PODLABELS: Labels = "dst"."podlabels", "Its labels";
    POD_IP: Address = "podIP", "The traced pod's address";
    POD_HOST_IP: Address = "podHostIP", "Its node's address";
    POD_LABELS: Labels = "podLabels", "Its labels";
    POD_OWNER: Text = "podOwner", "The name of its top owner";
    PID;
    COMM;
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
    NETWORK_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "network-graph",
    summary: "Whom pods talk to, once for each peer, port and direction; `generate` makes a NetworkPolicy of it.",
    notes: "An edge is TCP or UDP traffic that reaches or leaves a socket, named after the side that began it: replies \
        are not edges. Connections that are older than the Trace count once they carry a packet. A run holds up to \
        16,384 edges. A Trace outside the admin namespaces sees peers in other namespaces as `raw`.\n\n\
        `generate`, while the Trace runs, puts a NetworkPolicy for each workload in `status.output`, in place of \
        the events. It allows what was seen and denies the rest, so read it before you apply it. Its warnings are \
        also in its annotation `gadget.kinvolk.io/warning`.",
    operations: &[Operation::Start, Operation::Stop, Operation::Generate],
    scope: Scope::Pod,
    fields: FIELDS,
    start_failure: "Failed to start network-graph tracer",
    merge: Merge::NetworkPolicy,
    ..Gadget::EVENTS
};
