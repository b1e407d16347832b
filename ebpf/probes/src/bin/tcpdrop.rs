//! TCP packets that the kernel drops. One belongs to its socket; failing that, to the pod whose network
//! namespace it is in; and in the node's namespace, to the pod whose address it carries.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, PerCpuArray};
use tracelet_probes::memory::now;
use tracelet_probes::network::socket::Socket;
use tracelet_probes::records::Header;
use tracelet_probes::records::headers;
use tracelet_probes::records::network::{Address, DropSettings, Dropped, Ends, NO_DROP_REASON, TCP};
use tracelet_probes::records::selection::SELECTOR_ENTRIES;
use tracelet_probes::seat::{BySeat, Seat};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::Level;
use tracelet_probes::{
    Call, Object, enum_value, field, parameter_count, prefilters, seat_settings, stacks, tracepoint,
};
use zerocopy::FromBytes;

const ETH_P_IP: u16 = 0x0800;
const ETH_P_IPV6: u16 = 0x86dd;
/// The low bit of a packet's route says whether it holds a reference.
const ROUTE_POINTER: usize = !1;

seat_settings!(DropSettings);
prefilters!();
stacks!();

/// A cgroup of the pod that has this address. A namespace's key is its inode number, then zeroes.
#[map]
static PLACES_BY_SEAT: BySeat<HashMap<Address, u64>> =
    BySeat(HashMap::with_max_entries(SELECTOR_ENTRIES, BPF_F_NO_PREALLOC));
/// The connected socket that last received a segment on this CPU.
#[map]
static RECEIVER: PerCpuArray<usize> = PerCpuArray::with_max_entries(1, 0);

#[derive(Clone, Copy)]
struct Linear(Object);

impl headers::Bytes for Linear {
    #[inline(always)]
    fn get<T: FromBytes>(self, offset: u32) -> Option<T> {
        Some(self.0.read(offset))
    }
}

#[inline(always)]
fn is_told_receiver() -> bool {
    parameter_count!("btf_trace_kfree_skb") == Some(5)
}

// tcp_probe: TP_PROTO(struct sock *sk, struct sk_buff *skb)
// Before Linux 6.11, nothing leads from a packet that TCP drops to the socket that received it.
#[tracepoint]
fn segment_arrived(call: Call) {
    if !is_told_receiver()
        && let Some(receiver) = RECEIVER.get_ptr_mut(0)
    {
        // SAFETY: a map value.
        unsafe { *receiver = call.arg(0) };
    }
}

// TP_PROTO(struct sk_buff *skb, void *location[, enum skb_drop_reason reason[, struct sock *rx_sk]])
#[tracepoint]
fn packet_freed(call: Call) {
    report(call);
}

#[inline(always)]
fn report(call: Call) -> Option<()> {
    let packet: Object = call.arg(0);
    let reason: u32 = if parameter_count!("btf_trace_kfree_skb") == Some(3) { NO_DROP_REASON } else { call.arg(2) };
    if !matches!(u16::from_be(packet.load(field!("sk_buff.protocol"))), ETH_P_IP | ETH_P_IPV6)
        || Some(reason) == enum_value!("skb_drop_reason.SKB_CONSUMED")
        // What a closing socket has not read, which is usually just its peer's FIN.
        || Some(reason) == enum_value!("skb_drop_reason.SKB_DROP_REASON_QUEUE_PURGE")
    {
        return None;
    }
    let start = packet.load::<u16>(field!("sk_buff.network_header"));
    let headers = headers::parse(Linear(packet.read_pointer(field!("sk_buff.head")).at(start.into())))?;
    if headers.protocol != TCP {
        return None;
    }
    let mut ends = Ends { namespace: namespace_of(packet), ..headers.ends };
    let socket = receiver(call, &ends).or_else(|| packet.read_pointer(field!("sk_buff.sk")).non_null());
    let socket = socket.map(Socket::at);
    if let Some(socket) = socket
        && ends.namespace == 0
    {
        ends.namespace = socket.namespace_id();
    }
    let (everyone, ports) = (select::everyone()?, [ends.local_port.into(), ends.remote_port.into()]);
    let wanting: Origin = WHERE.values(everyone, ports, [&ends.local, &ends.remote])?;
    let stack: u32 = stacks().capture(wanting, call, Level::Interrupt, None);
    let header = Header { cgroup: 0, time: now(), mount_namespace: 0 }.with_stack(stack);
    let mut dropped = Dropped { header, ends, reason, state: 0, tcp_flags: headers.tcp_flags, padding: [0; 2] };
    let of_socket: Option<Origin> =
        socket.and_then(|socket| select::lookup(socket.full()?.cgroup_id())?.among(wanting));
    let others: Option<Origin> = wanting.without(of_socket);
    if let Some((origin, socket)) = of_socket.zip(socket) {
        (dropped.header.cgroup, dropped.state) = (origin.cgroup, socket.state());
        origin.submit(&dropped);
    }
    dropped.state = 0;
    others?.each(|seat| {
        if let Some(seat) = pod_of(&dropped.ends, seat) {
            dropped.header.cgroup = seat.cgroup;
            seat.submit(&dropped);
        }
    });
    Some(())
}

#[inline(always)]
fn receiver(call: Call, packet: &Ends) -> Option<Object> {
    if is_told_receiver() {
        let pointer: usize = call.arg(3);
        // Copied by a helper, which makes it a plain number like the other candidates.
        return Object(&raw const pointer as usize).read_pointer(0).non_null();
    }
    // SAFETY: a map value.
    let latest = Socket::at(Object(unsafe { *RECEIVER.get_ptr(0)? }));
    let is_for_it = latest.local_port() == packet.remote_port
        && latest.remote_port() == packet.local_port
        && latest.ends().local[3] == packet.remote[3]
        && (packet.namespace == 0 || packet.namespace == latest.namespace_id());
    is_for_it.then_some(latest.object)
}

/// 0 if it cannot be told: TCP clears a received packet's device, and later its route.
#[inline(always)]
fn namespace_of(packet: Object) -> u32 {
    let of_device = |device: Object| device.read_pointer(field!("net_device.nd_net.net")).read(field!("net.ns.inum"));
    match of_device(packet.read_pointer(field!("sk_buff.dev"))) {
        0 => {
            let route = Object(packet.read::<usize>(field!("sk_buff._skb_refdst")) & ROUTE_POINTER);
            of_device(route.read_pointer(field!("dst_entry.dev")))
        }
        namespace => namespace,
    }
}

#[inline(always)]
fn pod_of(ends: &Ends, seat: Seat) -> Option<Seat> {
    let places: &HashMap<Address, u64> = PLACES_BY_SEAT.of(seat)?;
    let place = if ends.namespace == SETTINGS.of(seat)?.node_namespace {
        places.get_ptr(&ends.local).or_else(|| places.get_ptr(&ends.remote))
    } else {
        places.get_ptr([ends.namespace, 0, 0, 0])
    };
    // SAFETY: a map value. No cgroup has the id 0, which is selected only when the whole host is.
    select::lookup(place.map_or(0, |cgroup| unsafe { *cgroup }))?.for_trace_of(seat)
}
