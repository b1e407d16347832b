//! Remembers which process uses each socket, since a packet is often handled while another task runs.
//!
//! The probe that includes this has `follows(local_port, remote_port)` and `owner_noted(origin, slot)`.

use aya_ebpf::bindings::{BPF_ANY, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::records::network::{Owner, TCP, UDP, state};
use tracelet_probes::task::FileVisit;
use tracelet_probes::{Call, Object, Task, entry, exit, field, select};

use crate::socket::{AF_INET, AF_INET6, Socket, read_address};

const S_IFMT: u16 = 0o170_000;
const S_IFSOCK: u16 = 0o140_000;

/// The port guards against a later socket at the same address.
#[repr(C)]
struct Key {
    cgroup: u64,
    /// 0 for a TCP listener, whose entry also serves the connections that it accepts.
    socket: usize,
    port: u64,
}

#[map]
static OWNERS: LruHashMap<Key, Owner> = LruHashMap::with_max_entries(8192, 0);

/// Overwrites `owner`, with zeroes if it is not known.
#[inline(always)]
pub fn find(cgroup: u64, socket: Socket, protocol: u8, owner: &mut Owner) {
    let key = Key { cgroup, socket: socket.object.0, port: socket.local_port().into() };
    let mut found = OWNERS.get_ptr(&key);
    if found.is_none() && protocol == TCP {
        found = OWNERS.get_ptr(Key { socket: 0, ..key });
    }
    // SAFETY: a map value.
    *owner = found.map_or_else(Owner::default, |found| unsafe { *found });
}

// int tcp_connect(struct sock *sk)
#[entry]
fn owner_connects(call: Call) {
    let socket = Socket::typed(Object(call.arg(0)));
    note_caller(socket, false, 0, || socket.remote_port());
}

// int udp_sendmsg(struct sock *sk, struct msghdr *msg, size_t len), and udpv6_sendmsg
#[entry]
fn owner_sends4(call: Call) {
    note_sender(call, 1);
}

#[entry]
fn owner_sends6(call: Call) {
    note_sender(call, 2);
}

// int inet_bind(struct socket *sock, struct sockaddr *uaddr, int addr_len), and inet6_bind
#[exit]
fn owner_bound4(call: Call) {
    note_binder(call, 3);
}

#[exit]
fn owner_bound6(call: Call) {
    note_binder(call, 4);
}

#[inline(always)]
fn note_sender(call: Call, slot: u32) {
    let (socket, message) = (Socket::typed(Object(call.arg(0))), Object(call.arg(1)));
    note_caller(socket, false, slot, || {
        let name = Object(message.read(field!("msghdr.msg_name")));
        let named = name.non_null().and_then(|name| read_address(name, message.load(field!("msghdr.msg_namelen"))));
        named.map_or(socket.remote_port(), |(_, port)| port)
    });
}

#[inline(always)]
fn note_binder(call: Call, slot: u32) {
    if call.result_after::<i32>(3) == 0 {
        let socket = Socket::at(call.arg::<Object>(0).read_pointer(field!("socket.sk")));
        note_caller(socket, socket.protocol() == TCP.into(), slot, || 0);
    }
}

#[inline(always)]
fn note_caller(socket: Socket, listens: bool, slot: u32, remote_port: impl FnOnce() -> u16) {
    if let Some(origin) = select::current()
        && crate::follows(socket.local_port(), remote_port())
    {
        note(Task::current(), socket, listens, BPF_ANY);
        crate::owner_noted(origin, slot);
    }
}

#[inline(always)]
fn note(task: Task, socket: Socket, listens: bool, flags: u32) {
    let address = if listens { 0 } else { socket.object.0 };
    let key = Key { cgroup: socket.cgroup_id(), socket: address, port: socket.local_port().into() };
    let (process, parent) = (task.process(), task.parent());
    let name = |comm: [u8; 16]| u128::from_ne_bytes(comm);
    // SAFETY: the value is read at once.
    let known = unsafe { OWNERS.get(&key) };
    // A socket that sends all the time costs no write.
    if known.is_some_and(|known| known.process.tid == process.tid && name(known.process.comm) == name(process.comm)) {
        return;
    }
    let mount_namespace = task.mount_namespace_id() as u32;
    let owner = Owner { process, parent_comm: parent.process().comm, parent_pid: parent.pid(), mount_namespace };
    // Without the entry, events name the container but no process.
    let _ = OWNERS.insert(&key, &owner, flags.into());
}

/// Notes the sockets that were open before their container was selected.
#[unsafe(link_section = "iter/task_file")]
#[unsafe(no_mangle)]
extern "C" fn find_owners(visit: &FileVisit) -> i32 {
    if let Some(task) = visit.task.non_null().map(Task)
        && let Some(file) = visit.file.non_null()
        && select::cgroup(task.cgroup_id()).is_some()
        && file.follow(field!("file.f_inode")).load::<u16>(field!("inode.i_mode")) & S_IFMT == S_IFSOCK
    {
        let socket = Socket::at(file.read_pointer(field!("file.private_data")).read_pointer(field!("socket.sk")));
        if matches!(socket.family(), AF_INET | AF_INET6)
            && matches!(u8::try_from(socket.protocol()), Ok(TCP | UDP))
            && crate::follows(socket.local_port(), socket.remote_port())
        {
            note(task, socket, socket.state() == state::LISTEN, BPF_NOEXIST);
        }
    }
    0
}
