//! The packets that sockets send and receive, as two programs on the root cgroup see them.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{bpf_get_socket_cookie, bpf_skb_cgroup_id, bpf_skb_load_bytes};

use crate::Object;
use crate::memory::{at_most, atomic_add, now};
use crate::records::Header;
use crate::records::headers::{self, Bytes, Headers};
use crate::records::network::{Ends, PACKET_OUTGOING, Packet};
use crate::select::{self, Origin};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::SkBuffContext;
use zerocopy::FromBytes;

use super::PacketProbe;
use super::owners::Owners;
use super::socket::Socket;

const PASS: i32 = 1;
/// One for each run that can be preempted or interrupted on a CPU at one time. A further one is counted as lost.
const SLOTS: u32 = 8;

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

#[derive(Clone, Copy)]
struct Buffer(*mut __sk_buff);

impl Bytes for Buffer {
    #[inline(always)]
    fn get<T: FromBytes>(self, offset: u32) -> Option<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper fills `value` when it succeeds, and any bytes are a valid `T`.
        unsafe {
            let result = bpf_skb_load_bytes(self.0.cast(), offset, value.as_mut_ptr().cast(), size_of::<T>() as u32);
            (result == 0).then(|| value.assume_init())
        }
    }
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
        // SAFETY: the program's context.
        unsafe { (&raw const (*self.buffer.0).len).read_volatile() }.saturating_sub(self.headers.payload_offset)
    }

    #[inline(always)]
    pub fn payload_start<T: FromBytes>(&self) -> Option<T> {
        self.buffer.get(self.headers.payload_offset)
    }

    /// Always a full socket: the listener, until a handshake is complete.
    #[inline(always)]
    pub fn socket(&self) -> Socket {
        // SAFETY: the program's context.
        let pointer: usize = unsafe { (&raw const (*self.buffer.0).__bindgen_anon_2).cast::<usize>().read_volatile() };
        // The verifier allows no arithmetic on this pointer, but does on a copy that a helper has made.
        Socket::at(Object(&raw const pointer as usize).read_pointer(0))
    }

    /// A number that no other socket has had.
    #[inline(always)]
    pub fn socket_cookie(&self) -> u64 {
        // SAFETY: the program's context.
        unsafe { bpf_get_socket_cookie(self.buffer.0.cast()) }
    }

    #[inline(always)]
    fn describe(&self, packet: &mut Packet) {
        let (headers, socket) = (&self.headers, self.socket());
        let stack: u32 = self.owners.find(self.origin.cgroup, socket, headers.protocol, &mut packet.owner);
        let mount_namespace = packet.owner.mount_namespace.into();
        packet.header = Header { cgroup: self.origin.cgroup, time: now(), mount_namespace }.with_stack(stack);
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
        let Some(slot) = slots.claim() else { return origin.count_lost() };
        self.describe(&mut slot.record.packet);
        match self.copy_payload(&mut slot.record.payload) {
            Some(len) => origin.submit_prefix(&slot.record, size_of::<Packet>() + len),
            None => origin.count_lost(),
        }
        slot.add_users(-1);
    }

    #[inline(always)]
    fn copy_payload<const N: usize>(&self, target: &mut [u8; N]) -> Option<usize> {
        let Some(last) = N.checked_sub(1) else { return Some(0) };
        // The verifier must see that the length is not 0.
        let len = at_most((self.payload_len() as usize).wrapping_sub(1), last) + 1;
        let (offset, target) = (self.headers.payload_offset, target.as_mut_ptr().cast());
        // SAFETY: `target` has room for `len` bytes.
        (unsafe { bpf_skb_load_bytes(self.buffer.0.cast(), offset, target, len as u32) } == 0).then_some(len)
    }
}

#[repr(C)]
struct Record<const N: usize> {
    packet: Packet,
    payload: [u8; N],
}

#[repr(C)]
struct Slot<const N: usize> {
    users: u64,
    record: Record<N>,
}

impl<const N: usize> Slot<N> {
    #[inline(always)]
    fn add_users(&mut self, change: i64) -> u64 {
        // SAFETY: a map value.
        unsafe {
            atomic_add(&raw mut self.users, change as u64);
            (&raw const self.users).read_volatile()
        }
    }
}

/// Room to build records in; declare it with `#[map]`. Unlike a tracing program, a cgroup program can be
/// preempted or interrupted by itself, so each run claims a slot.
#[repr(transparent)]
pub struct Slots<const N: usize>(PerCpuArray<Slot<N>>);

impl<const N: usize> Slots<N> {
    #[expect(clippy::new_without_default, reason = "a map is only ever a static")]
    pub const fn new() -> Self {
        Self(PerCpuArray::with_max_entries(SLOTS, 0))
    }

    #[inline(always)]
    fn claim(&self) -> Option<&'static mut Slot<N>> {
        for index in 0..SLOTS {
            // SAFETY: only `users` is touched until it shows that no other run has the slot.
            let slot = unsafe { &mut *self.0.get_ptr_mut(index)? };
            if slot.add_users(1) == 1 {
                return Some(slot);
            }
            slot.add_users(-1);
        }
        None
    }
}
