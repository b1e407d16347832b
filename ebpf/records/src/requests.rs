//! The bytes of connections, for `requests`.

use crate::Header;
use crate::network::{Ends, Owner};

/// How many bytes one record holds, and how many records one packet or call is worth.
pub const PIECE_BYTES: usize = 8192;
pub const PIECES: u32 = 32;
/// How many connections, and how many TLS sessions, are followed at one time.
pub const CONNECTIONS: u32 = 32_768;
/// Set in the id of a TLS session, and never in that of a socket.
pub const SESSION: u64 = 1 << 63;

/// The bits of [`Segment::flags`].
pub mod flag {
    /// It is also the number of the direction.
    pub const INCOMING: u32 = 1;
    /// No byte has gone either way before it.
    pub const FIRST: u32 = 1 << 1;
    pub const ACKNOWLEDGES: u32 = 1 << 2;
    /// No byte follows it in its direction.
    pub const LAST: u32 = 1 << 3;
    /// The process has closed the socket, or freed the session.
    pub const CLOSED: u32 = 1 << 4;
    pub const RESET: u32 = 1 << 5;
    /// A session's `ends` are only those of the socket that its thread used just before or after.
    pub const GUESSED: u32 = 1 << 6;
}

crate::shared! {
    /// Bytes of a TCP connection, or plaintext of a TLS session. As many of them follow as were captured.
    pub struct Segment {
        pub header: Header,
        /// The socket's cookie, which is 0 while it has only a listener, or the session's id.
        pub id: u64,
        /// How many records its Trace had lost before it.
        pub lost: u64,
        /// Of its first byte. It wraps around, and may start anywhere.
        pub position: u32,
        /// How far the other direction had come.
        pub acknowledged: u32,
        pub length: u32,
        pub flags: u32,
        /// All zeroes for a session whose socket is not known yet.
        pub ends: Ends,
        pub owner: Owner,
    }

    /// Bytes that the agent has no use for, under the id of their connection.
    pub struct Mute {
        pub until: u64,
        /// For each direction.
        pub starts: [u32; 2],
        pub lengths: [u32; 2],
    }

    pub struct RequestSettings {
        /// 0 until a TLS library is probed.
        pub has_sessions: u64,
    }
}

impl Mute {
    pub const fn everything(until: u64) -> Self {
        Self { until, starts: [0; 2], lengths: [u32::MAX; 2] }
    }

    #[inline(always)]
    pub fn covers(&self, is_incoming: bool, position: u32, length: u32) -> bool {
        let (start, muted) =
            if is_incoming { (self.starts[1], self.lengths[1]) } else { (self.starts[0], self.lengths[0]) };
        muted == u32::MAX || u64::from(position.wrapping_sub(start)) + u64::from(length) <= muted.into()
    }
}
