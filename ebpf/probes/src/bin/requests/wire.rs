//! The segments of selected sockets.

use aya_ebpf::bindings::BPF_ANY;
use tracelet_probes::memory::now;
use tracelet_probes::network::socket::Socket;
use tracelet_probes::network::{PacketProbe, Traffic};
use tracelet_probes::records::Header;
use tracelet_probes::records::network::{TCP, TCP_ACK, TCP_FIN, TCP_RST, TCP_SYN, state};
use tracelet_probes::records::requests::{Mute, Segment, flag};
use tracelet_probes::{Call, Object, entry, field, select};

use crate::{MUTED, OWNERS, SETTINGS, SLOTS, is_muted, stacks, submit, tls};

/// `sk_shutdown` of a socket that its process has closed.
const BOTH_WAYS: u8 = 3;

pub struct Wire;

impl PacketProbe for Wire {
    #[inline(always)]
    fn inspect(traffic: &Traffic) -> Option<()> {
        let (headers, length): (_, u32) = (&traffic.headers, traffic.payload_len());
        let ends: bool = headers.tcp_flags & (TCP_FIN | TCP_RST) != 0;
        if headers.protocol != TCP || (length == 0 && !ends) {
            return None;
        }
        let (cookie, position) =
            (traffic.socket_cookie(), headers.sequence.wrapping_add((headers.tcp_flags & TCP_SYN != 0).into()));
        if !ends && is_muted(cookie, !traffic.outgoing, position, length) {
            return None;
        }
        let Some(mut record) = SLOTS.claim() else {
            traffic.origin.count_lost();
            return None;
        };
        (record.segment.id, record.segment.position, record.segment.length) = (cookie, position, length);
        describe(traffic, &mut record.segment);
        // Of TLS the agent needs only to know that it is that.
        if record.segment.flags & flag::FIRST != 0
            && record.segment.id != 0
            && let Some([22, 3, _, _, _, 1]) = traffic.payload_start::<[u8; 6]>()
        {
            let _ = MUTED.insert(&record.segment.id, &const { Mute::everything(u64::MAX) }, BPF_ANY.into());
        }
        submit(traffic.origin, &mut record, |start, bytes| traffic.copy_payload(start, bytes));
        Some(())
    }
}

#[inline(always)]
fn describe(traffic: &Traffic, segment: &mut Segment) {
    let (headers, socket): (_, Socket) = (&traffic.headers, traffic.socket());
    let bit = |tcp_flag: u8, own: u32| u32::from(headers.tcp_flags & tcp_flag != 0) * own;
    segment.acknowledged = headers.acknowledged;
    segment.flags = bit(TCP_ACK, flag::ACKNOWLEDGES) | bit(TCP_FIN, flag::LAST) | bit(TCP_RST, flag::RESET);
    if traffic.outgoing {
        // The packet's own addresses may have been translated by now.
        segment.ends = socket.connected_ends();
        if segment.flags & flag::LAST != 0 && socket.field::<u8>(field!("sock.sk_shutdown")) == BOTH_WAYS {
            segment.flags |= flag::CLOSED;
        }
    } else {
        (segment.ends, segment.flags) = (headers.ends, segment.flags | flag::INCOMING);
    }
    // A segment counts as sent before this program sees it, and as received afterwards. A listener has neither.
    let sent_before =
        || socket.field::<u64>(field!("tcp_sock.bytes_sent")) > u64::from(segment.length * u32::from(traffic.outgoing));
    if socket.field::<u32>(field!("tcp_sock.data_segs_in")) == 0 && !sent_before() {
        segment.flags |= flag::FIRST;
        segment.id *= u64::from(socket.state() != state::LISTEN);
    }
    // Otherwise the agent has the owner of the last segment that was sent.
    if traffic.outgoing || segment.flags & flag::FIRST != 0 {
        segment.header = traffic.find_owner(&mut segment.owner);
    } else {
        segment.header = Header { cgroup: traffic.origin.cgroup, time: now(), mount_namespace: 0 };
        segment.owner.process.pid = 0;
    }
}

// int tcp_sendmsg(struct sock *sk, struct msghdr *msg, size_t size)
#[entry]
fn sending(call: Call) {
    if let Some(origin) = OWNERS.note_user::<Wire>(call, 0, stacks())
        && SETTINGS.get().has_sessions != 0
    {
        tls::note_socket(origin, Object(call.arg(0)), false);
    }
}

// int tcp_recvmsg(struct sock *sk, ...)
#[entry]
fn receiving(call: Call) {
    if SETTINGS.get().has_sessions != 0
        && let Some(origin) = select::current_cgroup()
    {
        tls::note_socket(origin, Object(call.arg(0)), true);
    }
}
