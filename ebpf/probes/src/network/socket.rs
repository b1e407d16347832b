//! `struct sock`, and the smaller sockets that share its first part: requests and those in `TIME_WAIT`.

use crate::records::network::{Address, Ends, mapped, state};
use crate::{Call, Object, field, optional_field};
use zerocopy::FromBytes;

pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;
pub const MPTCP: u16 = 262;

#[derive(Clone, Copy)]
pub struct Socket {
    pub object: Object,
    /// Known at compile time, so only one way of reading remains.
    typed: bool,
}

impl Socket {
    /// One whose type the verifier knows, such as a hook's argument. It is read by plain loads.
    #[inline(always)]
    pub fn typed(object: Object) -> Self {
        Self { object, typed: true }
    }

    /// One at any address. It is read through a helper.
    #[inline(always)]
    pub fn at(object: Object) -> Self {
        Self { object, typed: false }
    }

    /// That of a `struct file`, if it is one.
    #[inline(always)]
    pub fn of_file(file: Object) -> Option<Self> {
        const S_IFMT: u16 = 0o170_000;
        const S_IFSOCK: u16 = 0o140_000;
        let mode: u16 = file.read_pointer(field!("file.f_inode")).read(field!("inode.i_mode"));
        let socket = || Self::at(file.read_pointer(field!("file.private_data")).read_pointer(field!("socket.sk")));
        (mode & S_IFMT == S_IFSOCK).then(socket)
    }

    #[inline(always)]
    fn get<T: FromBytes>(self, object: Object, offset: u32) -> T {
        if self.typed { object.load(offset) } else { object.read(offset) }
    }

    #[inline(always)]
    pub fn field<T: FromBytes>(self, offset: u32) -> T {
        self.get(self.object, offset)
    }

    #[inline(always)]
    pub fn family(self) -> u16 {
        self.field(field!("sock_common.skc_family"))
    }

    #[inline(always)]
    pub fn state(self) -> u8 {
        self.field(field!("sock_common.skc_state"))
    }

    /// 0 once a TCP socket has given its port back.
    #[inline(always)]
    pub fn local_port(self) -> u16 {
        self.field(field!("sock_common.skc_num"))
    }

    #[inline(always)]
    pub fn remote_port(self) -> u16 {
        u16::from_be(self.field(field!("sock_common.skc_dport")))
    }

    /// `struct net`.
    #[inline(always)]
    pub fn network(self) -> Object {
        Object(self.field(field!("sock_common.skc_net.net")))
    }

    #[inline(always)]
    pub fn namespace_id(self) -> u32 {
        // The pointer is marked `__rcu`; see `Object::follow_rcu`.
        self.network().non_null().map_or(0, |network| self.get(network, field!("net.ns.inum")))
    }

    #[inline(always)]
    pub fn ends(self) -> Ends {
        let (local, remote) = if self.family() == AF_INET6
            && let Some(local) = optional_field!("sock_common.skc_v6_rcv_saddr")
            && let Some(remote) = optional_field!("sock_common.skc_v6_daddr")
        {
            (self.ipv6_address(local), self.ipv6_address(remote))
        } else {
            let local = self.field(field!("sock_common.skc_rcv_saddr"));
            (mapped(local), mapped(self.field(field!("sock_common.skc_daddr"))))
        };
        let (local_port, remote_port) = (self.local_port(), self.remote_port());
        Ends { local, remote, local_port, remote_port, namespace: self.namespace_id() }
    }

    /// Of a full socket, also after its connection has closed and given its port back.
    #[inline(always)]
    pub fn connected_ends(self) -> Ends {
        let ends: Ends = self.ends();
        if ends.local_port == 0 { Ends { local_port: self.source_port(), ..ends } } else { ends }
    }

    #[inline(always)]
    fn ipv6_address(self, offset: u32) -> Address {
        if self.typed {
            [self.field(offset), self.field(offset + 4), self.field(offset + 8), self.field(offset + 12)]
        } else {
            self.object.read(offset)
        }
    }

    /// The full socket that stands for this one: itself, or a request's listener.
    #[inline(always)]
    pub fn full(self) -> Option<Self> {
        match self.state() {
            state::TIME_WAIT => None,
            state::NEW_SYN_RECV => {
                self.object.read_pointer(field!("sock_common.skc_listener")).non_null().map(Self::at)
            }
            _ => Some(Self::at(self.object)),
        }
    }

    /// Of a full socket: the cgroup of the process that created it, or its listener.
    #[inline(always)]
    pub fn cgroup_id(self) -> u64 {
        // Before Linux 5.15 the pointer shares its word with the data of two cgroup v1 controllers.
        let cgroup = Object(self.field(field!("sock.sk_cgrp_data.cgroup|sock.sk_cgrp_data.val")));
        self.get(Object(self.get(cgroup, field!("cgroup.kn"))), field!("kernfs_node.id"))
    }

    /// Of a full socket.
    #[inline(always)]
    pub fn protocol(self) -> u16 {
        self.field(field!("sock.sk_protocol"))
    }

    /// Of a full socket: the port that it has or last had.
    #[inline(always)]
    pub fn source_port(self) -> u16 {
        u16::from_be(self.object.read(field!("inet_sock.inet_sport")))
    }
}

/// As `tcp_v4_connect` or `tcp_v6_connect` returns, whose `family` is given: the errno of an attempt that has sent nothing, for
/// want of a route or a free port.
#[inline(always)]
pub fn early_failure(call: Call, family: u16) -> Option<u32> {
    let result: i32 = call.result_after(3);
    // For a mapped address, the IPv6 function calls the other.
    (result < 0 && Socket::typed(call.arg(0)).family() == family).then(|| result.unsigned_abs())
}

/// The address and port in a `struct sockaddr_in` or `sockaddr_in6` in kernel memory.
#[inline(always)]
pub fn read_address(address: Object, len: i32) -> Option<(Address, u16)> {
    let [family, port]: [u16; 2] = address.read(0);
    match family {
        AF_INET if len >= 8 => Some((mapped(address.read(4)), u16::from_be(port))),
        AF_INET6 if len >= 24 => Some((address.read(8), u16::from_be(port))),
        _ => None,
    }
}
