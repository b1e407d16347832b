//! Records of the black box. One layout serves every kind, so that one piece of code folds their repeats.

use crate::{Header, Process};

/// Values of [`Happening::kind`], with what its other members and its tail then hold.
pub mod kind {
    /// The tail is the start of the command line. With an errno in `code` the exec has failed, and it is the path.
    pub const EXEC: u16 = 0;
    /// `code` is the status as `wait` gives it, and `amount` the time when the process started.
    pub const EXIT: u16 = 1;
    /// The process is the target, `amount` its start, `code` the signal, and the tail the sender's name.
    pub const SIGNAL: u16 = 2;
    /// `code` is the errno, and the tail the path.
    pub const OPEN: u16 = 3;
    /// `code` is the capability that was denied.
    pub const CAPABILITY: u16 = 4;
    /// `code` is the seccomp filter's action, and `amount` the syscall.
    pub const SYSCALL: u16 = 5;
    /// `code` is the errno, or 0 if the process gave up. `amount` is the remote port, and the tail its address.
    pub const CONNECT: u16 = 6;
    /// An attempt has succeeded, to a port in `amount` to which one had failed.
    pub const CONNECTED: u16 = 7;
    /// The tail is the start of a DNS message.
    pub const DNS: u16 = 8;
    /// The OOM killer has weighed the process, which has `amount` pages.
    pub const WEIGHED: u16 = 9;
    /// It has chosen the process. `amount` is the size in pages of the memory that ran out.
    pub const OOM: u16 = 10;
    /// The process is dying of the signal in `code`. The header has its stack.
    pub const CRASH: u16 = 11;
}

/// Bits of [`Happening::flags`].
pub mod flag {
    /// The process's parent is in another cgroup, as a runtime is.
    pub const ROOT: u16 = 1;
    /// The kernel raised the signal by itself.
    pub const BY_KERNEL: u16 = 2;
    /// The signal's sender is outside the container.
    pub const FROM_OUTSIDE: u16 = 4;
    /// The syscall is a 32-bit program's.
    pub const COMPAT: u16 = 8;
    /// It is the machine's memory that ran out, and no limit.
    pub const WHOLE_NODE: u16 = 16;
    /// The tail is only the start of its text.
    pub const CUT: u16 = 32;
}

/// The longest path or command line that is kept.
pub const TEXT_BYTES: usize = 255;
/// A DNS header with the longest question.
pub const TAIL_BYTES: usize = 272;

crate::shared! {
    /// Followed by its tail.
    pub struct Happening {
        pub header: Header,
        pub process: Process,
        /// With the cgroup, the key of its [`Repeats`]. 0 for one that is never folded.
        pub fold: u64,
        /// How many it stands for: itself, and the repeats since the last record.
        pub count: u64,
        pub amount: u64,
        pub code: i32,
        pub kind: u16,
        pub flags: u16,
    }

    /// What the probe knows of one happening that may repeat.
    pub struct Repeats {
        pub total: u64,
        /// The part of the total that records have told of.
        pub reported: u64,
        pub reported_at: u64,
        pub last: u64,
    }
}
