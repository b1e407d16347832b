//! What the gadgets record that follow the scheduler.

use crate::stack::{Image, KERNEL_FRAMES, REGISTER_WORDS};
use crate::summary::{Actor, Slot};
use crate::{Header, Process};

/// How many threads a Trace can follow.
pub const THREADS: u32 = 16_384;

// What a thread is doing, in the order of `tracelet_core::gadgets::walltime::STATES`.
pub const RUNNING: u32 = 0;
pub const RUNNABLE: u32 = 1;
pub const THROTTLED: u32 = 2;
pub const DISK: u32 = 3;
pub const NETWORK: u32 = 4;
pub const LOCK: u32 = 5;
pub const MEMORY: u32 = 6;
pub const SLEEP: u32 = 7;
pub const STATES: usize = 8;

crate::shared! {
    /// A thread's current state. For some waits only their end shows what they were for.
    #[derive(Default)]
    pub struct Activity {
        pub since: u64,
        pub state: u32,
        /// Set while it waits on `futex`.
        pub is_on_futex: u32,
        /// The address that it last waited on.
        pub futex: u64,
        /// The `struct eventpoll` that it waits on, or 0.
        pub epoll: u64,
    }

    #[derive(Default)]
    pub struct ThreadTime {
        /// Nanoseconds in each state, without the current one.
        pub spent: [u64; STATES],
        pub activity: Activity,
        /// Tells it from a later thread with the same id.
        pub started: u64,
        /// While it is runnable: its `struct cfs_rq`, and for how long that had been throttled in all.
        pub queue: u64,
        pub throttled_before: u64,
        pub is_reclaiming: u64,
    }

    /// Of a live thread from an iterator, or of one that has ended from the ring.
    pub struct ThreadReading {
        pub header: Header,
        pub process: Process,
        pub time: ThreadTime,
    }

    pub struct WaitKey {
        pub slot: Slot,
        pub actor: Actor,
        pub stack: u32,
        pub state: u32,
    }

    /// A wait's row is begun with it, so that its stack is named in time.
    #[derive(Default)]
    pub struct Waited {
        /// Those that have ended.
        pub waits: u64,
        pub nanoseconds: u64,
    }

    #[derive(Default)]
    pub struct Blocked {
        /// Its state is [`RUNNING`] unless it is blocked.
        pub activity: Activity,
        pub cgroup: u64,
        pub actor: Actor,
        /// The id is even for a thread that was found blocked, whose stack is in an [`Asleep`].
        pub stack: u64,
    }

    pub struct Asleep {
        pub cgroup: u64,
        pub stack: u64,
        pub image: Image,
        pub thread_pointer: u64,
        /// False for a kernel thread or a 32-bit program, whose registers mean nothing here.
        pub is_native: u64,
        pub registers: [u64; REGISTER_WORDS],
        pub kernel: [u64; KERNEL_FRAMES],
    }

    /// A live thread. What concerns its whole process is only in that of the leader.
    pub struct ThreadUse {
        pub header: Header,
        pub process: Process,
        /// Nanoseconds on a CPU, for the leader with those of the threads that have ended.
        pub cpu_time: u64,
        /// In nanoseconds since boot.
        pub started: u64,
        /// The process's id in the agent's /proc.
        pub local_pid: u64,
    }
}
