//! Records of the system gadgets.

use crate::{Header, Process};

/// The longest string that `mountsnoop` reports.
pub const MOUNT_TEXT_LIMIT: usize = 511;
/// The kernel's limit on a path component, and its NUL.
pub const FILE_NAME_ROOM: usize = 256;

/// Values of [`Signal::route`].
pub mod signal_route {
    /// The kernel's tracepoint, for a signal that a task caused.
    pub const TASK: u32 = 0;
    /// The same, for one that the kernel raised by itself.
    pub const KERNEL: u32 = 1;
    // The rest are results of syscalls.
    pub const KILL: u32 = 2;
    pub const TKILL: u32 = 3;
    pub const TGKILL: u32 = 4;
    pub const PIDFD_SEND_SIGNAL: u32 = 5;
    pub const SIGQUEUE: u32 = 6;
    pub const TGSIGQUEUE: u32 = 7;
    /// The tracepoint again, for a signal that is reported under its target, whose name follows the record.
    pub const RECEIVED: u32 = 8;
}

/// Values of [`MountCall::call`].
pub mod mount_call {
    pub const MOUNT: u32 = 0;
    pub const UMOUNT: u32 = 1;
    pub const FSOPEN: u32 = 2;
    pub const FSCONFIG: u32 = 3;
    pub const FSMOUNT: u32 = 4;
    pub const FSPICK: u32 = 5;
    pub const MOVE_MOUNT: u32 = 6;
    pub const OPEN_TREE: u32 = 7;
    pub const MOUNT_SETATTR: u32 = 8;

    /// Which of a call's arguments are the descriptor, if any, and the path of the place that it acts on.
    #[inline(always)]
    pub const fn path_places(call: u32) -> Option<(Option<usize>, usize)> {
        match call {
            MOUNT => Some((None, 1)),
            UMOUNT => Some((None, 0)),
            FSPICK | OPEN_TREE | MOUNT_SETATTR => Some((Some(0), 1)),
            MOVE_MOUNT => Some((Some(2), 3)),
            _ => None,
        }
    }
}

crate::shared! {
    /// Zero stands for "any".
    pub struct SignalSettings {
        pub signal: i32,
        pub sender: u32,
        pub failed_only: u32,
        pub kill_only: u32,
    }

    pub struct SignalChoice {
        pub wanted: SignalSettings,
        pub also_received: u32,
        /// Whether to leave out the sender of a signal that was received.
        pub hide_strangers: u32,
    }

    pub struct Signal {
        pub header: Header,
        pub sender: Process,
        pub signal: i32,
        /// A host thread id from the tracepoint; from a syscall, its argument.
        pub target: i32,
        pub result: i32,
        pub route: u32,
    }

    pub struct OomSettings {
        /// Whether to leave out a triggering task that is outside the victim's cgroup.
        pub hide_strangers: u64,
    }

    pub struct OomKill {
        pub header: Header,
        pub victim: Process,
        pub trigger: Process,
        pub pages: u64,
    }

    pub struct OomVictim {
        pub kill: OomKill,
        pub resident_pages: u64,
        pub was_chosen: u64,
    }

    /// Followed by its strings, each ended by a NUL (one byte over the limit if it was cut), and on request by the
    /// walked start of its path and a byte that says how that walk ended.
    pub struct MountCall {
        pub header: Header,
        pub process: Process,
        pub latency: u64,
        pub arguments: [u64; 5],
        /// The start of the `struct mount_attr` of `mount_setattr`: set, clear and propagation.
        pub attributes: [u64; 3],
        pub call: u32,
        pub result: i32,
        /// For each argument, how many bytes its string takes; 0 where it has none.
        pub text_lens: [u16; 5],
        pub text_unreadable: u16,
        pub padding: u32,
    }

    pub struct CapabilitySettings {
        pub audited_only: u32,
        pub unique: u32,
    }

    pub struct CapabilityCheck {
        pub header: Header,
        pub process: Process,
        pub effective: u64,
        pub own_namespace: u32,
        pub target_namespace: u32,
        pub capability: i32,
        /// The kernel's `CAP_OPT_*` bits.
        pub options: u32,
        pub syscall: i32,
        pub is_32_bit: u16,
        pub denied: u16,
    }

    pub struct SeccompVerdict {
        pub header: Header,
        pub process: Process,
        pub syscall: i64,
        pub action: u32,
        pub is_32_bit: u32,
    }

    pub struct SlowFileSettings {
        /// The superblock's.
        pub magic: u64,
        pub nanoseconds: u64,
    }

    pub struct SlowFileChoice {
        pub wanted: SlowFileSettings,
        pub resolve: u64,
    }

    /// Followed by the file's name, and on request by its walked path and a byte that says how that walk ended.
    pub struct SlowFileCall {
        pub header: Header,
        pub process: Process,
        pub latency: u64,
        pub offset: i64,
        /// The length of the range that was synced.
        pub length: u64,
        pub result: i64,
        /// The letter that the output shows.
        pub operation: u64,
    }
}

pub const CAP_OPT_NOAUDIT: u32 = 1 << 1;
pub const CAP_OPT_INSETID: u32 = 1 << 2;

/// Stands for a process that a Trace may not know of.
pub const STRANGER: Process = Process { pid: 0, tid: 0, uid: u32::MAX, gid: u32::MAX, comm: [0; 16] };
