//! What `memleak` records.

use crate::stack::Image;
use crate::summary::{Actor, Slot};

/// How many sampled allocations can be outstanding.
pub const ALLOCATIONS: u32 = 65_536;

crate::shared! {
    pub struct LeakSettings {
        /// On average, one allocation is sampled in this many bytes.
        pub sample_bytes: u32,
    }

    pub struct AllocationKey {
        /// Stands for the process and its program. See [`heap`].
        pub heap: u64,
        pub address: u64,
    }

    pub struct Allocation {
        /// How many bytes the sample stands for.
        pub bytes: u64,
        pub stack: u64,
    }

    /// The stacks that allocate go through a table, so that each is named while its process lives.
    pub struct SiteKey {
        pub slot: Slot,
        pub stack: u64,
    }

    pub struct Site {
        pub samples: u64,
        pub actor: Actor,
        pub image: Image,
    }
}

/// `local_pid` is the process's id in the agent's /proc.
#[inline(always)]
pub const fn heap(local_pid: u32, stack_start: u64) -> u64 {
    crate::stack::mix(crate::stack::mix(0, local_pid as u64), stack_start)
}
