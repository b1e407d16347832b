//! The description of `network-graph`.

use super::{Gadget, Operation, Scope};
use crate::event::{Field, common, network};
use crate::output::network_policy;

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
    fields: &[
        network::PACKET_TYPE,
        Field::new("proto", "`TCP` or `UDP`").column(5),
        Field::new("port", "The server's port").column(5),
        Field::new("dst.addr", "The peer, in either direction").column(15),
        Field::new("dst.kind", "`pod`, `svc`, or `raw` for any other address and for host-network pods").column(4),
        Field::new("dst.namespace", "The namespace of that pod or Service").column(16),
        Field::new("dst.podname", "Its name").column(24),
        Field::new("dst.podlabels", "Its labels"),
        Field::new("podIP", "The traced pod's address"),
        Field::new("podHostIP", "Its node's address"),
        Field::new("podLabels", "Its labels"),
        Field::new("podOwner", "The name of its top owner"),
        common::PID,
        common::COMM,
        common::TID,
        common::UID,
        common::GID,
        common::MOUNT_NAMESPACE,
        network::NETWORK_NAMESPACE,
    ],
    start_failure: "Failed to start network-graph tracer",
    merge: network_policy::merge,
    ..Gadget::EVENTS
};
