//! Whole packets. A pod with a network of its own is tapped by a packet socket, which also sees what reaches no socket. Until
//! then, and on the node's network, the packets of selected sockets are taken.
#![no_std]
#![no_main]

use aya_ebpf::helpers::generated::bpf_skb_cgroup_id;
use aya_ebpf::macros::{cgroup_skb, map, socket_filter};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::SkBuffContext;
use tracelet_probes::memory::{as_number, has_bit, now, unbounded};
use tracelet_probes::network::buffer::Buffer;
use tracelet_probes::records::Header;
use tracelet_probes::records::capture::{CaptureSettings, Network, PIECE_BYTES, PIECES, Piece, TAPS};
use tracelet_probes::records::headers::{self, Bytes as _, Datagram};
use tracelet_probes::records::network::{Address, PACKET_OUTGOING, TCP, UDP};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::slots::Slots;
use tracelet_probes::{Object, field, settings};

const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;

#[repr(C)]
struct Record {
    piece: Piece,
    bytes: [u8; PIECE_BYTES],
}

settings!(CaptureSettings);

#[map]
static SLOTS: Slots<Record> = Slots::new();
/// For each network namespace that has a packet socket, a cgroup of its pod.
#[map]
static TAPPED: HashMap<u32, u64> = HashMap::with_max_entries(TAPS, 0);

#[inline(always)]
fn is_wanted(buffer: Buffer) -> Option<()> {
    let (settings, Datagram { source, destination, protocol, offset }) = (SETTINGS.get(), headers::datagram(buffer)?);
    has_bit(&settings.protocols, protocol.into()).then_some(())?;
    if settings.has_ports != 0 {
        let ports: u32 = u32::from_be(buffer.get(offset.filter(|_| protocol == TCP || protocol == UDP)?)?);
        (has_bit(&settings.ports, (ports >> 16) as usize) || has_bit(&settings.ports, (ports & 0xffff) as usize))
            .then_some(())?;
    }
    let holds = |Network { address, mask }: &Network, end: &Address| {
        (0..4).fold(0, |differences: u32, word| differences | (end[word] ^ address[word]) & mask[word]) == 0
    };
    settings.hosts.iter().any(|network| holds(network, &source) || holds(network, &destination)).then_some(())
}

#[inline(always)]
fn capture(origin: Origin, buffer: Buffer, is_outgoing: bool, is_of_pod: bool) -> Option<()> {
    is_wanted(buffer)?;
    let seat = origin.first_seat();
    let Some(mut record) = SLOTS.claim() else {
        seat.count_lost();
        return None;
    };
    let captured: u32 = buffer.length().min(SETTINGS.get().snap_length);
    record.piece = Piece {
        header: Header { cgroup: origin.cgroup, time: now(), mount_namespace: 0 },
        length: buffer.length(),
        captured,
        offset: 0,
        // SAFETY: the program's context.
        interface: unsafe { (&raw const (*buffer.0).ifindex).read_volatile() },
        is_outgoing: is_outgoing.into(),
        is_of_pod: is_of_pod.into(),
    };
    for _ in 0..PIECES {
        let offset: u32 = record.piece.offset;
        let left: u32 = captured.checked_sub(offset).filter(|&left| left > 0)?;
        let Some(copied) = buffer.copy(offset, left, &mut record.bytes) else {
            seat.count_lost();
            return None;
        };
        seat.submit_prefix(&*record, size_of::<Piece>() + copied);
        record.piece.offset = unbounded(offset as usize + copied) as u32;
    }
    Some(())
}

#[inline(always)]
fn of_socket(buffer: Buffer, is_outgoing: bool) -> i32 {
    // SAFETY: the program's context.
    if let Some(origin) = select::cgroup(unsafe { bpf_skb_cgroup_id(buffer.0) })
        && TAPPED.get_ptr(&buffer.socket().namespace_id()).is_none()
    {
        capture(origin, buffer, is_outgoing, false);
    }
    // The packet passes.
    1
}

#[cgroup_skb(ingress)]
fn packet_received(context: SkBuffContext) -> i32 {
    of_socket(Buffer(context.skb.skb), false)
}

#[cgroup_skb(egress)]
fn packet_sent(context: SkBuffContext) -> i32 {
    of_socket(Buffer(context.skb.skb), true)
}

#[socket_filter]
fn packet_tapped(context: SkBuffContext) -> i64 {
    let buffer = Buffer(context.skb.skb);
    // SAFETY: the program's context.
    let (protocol, kind): (u32, u32) = unsafe {
        ((&raw const (*buffer.0).protocol).read_volatile(), (&raw const (*buffer.0).pkt_type).read_volatile())
    };
    let device: Object = Object(as_number(buffer.0 as usize)).read_pointer(field!("sk_buff.dev"));
    let namespace: u32 = device.read_pointer(field!("net_device.nd_net.net")).read(field!("net.ns.inum"));
    // SAFETY: the value is read at once.
    if let Some(origin) = unsafe { TAPPED.get(&namespace) }.and_then(|cgroup| select::cgroup(*cgroup))
        && matches!(u16::from_be(protocol as u16), IPV4 | IPV6)
    {
        capture(origin, buffer, kind == PACKET_OUTGOING.into(), true);
    }
    // The socket itself gets nothing.
    0
}
