//! Who talks to whom: a packet for each peer, port and direction, from the side that began the exchange.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::memory::now;
use tracelet_probes::network::socket::{AF_INET6, Socket};
use tracelet_probes::records::network::{Address, TCP, TCP_ACK, TCP_SYN, state};

use tracelet_probes::network::{PacketProbe, Slots, Traffic};
use tracelet_probes::{field, optional_field};

/// An edge in use is sent again this often, in case its record was lost. The agent drops repeats.
const REPEAT_NANOSECONDS: u64 = 30_000_000_000;
/// In `sk_userlocks`: the process chose the socket's port.
const SOCK_BINDPORT_LOCK: u8 = 8;

#[repr(C)]
struct Edge {
    run: u64,
    cgroup: u64,
    peer: Address,
    port: u32,
    protocol: u16,
    outgoing: u16,
}

#[repr(C)]
struct Exchange {
    socket: u64,
    peer: Address,
    peer_port: u64,
}

#[map]
static SLOTS: Slots<0> = Slots::new();
/// When each was last sent.
#[map]
static EDGES: LruHashMap<Edge, u64> = LruHashMap::with_max_entries(8192, 0);
/// Whether the socket sent the first datagram.
#[map]
static EXCHANGES: LruHashMap<Exchange, u8> = LruHashMap::with_max_entries(16_384, 0);

tracelet_probes::packet_programs!(Graph);

struct Graph;

impl PacketProbe for Graph {
    #[inline(always)]
    fn inspect(traffic: &Traffic) -> Option<()> {
        let (headers, outgoing) = (&traffic.headers, traffic.outgoing);
        let is_client = if headers.protocol == TCP { is_tcp_client(traffic)? } else { is_udp_client(traffic) };
        if is_client != outgoing {
            return None;
        }
        let mut edge = Edge {
            run: 0,
            cgroup: traffic.origin.cgroup,
            peer: headers.ends.remote,
            port: if outgoing { headers.ends.remote_port } else { headers.ends.local_port }.into(),
            protocol: headers.protocol.into(),
            outgoing: outgoing.into(),
        };
        let time = now();
        let untold = traffic.origin.only(|seat| {
            edge.run = seat.run();
            // SAFETY: the value is read at once.
            let is_due: bool = unsafe { EDGES.get(&edge) }.is_none_or(|&sent| time >= sent + REPEAT_NANOSECONDS);
            if is_due {
                // Without the entry, the next packet is sent as well.
                let _ = EDGES.insert(&edge, time, BPF_ANY.into());
            }
            is_due
        })?;
        traffic.submit(untold, &SLOTS);
        Some(())
    }
}

/// Also tells for a connection that is older than the Trace. `None` for a stray packet to a listener.
#[inline(always)]
fn is_tcp_client(traffic: &Traffic) -> Option<bool> {
    if traffic.headers.tcp_flags & (TCP_SYN | TCP_ACK) == TCP_SYN {
        return Some(traffic.outgoing);
    }
    let socket = traffic.socket();
    (!matches!(socket.state(), state::LISTEN | state::CLOSE)).then(|| !was_accepted(socket))
}

/// An accepted socket has its listener's backlog, which may be 0. It also notes the device that its SYN came through,
/// in a field for multicast that no process can set on a TCP socket.
#[inline(always)]
fn was_accepted(socket: Socket) -> bool {
    let ipv6_device = || {
        let ipv6 = socket.object.read_pointer(optional_field!("inet_sock.pinet6")?);
        Some(ipv6.read::<u32>(optional_field!("ipv6_pinfo.mcast_oif")?))
    };
    socket.field::<u32>(field!("sock.sk_max_ack_backlog")) != 0
        || socket.field::<u32>(field!("inet_sock.mc_index")) != 0
        || (socket.family() == AF_INET6 && ipv6_device().is_some_and(|device| device != 0))
}

#[inline(always)]
fn is_udp_client(traffic: &Traffic) -> bool {
    let (socket, ends) = (traffic.socket(), &traffic.headers.ends);
    let mut exchange = Exchange { socket: traffic.socket_cookie(), peer: [0; 4], peer_port: 0 };
    // A socket with a port of its own choice may be the client of some peers and the server of others.
    if chose_its_port(socket) {
        (exchange.peer, exchange.peer_port) = (ends.remote, ends.remote_port.into());
    } else if socket.state() == state::ESTABLISHED {
        return true;
    }
    // SAFETY: the value is read at once.
    if let Some(&sent_first) = unsafe { EXCHANGES.get(&exchange) } {
        return sent_first != 0;
    }
    let _ = EXCHANGES.insert(&exchange, u8::from(traffic.outgoing), BPF_ANY.into());
    traffic.outgoing
}

#[inline(always)]
fn chose_its_port(socket: Socket) -> bool {
    let offset = field!("sock.sk_userlocks");
    // In older kernels the locks are the upper half of a byte that they share.
    let shift = if optional_field!("sock.sk_no_check_rx") == Some(offset) { 4 } else { 0 };
    socket.field::<u8>(offset) >> shift & SOCK_BINDPORT_LOCK != 0
}
