//! Gadgets that follow sockets and packets.
//!
//! A call (connect, accept, bind) belongs to the container of the process that makes it. A packet belongs
//! to the container that created its socket, so a host-network pod never brings in the node's traffic.

mod bindsnoop;
mod connections;
pub(crate) mod dns;
pub mod endpoint;
pub(super) mod graph;
mod namespaces;
mod packets;
pub(super) mod peers;
pub(crate) mod requests;
pub(crate) mod snisnoop;
pub(super) mod socket_collector;
mod tcp;
pub(super) mod tcpdrop;
pub(super) mod tcpdump;
mod tcpretrans;
mod whole_pods;

use crate::tracer::Implementation;

pub const GADGETS: &[&Implementation] = &[
    &connections::TCPCONNECT,
    &connections::TCPTRACER,
    &bindsnoop::IMPLEMENTATION,
    &tcpretrans::IMPLEMENTATION,
    &tcpdrop::IMPLEMENTATION,
    &dns::IMPLEMENTATION,
    &snisnoop::IMPLEMENTATION,
    &graph::IMPLEMENTATION,
    &socket_collector::IMPLEMENTATION,
    &requests::IMPLEMENTATION,
    &tcpdump::IMPLEMENTATION,
];

/// In nanoseconds, like the times of records.
const SECOND: u64 = 1_000_000_000;
