//! Connections that fail, and DNS. No program sits on the path of TCP's data.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::memory::From;
use tracelet_probes::network::socket::{AF_INET, AF_INET6, Socket, early_failure, read_address};
use tracelet_probes::records::blackbox::{TAIL_BYTES, kind};
use tracelet_probes::records::network::{Address, DNS_PORT, UDP, state};
use tracelet_probes::records::stack::mix;
use tracelet_probes::select::{self, Origin};
use tracelet_probes::{Call, Object, Task, entry, exit, field, tracepoint};

use crate::report::{Slot, What};

const UDP_HEADER_BYTES: u32 = 8;
const SOURCE_PORT: u32 = 0;
const DESTINATION_PORT: u32 = 2;

/// By cgroup and remote port: where the latest attempt has failed.
#[map]
static FAILING: LruHashMap<[u64; 2], u8> = LruHashMap::with_max_entries(1024, 0);

// Entries of tcp_finish_connect, tcp_done and tcp_close in its place run half as often, but cost no less.
// TP_PROTO(const struct sock *sk, const int oldstate, const int newstate)
#[tracepoint]
fn state_changed(call: Call) {
    if call.arg::<u8>(1) != state::SYN_SENT {
        return;
    }
    let socket = Socket::typed(call.arg(0));
    let Some(origin) = select::cgroup(socket.cgroup_id()) else { return };
    let port: u16 = socket.remote_port();
    let key: [u64; 2] = [origin.cgroup, port.into()];
    if call.arg::<u8>(2) == state::CLOSE {
        report_failure(origin, None, (socket.ends().remote, port), socket.field(field!("sock.sk_err")));
    } else if FAILING.get_ptr(&key).is_some() && FAILING.remove(&key).is_ok() {
        What { amount: port.into(), ..What::new(kind::CONNECTED, 0) }.send(origin, None, []);
    }
}

// int tcp_v4_connect(struct sock *sk, struct sockaddr *uaddr, int addr_len), and tcp_v6_connect
#[exit]
fn connect4_ended(call: Call) {
    report_early_failure(call, AF_INET);
}

#[exit]
fn connect6_ended(call: Call) {
    report_early_failure(call, AF_INET6);
}

#[inline(always)]
fn report_early_failure(call: Call, family: u16) {
    if let Some(errno) = early_failure(call, family)
        && let Some(origin) = select::current()
        && let Some(remote) = read_address(call.arg(1), call.arg(2))
    {
        report_failure(origin, Some(Task::current()), remote, errno.cast_signed());
    }
}

#[inline(always)]
fn report_failure(origin: Origin, task: Option<Task>, (address, port): (Address, u16), errno: i32) {
    // Without the entry, a later success does not clear the failure of suspicion.
    let _ = FAILING.insert(&[origin.cgroup, port.into()], &0, BPF_ANY.into());
    let words: [u64; 2] = zerocopy::transmute!(address);
    let what = What { amount: port.into(), ..What::new(kind::CONNECT, errno) };
    what.folded_by(mix(mix(port.into(), words[0]), words[1])).send(origin, task, words);
}

// int ip_send_skb(struct net *net, struct sk_buff *skb)
#[entry]
fn datagram4_sent(call: Call) {
    report_query(call.arg(1), Slot::Query4);
}

// int ip6_send_skb(struct sk_buff *skb)
#[entry]
fn datagram6_sent(call: Call) {
    report_query(call.arg(0), Slot::Query6);
}

/// ICMP and TCP's resets pass here too, also in interrupts.
#[inline(always)]
fn report_query(packet: Object, slot: Slot) {
    if Socket::at(packet.read_pointer(field!("sk_buff.sk"))).protocol() == UDP.into() {
        report_message(packet, DESTINATION_PORT, slot);
    }
}

// void skb_consume_udp(struct sock *sk, struct sk_buff *skb, int len), as a process has read it
#[entry]
fn datagram_read(call: Call) {
    report_message(call.arg(1), SOURCE_PORT, Slot::Response);
}

#[inline(always)]
fn report_message(packet: Object, server_port: u32, slot: Slot) -> Option<()> {
    let head: Object = packet.read_pointer(field!("sk_buff.head"));
    let header: u32 = packet.load::<u16>(field!("sk_buff.transport_header")).into();
    if u16::from_be(head.read(header + server_port)) != DNS_PORT {
        return None;
    }
    let (origin, start): (Origin, u32) = (select::current()?, header + UDP_HEADER_BYTES);
    let len: usize = packet.load::<u32>(field!("sk_buff.tail")).checked_sub(start)? as usize;
    let message = From::Kernel(head.at(start).0);
    What::new(kind::DNS, 0).send_filled(origin, slot, |tail| tail.push_bytes::<TAIL_BYTES>(message, len))
}
