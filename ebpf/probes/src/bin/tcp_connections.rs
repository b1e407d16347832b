//! The steps of TCP connections, for `tcpconnect` and `tcptracer`.
//!
//! An attempt belongs to the process that makes it. It ends in an interrupt or a timer, so it waits in a map.
#![no_std]
#![no_main]

use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracelet_probes::memory::now;
use tracelet_probes::network::socket::{AF_INET, AF_INET6, MPTCP, Socket, early_failure, read_address};
use tracelet_probes::records::network::{self, Connection, Ends, TCP, mapped, state, step};
use tracelet_probes::records::{Header, Process};
use tracelet_probes::seat::BySeat;
use tracelet_probes::select::{self, Origin};
use tracelet_probes::{
    Call, Object, Task, entry, exit, field, optional_field, prefilters, saved_arguments, stacks, tracepoint,
};
use zerocopy::FromZeros as _;

saved_arguments!();
prefilters!();
stacks!();

/// By the socket's address. Each Trace has its own, since any pod can fill it.
#[map]
static ATTEMPTS_BY_SEAT: BySeat<HashMap<usize, Connection>> =
    BySeat(HashMap::with_max_entries(network::ATTEMPTS, BPF_F_NO_PREALLOC));

/// The record of a step that the current task takes, and the Traces whose `where` may keep it.
#[inline(always)]
fn by_caller(origin: Origin, call: Call, ends: Ends, step: u32) -> Option<(Origin, Connection)> {
    let (task, ports) = (Task::current(), [ends.local_port.into(), ends.remote_port.into()]);
    let origin = WHERE.process(WHERE.values(origin, ports, [&ends.local, &ends.remote])?, task)?;
    let header: Header = stacks().header(origin, call);
    Some((origin, Connection { header, process: task.process(), ends, latency: 0, error: 0, step }))
}

#[inline(always)]
fn report(origin: Origin, call: Call, ends: Ends, step: u32, error: u32) -> Option<()> {
    let (origin, mut connection) = by_caller(origin, call, ends, step)?;
    connection.error = error;
    origin.submit(&connection);
    Some(())
}

// int tcp_connect(struct sock *sk): sends the SYN, once the route and the port are chosen.
#[entry]
fn syn_sending(call: Call) {
    if let Some(origin) = select::current() {
        let socket = Socket::typed(Object(call.arg(0)));
        let Some((origin, attempt)) = by_caller(origin, call, socket.ends(), step::CONNECTING) else { return };
        origin.each(|seat| {
            let note =
                |attempts: &HashMap<usize, Connection>| attempts.insert(socket.object.0, &attempt, BPF_ANY.into());
            if ATTEMPTS_BY_SEAT.of(seat).map(note).is_none_or(|noted| noted.is_err()) {
                seat.count_lost();
            }
        });
    }
}

#[exit]
fn syn_sent(call: Call) {
    // The caller's hook reports this failure.
    if call.result_after::<i32>(1) != 0
        && let Some(everyone) = select::everyone()
    {
        let socket: usize = call.arg(0);
        everyone.each(|seat| {
            let _ = ATTEMPTS_BY_SEAT.of(seat).map(|attempts| attempts.remove(socket));
        });
    }
}

// TP_PROTO(const struct sock *sk, const int oldstate, const int newstate)
#[tracepoint]
fn state_changed(call: Call) {
    if call.arg::<u8>(1) != state::SYN_SENT {
        return;
    }
    let socket = Socket::typed(Object(call.arg(0)));
    let Some(everyone) = select::everyone() else { return };
    let (step, error): (u32, u32) = match call.arg::<u8>(2) {
        state::CLOSE => (step::FAILED, socket.field(field!("sock.sk_err"))),
        _ => (step::CONNECTED, 0),
    };
    let mut attempt = Connection::new_zeroed();
    let waiting: Option<Origin> = everyone.only(|seat| {
        let Some(attempts) = ATTEMPTS_BY_SEAT.of(seat) else { return false };
        // SAFETY: the value is copied at once. It is the same in every seat that has one.
        let Some(noted) = (unsafe { attempts.get(socket.object.0) }) else { return false };
        attempt = *noted;
        let _ = attempts.remove(socket.object.0);
        true
    });
    if waiting.is_some()
        && let Some(origin) = select::lookup(attempt.header.cgroup)
        && let Some(origin) = origin.without(everyone.without(waiting))
    {
        (attempt.latency, attempt.step, attempt.error) = (now().wrapping_sub(attempt.header.time), step, error);
        let Ends { local_port, remote_port, .. } = attempt.ends;
        let numbers: [i64; 4] = [local_port.into(), remote_port.into(), error.into(), attempt.latency as i64];
        WHERE.values(origin, numbers, []).inspect(|origin| origin.submit(&attempt));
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
        && let Some((remote, remote_port)) = read_address(Object(call.arg(1)), call.arg(2))
    {
        let mut ends = Ends { remote, remote_port, ..Socket::typed(call.arg(0)).ends() };
        let [first, second, third, _] = remote;
        if first | second == 0 && third == mapped(0)[2] {
            ends.local = mapped(ends.local[3]);
        }
        report(origin, call, ends, step::FAILED, errno);
    }
}

// void security_sock_graft(struct sock *sk, struct socket *parent)
// It comes after the wait, so it also sees a call that was blocked before the probe was attached.
#[entry]
fn grafted(call: Call) {
    let Some(origin) = select::current() else { return };
    let socket = Socket::at(call.arg(0));
    let connection: Option<Socket> = match (socket.family(), socket.protocol()) {
        (AF_INET | AF_INET6, MPTCP) => first_subflow(socket.object),
        (AF_INET | AF_INET6, protocol) if protocol == TCP.into() => Some(socket),
        _ => None,
    };
    connection.and_then(|socket| report(origin, call, lasting_ends(socket), step::ACCEPTED, 0));
}

// struct sock *inet_csk_accept(struct sock *sk, ...), for a kernel without security hooks for sockets
#[exit(result_only)]
fn accepted(call: Call) {
    let Some(origin) = select::current() else { return };
    if let Some(socket) = call.result::<Object>().non_null().map(Socket::at) {
        report(origin, call, lasting_ends(socket), step::ACCEPTED, 0);
    }
}

/// The TCP connection with which an MPTCP one began.
#[inline(always)]
fn first_subflow(socket: Object) -> Option<Socket> {
    socket.read_pointer(optional_field!("mptcp_sock.first")?).non_null().map(Socket::at)
}

// void tcp_close(struct sock *sk, long timeout)
#[entry]
fn closing(call: Call) {
    report_close(call, Socket::typed(call.arg(0)));
}

// void mptcp_close(struct sock *sk, long timeout), which closes its subflows by another function
#[entry]
fn mptcp_closing(call: Call) {
    first_subflow(call.arg(0)).inspect(|socket| report_close(call, *socket));
}

#[inline(always)]
fn report_close(call: Call, socket: Socket) {
    let (of_caller, of_socket) = (select::current(), select::cgroup(socket.cgroup_id()));
    if (of_caller.is_none() && of_socket.is_none()) || !was_connected(socket) {
        return;
    }
    if let Some(origin) = of_caller {
        report(origin, call, lasting_ends(socket), step::CLOSED, 0);
    }
    // The last reference may be dropped by a kernel thread, or by a process that only looked at the file.
    if let Some(origin) = of_socket.and_then(|origin| origin.without(of_caller)) {
        let header = Header { cgroup: origin.cgroup, time: now(), mount_namespace: 0 };
        let (process, ends) = (Process::default(), lasting_ends(socket));
        origin.submit(&Connection { header, process, ends, latency: 0, error: 0, step: step::CLOSED });
    }
}

#[inline(always)]
fn was_connected(socket: Socket) -> bool {
    match socket.state() {
        state::SYN_SENT | state::SYN_RECV | state::LISTEN => false,
        // Only a peer that has answered gives the socket a sequence number to expect.
        state::CLOSE => socket.remote_port() != 0 && socket.object.read::<u32>(field!("tcp_sock.rcv_nxt")) != 0,
        _ => true,
    }
}

/// Also right for a connection that was reset.
#[inline(always)]
fn lasting_ends(socket: Socket) -> Ends {
    Ends { local_port: socket.source_port(), ..socket.ends() }
}
