//! Lists the TCP and UDP sockets of the network namespace that the reader is in.
#![no_std]
#![no_main]

use tracelet_probes::iterator::IteratorMeta;
use tracelet_probes::network::socket::Socket;
use tracelet_probes::records::network::{ListingSettings, LiveSocket, TCP, UDP, state};
use tracelet_probes::{Object, field, select, settings};

settings!(ListingSettings);

// How struct bpf_iter__tcp and struct bpf_iter__udp begin, a stable interface
#[repr(C)]
struct Visit {
    meta: &'static IteratorMeta,
    socket: Object,
}

#[unsafe(link_section = "iter/tcp")]
#[unsafe(no_mangle)]
extern "C" fn list_tcp(visit: &Visit) -> i32 {
    list(visit, TCP);
    0
}

#[unsafe(link_section = "iter/udp")]
#[unsafe(no_mangle)]
extern "C" fn list_udp(visit: &Visit) -> i32 {
    list(visit, UDP);
    0
}

#[inline(always)]
fn list(visit: &Visit, protocol: u8) -> Option<()> {
    let socket = Socket::at(visit.socket.non_null()?);
    let cgroup = socket.full().map_or(0, Socket::cgroup_id);
    if SETTINGS.get().whole_namespace == 0 {
        select::cgroup(cgroup)?;
    }
    let state = socket.state();
    let inode = match state {
        state::TIME_WAIT | state::NEW_SYN_RECV => 0,
        _ => {
            let file = socket.object.read_pointer(field!("sock.sk_socket")).read_pointer(field!("socket.file"));
            file.read_pointer(field!("file.f_inode")).read(field!("inode.i_ino"))
        }
    };
    let record = LiveSocket { cgroup, inode, ends: socket.ends(), protocol: protocol.into(), state: state.into() };
    visit.meta.write(&record);
    Some(())
}
