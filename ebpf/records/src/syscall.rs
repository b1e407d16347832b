//! Records of `seccomp` and `traceloop`.

use crate::Header;

/// Syscall numbers from here up are not told apart. The kernel has used about 470.
pub const SYSCALL_NUMBERS: usize = 1024;
/// In the place of a syscall's number: the runtime is creating the container, so nothing was missed.
pub const CONTAINER_CREATED: u32 = u32::MAX;

/// A chunk and the kernel's overhead just fit the 4 KiB that its allocator hands out at most.
pub const CALLS_PER_CHUNK: u64 = 10;
/// How many calls are kept of one cgroup.
pub const CALLS_PER_LOOP: u64 = 500;
/// One is spare. A CPU that stalls in a probe can leave a slot empty, or spoil one after the loop has come round.
pub const CHUNKS_PER_LOOP: u64 = CALLS_PER_LOOP / CALLS_PER_CHUNK + 1;
pub const SLOTS_PER_LOOP: u64 = CALLS_PER_CHUNK * CHUNKS_PER_LOOP;
/// How many cgroups can have a loop at one time.
pub const LOOPS: u32 = 256;
/// The most that is reported of a path or buffer.
pub const CONTENT_LIMIT: usize = 128;
/// One byte more, which shows that it was cut, and a string's NUL.
pub const CONTENT_ROOM: usize = CONTENT_LIMIT + 2;

/// Values of [`Capture::kind`]; 0 stands for none.
pub mod capture {
    pub const STRING: u8 = 1;
    /// A buffer whose length is the next argument.
    pub const INPUT: u8 = 2;
    /// A buffer whose length is the call's result.
    pub const OUTPUT: u8 = 3;
}

crate::shared! {
    pub struct SeccompSettings {
        /// Each use is reported once in an epoch.
        pub epoch: u32,
        // This architecture's numbers for the calls by which the probe follows a runtime.
        pub prctl: u32,
        pub seccomp: u32,
        pub pivot_root: u32,
        pub chroot: u32,
    }

    /// A cgroup has made this call for the first time.
    pub struct SyscallUse {
        pub header: Header,
        pub number: u32,
        pub is_32_bit: u32,
    }

    /// An argument that points at something worth keeping.
    pub struct Capture {
        pub kind: u8,
        pub argument: u8,
    }

    /// How `traceloop` treats one syscall.
    pub struct Rule {
        pub captures: [Capture; 2],
        pub skip: u8,
        pub is_exec: u8,
    }

    pub struct LoopSettings {
        /// By number: the machine's own calls, then those of its 32-bit mode.
        pub rules: [[Rule; SYSCALL_NUMBERS]; 2],
    }

    /// The state of one cgroup's loop.
    #[derive(Default)]
    pub struct LoopHead {
        /// See [`Self::sequence`].
        pub next: u64,
        /// How many of those numbers stand for no further call: it found no room, was counted already, or took
        /// another number.
        pub lost: u64,
        /// Set by the agent, to record nothing more.
        pub closed: u64,
    }

    pub struct ChunkKey {
        pub cgroup: u64,
        pub index: u64,
    }

    pub struct Content {
        /// One more than the number of bytes; 0 if nothing was read.
        pub len: u16,
        pub bytes: [u8; CONTENT_ROOM],
    }

    pub struct Call {
        /// One more than its sequence number; 0 while the slot is being written.
        pub stamp: u64,
        pub time: u64,
        pub arguments: [u64; 6],
        pub result: i64,
        pub comm: [u64; 2],
        pub mount_namespace: u32,
        pub pid: u32,
        pub tid: u32,
        pub number: i32,
        pub cpu: u32,
        pub is_32_bit: u16,
        pub finished: u16,
        pub contents: [Content; 2],
    }
}

pub type Chunk = [Call; CALLS_PER_CHUNK as usize];

/// Where the kernel has no fetching atomics, the top bits of [`LoopHead::next`] count the probes that are
/// taking a number just now. This is one of them.
pub const ONE_TAKER: u64 = 1 << 52;

impl LoopHead {
    /// The sequence number of the next call.
    pub const fn sequence(&self) -> u64 {
        self.next % ONE_TAKER
    }
}

impl ChunkKey {
    /// The chunk that holds a call, and the call's place in it.
    #[inline(always)]
    pub const fn of(cgroup: u64, sequence: u64) -> (Self, usize) {
        (Self { cgroup, index: sequence / CALLS_PER_CHUNK % CHUNKS_PER_LOOP }, (sequence % CALLS_PER_CHUNK) as usize)
    }
}
