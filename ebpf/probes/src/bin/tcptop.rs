//! Counts TCP traffic by process and connection, as calls return.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use tracelet_probes::network::socket::Socket;
use tracelet_probes::records::network::mapped;
use tracelet_probes::records::summary::{Traffic, TrafficKey, TrafficSettings};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::summary::table::{Counters, slot};
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Call, Object, Task, exit, field, parameter_count, saved_arguments, seat_settings};

const MSG_PEEK: u32 = 0x2;
const MSG_ERRQUEUE: u32 = 0x2000;

saved_arguments!();
seat_settings!(TrafficSettings);
tracelet_probes::tables!(TrafficKey, Traffic, 32_768, BPF_F_NO_PREALLOC);

// int tcp_sendmsg(struct sock *sk, struct msghdr *msg, size_t size)
#[exit]
fn tcptop_sent(call: Call) {
    if let Some(origin) = select::current() {
        count_sent(origin, Object(call.arg(0)), call.arg(2), bytes_moved(call));
    }
}

// int tcp_sendpage(struct sock *sk, struct page *page, int offset, size_t size, int flags)
// The route of sendfile and splice before Linux 6.5.
#[exit]
fn tcptop_page(call: Call) {
    if let Some(origin) = select::current() {
        count_sent(origin, Object(call.arg(0)), call.arg(3), bytes_moved(call));
    }
}

// int tcp_recvmsg(struct sock *sk, struct msghdr *msg, size_t len, int flags, ...)
// Not tcp_cleanup_rbuf, which is also told of peeked bytes, and of the same bytes again while a read waits for more.
#[exit]
fn tcptop_read(call: Call) {
    count_read(call, parameter_count!("tcp_recvmsg"));
}

// MPTCP has the same three functions for the socket that a process holds, and passes by TCP's.
#[exit]
fn mptcp_sent(call: Call) {
    if let Some(origin) = select::current() {
        count_sent(origin, Object(call.arg(0)), call.arg(2), bytes_moved(call));
    }
}

#[exit]
fn mptcp_read(call: Call) {
    count_read(call, parameter_count!("mptcp_recvmsg"));
}

#[exit]
fn mptcp_spliced(call: Call) {
    count_spliced(call);
}

#[inline(always)]
fn count_read(call: Call, parameters: Option<u32>) {
    let Some(origin) = select::current() else { return };
    // Before Linux 5.19, `int nonblock` came before the flags.
    let flags: u32 = if parameters == Some(6) { call.arg(4) } else { call.arg(3) };
    if flags & (MSG_PEEK | MSG_ERRQUEUE) == 0 {
        count_received(origin, Object(call.arg(0)), bytes_moved(call));
    }
}

// ssize_t tcp_splice_read(struct socket *sock, ...)
#[exit]
fn tcptop_spliced(call: Call) {
    count_spliced(call);
}

#[inline(always)]
fn count_spliced(call: Call) {
    if let Some(origin) = select::current() {
        count_received(origin, call.arg::<Object>(0).follow(field!("socket.sk")), bytes_moved(call));
    }
}

/// The function's result, or 0 for an error. No call moves 2 GiB.
#[inline(always)]
fn bytes_moved(call: Call) -> u64 {
    call.result::<i32>().max(0) as u64
}

#[inline(always)]
fn count_sent(origin: Origin, socket: Object, offered: u64, accepted: u64) {
    count(origin, Socket::typed(socket), |counters| {
        counters.add(0, 1);
        counters.add(2, offered);
        counters.add(4, accepted);
    });
}

#[inline(always)]
fn count_received(origin: Origin, socket: Object, bytes: u64) {
    if bytes > 0 {
        count(origin, Socket::typed(socket), |counters| {
            counters.add(1, 1);
            counters.add(3, bytes);
        });
    }
}

#[inline(always)]
fn count(origin: Origin, socket: Socket, add: impl Fn(Counters<Traffic>)) -> Option<()> {
    let task = Task::current();
    let ends = socket.connected_ends();
    let ip_version = if ends.local[0] | ends.local[1] == 0 && ends.local[2] == mapped(0)[2] { 4 } else { 6 };
    let pid: u32 = task.pid();
    let origin = SETTINGS.filter(origin, |settings| {
        (settings.pid == 0 || settings.pid == pid) && (settings.ip_version == 0 || settings.ip_version == ip_version)
    })?;
    let mut key = TrafficKey { slot: Default::default(), ends, pid: pid.into() };
    let blank = Traffic { counters: [0; 5], actor: actor(task) };
    origin.each(|seat| {
        key.slot = slot(seat);
        table::row(table_of(seat), &key, &blank).map_or_else(|| seat.count_lost(), &add);
    });
    Some(())
}
