//! What the probes share that follow sockets and packets.

pub mod buffer;
pub mod owners;
pub mod socket;
pub mod traffic;

pub use traffic::{Slots, Traffic};

use crate::select::Origin;

/// A probe that sees the packets of selected sockets. [`packet_programs!`](crate::packet_programs) makes its programs.
pub trait PacketProbe {
    /// Called for each packet that a selected socket sends or receives.
    fn inspect(traffic: &Traffic) -> Option<()>;

    /// The Traces for which the process behind a socket with these ports is worth remembering.
    #[inline(always)]
    fn following(origin: Origin, _local_port: u16, _remote_port: u16) -> Option<Origin> {
        Some(origin)
    }

    /// Called in a process that has just been noted as a socket's owner. Each hook has its own `slot`, from 0 to 4.
    #[inline(always)]
    fn owner_noted(_origin: Origin, _slot: u32) {}
}

/// Declares the map `OWNERS` and the programs of a [`PacketProbe`].
#[macro_export]
macro_rules! packet_programs {
    ($probe:ty) => {
        $crate::saved_arguments!();
        $crate::stacks!();

        #[aya_ebpf::macros::map]
        static OWNERS: $crate::network::owners::Owners = $crate::network::owners::Owners::new();

        const _: () = {
            use aya_ebpf::macros::cgroup_skb;
            use aya_ebpf::programs::SkBuffContext;
            use $crate::network::traffic::observe;
            use $crate::{Call, entry, exit};

            #[cgroup_skb(ingress)]
            fn packet_received(context: SkBuffContext) -> i32 {
                observe::<$probe>(&context, false, &OWNERS)
            }

            #[cgroup_skb(egress)]
            fn packet_sent(context: SkBuffContext) -> i32 {
                observe::<$probe>(&context, true, &OWNERS)
            }

            // int tcp_connect(struct sock *sk)
            #[entry]
            fn owner_connects(call: Call) {
                OWNERS.note_user::<$probe>(call, 0, stacks());
            }

            // int udp_sendmsg(struct sock *sk, struct msghdr *msg, size_t len), and udpv6_sendmsg
            #[entry]
            fn owner_sends4(call: Call) {
                OWNERS.note_sender::<$probe>(call, 1, stacks());
            }

            #[entry]
            fn owner_sends6(call: Call) {
                OWNERS.note_sender::<$probe>(call, 2, stacks());
            }

            // int inet_bind(struct socket *sock, struct sockaddr *uaddr, int addr_len), and inet6_bind
            #[exit]
            fn owner_bound4(call: Call) {
                OWNERS.note_binder::<$probe>(call, 3, stacks());
            }

            #[exit]
            fn owner_bound6(call: Call) {
                OWNERS.note_binder::<$probe>(call, 4, stacks());
            }

            #[unsafe(link_section = "iter/task_file")]
            #[unsafe(no_mangle)]
            extern "C" fn find_owners(visit: &$crate::task::FileVisit) -> i32 {
                OWNERS.note_open_file::<$probe>(visit);
                0
            }
        };
    };
}
