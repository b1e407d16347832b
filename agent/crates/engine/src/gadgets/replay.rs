//! Runs any gadget's decoder on given records, without a kernel. Tests and fuzz targets use it.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;

use tracelet_core::gadgets::Gadget;
use tracelet_core::parameters::Params;
use tracelet_records::Header;
use tracelet_records::summary::{DiskUse, FileTraffic, Traffic};
use zerocopy::FromBytes;

use super::summary::{biolatency, ebpftop, processtop, profile, top, walltime};
use super::{blackbox, network, objectsnoop, process, syscall};
use crate::output::{Output, Source};
use crate::tracer::{Handler, Peer, PeerKind, PeerLookup};

/// Writes what `gadget` makes of `records`, which all come from `source`.
pub fn replay(gadget: &Gadget, params: &Params, records: &[&[u8]], source: &Source, output: &mut Output) {
    output.ask(gadget.query(params).unwrap_or_default());
    match (super::implementation(gadget).ok().and_then(|found| found.decode), gadget.name) {
        (Some(decode), _) => records.iter().for_each(|record| output.record(source, 0, record, decode)),
        (_, "biolatency") => biolatency::replay(records, output),
        (_, "biotop") => top::replay::<DiskUse>(records, params, source, output),
        (_, "blackbox") => blackbox::replay(records, source, output),
        (_, "dns") => network::dns::replay(records, source, output),
        (_, "ebpftop") => ebpftop::replay(records, params, output),
        (_, "file-collector") => process::file_collector::replay(records, source, output),
        (_, "filetop") => top::replay::<FileTraffic>(records, params, source, output),
        (_, "network-graph") => network::graph::replay(records, source, output),
        (_, "objectsnoop") => objectsnoop::replay(records, source, output),
        (_, "process-collector") => process::process_collector::replay(records, source, output),
        (_, "processtop") => processtop::replay(records, params, source, output),
        (_, "walltime") => walltime::replay(records, params, source, output),
        // Their probes' records differ, but they write their results alike.
        (_, "profile" | "offcpu" | "memleak") => profile::replay(records, params, source, output),
        (_, "requests") => network::requests::replay(records, source, output),
        (_, "seccomp") => syscall::seccomp::replay(records, source, output),
        (_, "snisnoop") => network::snisnoop::replay(records, source, output),
        (_, "socket-collector") => network::socket_collector::replay(records, source, output),
        (_, "tcpdrop") => network::tcpdrop::replay(records, source, output),
        (_, "tcpdump") => network::tcpdump::replay(records, source, output),
        (_, "tcptop") => top::replay::<Traffic>(records, params, source, output),
        (_, "traceloop") => syscall::traceloop::events::replay(records, source, output),
        (_, other) => unreachable!("{other} has no decoder, and no way to replay its records"),
    }
    output.finish();
}

/// The records that are long enough to be a `T`.
pub(super) fn each<T: FromBytes>(records: &[&[u8]]) -> impl Iterator<Item = T> {
    records.iter().filter_map(|record| Some(T::read_from_prefix(record).ok()?.0))
}

pub(super) fn feed(handler: &mut dyn Handler, records: &[&[u8]], source: &Source, output: &mut Output) {
    for record in records {
        if let Ok((header, _)) = Header::read_from_prefix(record) {
            handler.record(source, &header, record, output);
        }
    }
}

/// An IPv4 address that ends in 1 is a pod's, and one that ends in 2 a Service's.
pub(super) fn peers() -> network::peers::Peers {
    network::peers::Peers { lookup: Some(Arc::new(ByLastByte)), tenant: None }
}

struct ByLastByte;

impl PeerLookup for ByLastByte {
    fn peer(&self, address: IpAddr) -> Poll<Option<Arc<Peer>>> {
        let kind: PeerKind = match address {
            IpAddr::V4(address) if address.octets()[3] == 1 => PeerKind::Pod,
            IpAddr::V4(address) if address.octets()[3] == 2 => PeerKind::Service,
            _ => return Poll::Ready(None),
        };
        let labels = || [("app".into(), "db".into())].into();
        let (namespace, name, target_ports) = ("data".into(), "db".into(), Default::default());
        Poll::Ready(Some(Arc::new(Peer { kind, namespace, name, labels: labels(), selector: labels(), target_ports })))
    }
}
