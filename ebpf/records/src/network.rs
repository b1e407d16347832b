//! Records of the network gadgets.

use crate::{Header, Process};

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

/// The kernel's TCP states, as far as probes tell them apart. A UDP socket is established or closed.
pub mod state {
    pub const ESTABLISHED: u8 = 1;
    pub const SYN_SENT: u8 = 2;
    pub const SYN_RECV: u8 = 3;
    pub const TIME_WAIT: u8 = 6;
    pub const CLOSE: u8 = 7;
    pub const LISTEN: u8 = 10;
    pub const NEW_SYN_RECV: u8 = 12;
}

/// What a [`Connection`] reports.
pub mod step {
    pub const CONNECTED: u32 = 0;
    /// With no error, the process gave up.
    pub const FAILED: u32 = 1;
    pub const ACCEPTED: u32 = 2;
    pub const CLOSED: u32 = 3;
    pub const CONNECTING: u32 = 4;
}

pub const TCP_FIN: u8 = 0x01;
pub const TCP_SYN: u8 = 0x02;
pub const TCP_RST: u8 = 0x04;
pub const TCP_ACK: u8 = 0x10;

/// The kernel's packet types for the two directions.
pub const PACKET_HOST: u8 = 0;
pub const PACKET_OUTGOING: u8 = 4;

pub const DNS_PORT: u16 = 53;
/// How much of a packet's payload is reported.
pub const PAYLOAD_BYTES: usize = 4096;
/// How far a ClientHello is followed.
pub const HELLO_BYTES: u32 = 16 << 10;
/// How many handshakes are followed at one time.
pub const ATTEMPTS: u32 = 8192;

/// The reason of every drop, on a kernel that gives none.
pub const NO_DROP_REASON: u32 = u32::MAX;

/// In network byte order. An IPv4 address is mapped into IPv6 (`::ffff:a.b.c.d`).
pub type Address = [u32; 4];

#[inline(always)]
pub const fn mapped(ipv4: u32) -> Address {
    [0, 0, 0xffff_u32.to_be(), ipv4]
}

crate::shared! {
    /// Both ends of a socket or a packet. Ports are in host byte order.
    #[derive(Default, PartialEq, Eq, Hash)]
    pub struct Ends {
        pub local: Address,
        pub remote: Address,
        pub local_port: u16,
        pub remote_port: u16,
        /// The inode number of the network namespace.
        pub namespace: u32,
    }

    pub struct Connection {
        pub header: Header,
        pub process: Process,
        pub ends: Ends,
        /// How long an attempt took. Its header has the time when it began.
        pub latency: u64,
        /// A positive errno.
        pub error: u32,
        pub step: u32,
    }

    pub struct BindSettings {
        pub pid: u32,
        pub ignore_errors: u32,
        /// A bit for each port that is left out.
        pub hidden_ports: [u8; 8192],
    }

    pub struct Bind {
        pub header: Header,
        pub process: Process,
        pub ends: Ends,
        pub device_name: [u8; 16],
        pub device_index: u32,
        pub result: i32,
        pub protocol: u16,
        /// Reuse port, reuse address, bind without port, transparent, free bind: each 0 or not.
        pub options: [u8; 5],
        pub padding: u8,
    }

    pub struct Retransmission {
        pub header: Header,
        pub ends: Ends,
        pub bytes: u32,
        pub state: u8,
        pub tcp_flags: u8,
        pub padding: [u8; 2],
    }

    pub struct DropSettings {
        pub node_namespace: u32,
    }

    pub struct Dropped {
        pub header: Header,
        /// The packet's source is `local`.
        pub ends: Ends,
        pub reason: u32,
        /// 0 when the packet was not told by its socket, so that only its pod is known.
        pub state: u8,
        pub tcp_flags: u8,
        pub padding: [u8; 2],
    }

    /// The process that uses a socket; all zeroes when it is not known.
    #[derive(Default)]
    pub struct Owner {
        pub process: Process,
        pub parent_comm: [u8; 16],
        pub parent_pid: u32,
        pub mount_namespace: u32,
    }

    /// Followed by the start of its payload, for the gadgets that read it.
    pub struct Packet {
        pub header: Header,
        /// Never 0, which marks [`OwnerPaths`].
        pub protocol: u8,
        pub packet_type: u8,
        pub tcp_flags: u8,
        pub padding: [u8; 5],
        pub sequence: u32,
        /// Of the whole payload.
        pub length: u32,
        pub ends: Ends,
        pub owner: Owner,
    }

    /// Precedes a process's packets. Followed by its walked working directory, then its walked executable.
    pub struct OwnerPaths {
        pub header: Header,
        pub zero: u8,
        pub cwd_walk: u8,
        pub exe_walk: u8,
        pub padding: [u8; 7],
        pub cwd_len: u16,
        pub pid: u32,
    }

    pub struct DnsSettings {
        pub resolve: u64,
        /// A bit for each port that is followed.
        pub ports: [u8; 8192],
    }

    pub struct ListingSettings {
        /// When not 0, every socket of the network namespace is listed, whatever its cgroup.
        pub whole_namespace: u32,
    }

    pub struct LiveSocket {
        /// 0 for a socket in `TIME_WAIT`.
        pub cgroup: u64,
        pub inode: u64,
        pub ends: Ends,
        pub protocol: u32,
        pub state: u32,
    }
}
