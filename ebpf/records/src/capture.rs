//! Whole packets, for `tcpdump`.

use crate::Header;
use crate::network::Address;

/// How many bytes one record holds, and how many records one packet is worth.
pub const PIECE_BYTES: usize = 16 << 10;
pub const PIECES: u32 = 4;
/// How many networks a filter names.
pub const HOSTS: usize = 8;
/// How many pods' network namespaces are tapped.
pub const TAPS: u32 = 512;

crate::shared! {
    /// Followed by bytes of the packet, which begins with its IP header. All pieces of a packet have the same header.
    pub struct Piece {
        pub header: Header,
        /// Of the whole packet, and of as much as is captured.
        pub length: u32,
        pub captured: u32,
        pub offset: u32,
        pub interface: u32,
        pub is_outgoing: u32,
        /// Set if it was seen on a device of the pod, and not at a socket of the container.
        pub is_of_pod: u32,
    }

    #[derive(Default)]
    pub struct Network {
        pub address: Address,
        pub mask: Address,
    }

    pub struct CaptureSettings {
        pub snap_length: u32,
        /// 0 for any port, also none.
        pub has_ports: u32,
        /// A bit for each protocol and each port that is captured.
        pub protocols: [u8; 32],
        pub ports: [u8; 8192],
        /// Either address must be in one of them. An empty mask allows all.
        pub hosts: [Network; HOSTS],
    }
}
