//! Segments that TCP sends again. Timers do that, so each is selected by its socket.
#![no_std]
#![no_main]

use tracelet_probes::memory::now;
use tracelet_probes::network::socket::Socket;
use tracelet_probes::records::Header;
use tracelet_probes::records::network::{Retransmission, TCP_ACK, TCP_SYN, state};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::Level;
use tracelet_probes::{Call, Object, field, parameter_count, prefilters, stacks, tracepoint};

prefilters!();
stacks!();

// TP_PROTO(const struct sock *sk, const struct sk_buff *skb), and in newer kernels int err
#[tracepoint]
fn segment_resent(call: Call) {
    let (socket, segment) = (Socket::typed(Object(call.arg(0))), Object(call.arg(1)));
    let Some(origin) = select::cgroup(socket.cgroup_id()) else { return };
    if parameter_count!("btf_trace_tcp_retransmit_skb") == Some(4) && call.arg::<i32>(2) != 0 {
        return;
    }
    let flags = segment.at(field!("sk_buff.cb")).read(field!("tcp_skb_cb.tcp_flags"));
    report(origin, (call, Level::Task), socket, socket.state(), flags, segment.read(field!("sk_buff.len")));
}

// TP_PROTO(const struct sock *sk, const struct request_sock *req): the listener has the cgroup.
#[tracepoint]
fn synack_resent(call: Call) {
    if let Some(origin) = select::cgroup(Socket::typed(Object(call.arg(0))).cgroup_id()) {
        report(
            origin,
            (call, Level::Interrupt),
            Socket::at(Object(call.arg(1))),
            state::SYN_RECV,
            TCP_SYN | TCP_ACK,
            0,
        );
    }
}

#[inline(always)]
fn report(origin: Origin, (call, level): (Call, Level), socket: Socket, state: u8, tcp_flags: u8, bytes: u32) {
    let ends = socket.ends();
    let numbers: [i64; 3] = [ends.local_port.into(), ends.remote_port.into(), bytes.into()];
    let Some(origin) = WHERE.values(origin, numbers, [&ends.local, &ends.remote]) else { return };
    let stack: u32 = stacks().capture(origin, call, level, None);
    let header = Header { cgroup: origin.cgroup, time: now(), mount_namespace: 0 }.with_stack(stack);
    origin.submit(&Retransmission { header, ends, bytes, state, tcp_flags, padding: [0; 2] });
}
