//! The packets that sockets send and receive, as two programs on the root cgroup see them.

use aya_ebpf::helpers::generated::{bpf_get_socket_cookie, bpf_skb_cgroup_id};

use crate::memory::now;
use crate::records::Header;
use crate::records::headers::{self, Bytes, Headers};
use crate::records::network::{Ends, Owner, PACKET_OUTGOING, Packet};
use crate::select::{self, Origin};
use aya_ebpf::programs::SkBuffContext;
use zerocopy::FromBytes;

use super::PacketProbe;
use super::buffer::Buffer;
use super::owners::Owners;
use super::socket::Socket;

const PASS: i32 = 1;

/// Shows a packet to the probe if its socket is selected, and always lets it pass.
#[inline(always)]
pub fn observe<P: PacketProbe>(context: &SkBuffContext, outgoing: bool, owners: &'static Owners) -> i32 {
    inspect::<P>(Buffer(context.skb.skb), outgoing, owners);
    PASS
}

#[inline(always)]
fn inspect<P: PacketProbe>(buffer: Buffer, outgoing: bool, owners: &'static Owners) -> Option<()> {
    // SAFETY: the program's context.
    let origin = select::cgroup(unsafe { bpf_skb_cgroup_id(buffer.0) })?;
    let mut headers = headers::parse(buffer)?;
    if !outgoing {
        let Ends { local, remote, local_port, remote_port, namespace } = headers.ends;
        headers.ends =
            Ends { local: remote, remote: local, local_port: remote_port, remote_port: local_port, namespace };
    }
    P::inspect(&Traffic { origin, outgoing, headers, buffer, owners })
}

/// One packet. The `local` end of its headers is the socket's.
pub struct Traffic {
    pub origin: Origin,
    pub outgoing: bool,
    pub headers: Headers,
    buffer: Buffer,
    owners: &'static Owners,
}

impl Traffic {
    #[inline(always)]
    pub fn payload_len(&self) -> u32 {
        self.buffer.length().saturating_sub(self.headers.payload_offset)
    }

    #[inline(always)]
    pub fn payload_start<T: FromBytes>(&self) -> Option<T> {
        self.buffer.get(self.headers.payload_offset)
    }

    /// Always a full socket: the listener, until a handshake is complete.
    #[inline(always)]
    pub fn socket(&self) -> Socket {
        self.buffer.socket()
    }

    /// A number that no other socket has had.
    #[inline(always)]
    pub fn socket_cookie(&self) -> u64 {
        // SAFETY: the program's context.
        unsafe { bpf_get_socket_cookie(self.buffer.0.cast()) }
    }

    /// Overwrites `owner` with the process that uses the socket, and gives a header with its stack.
    #[inline(always)]
    pub fn find_owner(&self, owner: &mut Owner) -> Header {
        let stack: u32 = self.owners.find(self.origin.cgroup, self.socket(), self.headers.protocol, owner);
        Header { cgroup: self.origin.cgroup, time: now(), mount_namespace: owner.mount_namespace.into() }
            .with_stack(stack)
    }

    #[inline(always)]
    fn describe(&self, packet: &mut Packet) {
        let (headers, socket) = (&self.headers, self.socket());
        packet.header = self.find_owner(&mut packet.owner);
        // SAFETY: the program's context.
        let received_as = unsafe { (&raw const (*self.buffer.0).pkt_type).read_volatile() };
        packet.packet_type = if self.outgoing { PACKET_OUTGOING } else { received_as as u8 };
        (packet.protocol, packet.tcp_flags, packet.sequence) = (headers.protocol, headers.tcp_flags, headers.sequence);
        packet.length = self.payload_len();
        packet.ends = Ends { namespace: socket.namespace_id(), ..headers.ends };
    }

    /// Reports the packet to the Traces of `origin`, with up to `N` bytes of its payload. Unless `N` is 0, it must have some.
    #[inline(always)]
    pub fn submit<const N: usize>(&self, origin: Origin, slots: &Slots<N>) {
        let Some(mut record) = slots.claim() else { return origin.count_lost() };
        self.describe(&mut record.packet);
        match self.copy_payload(0, &mut record.payload) {
            Some(len) => origin.submit_prefix(&*record, size_of::<Packet>() + len),
            None => origin.count_lost(),
        }
    }

    /// Copies as much as fits, from `start` on, and gives how much that is. There must be some.
    #[inline(always)]
    pub fn copy_payload<const N: usize>(&self, start: u32, target: &mut [u8; N]) -> Option<usize> {
        self.buffer.copy(self.headers.payload_offset + start, self.payload_len().wrapping_sub(start), target)
    }
}

#[repr(C)]
pub struct Record<const N: usize> {
    packet: Packet,
    payload: [u8; N],
}

/// Room for packets with up to `N` bytes of their payload; declare it with `#[map]`.
pub type Slots<const N: usize> = crate::slots::Slots<Record<N>>;
