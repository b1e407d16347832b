//! The stacks of events. Each distinct one is kept once, in a map, and a record holds only its id.

use crate::Header;
use crate::summary::Image;

pub const USER_FRAMES: usize = 64;
pub const KERNEL_FRAMES: usize = 40;
/// How many distinct stacks of one Trace can wait for the agent.
pub const STACKS: u32 = 1024;

crate::shared! {
    /// Addresses are innermost first, and followed by zeroes.
    pub struct EventStack {
        pub image: Image,
        pub user: [u64; USER_FRAMES],
        pub kernel: [u64; KERNEL_FRAMES],
    }
}

impl Header {
    #[inline(always)]
    pub const fn mount_namespace_id(&self) -> u32 {
        self.mount_namespace as u32
    }

    /// 0 for none.
    #[inline(always)]
    pub const fn stack(&self) -> u32 {
        (self.mount_namespace >> 32) as u32
    }

    #[inline(always)]
    pub const fn with_stack(self, id: u32) -> Self {
        Self { mount_namespace: self.mount_namespace_id() as u64 | (id as u64) << 32, ..self }
    }
}
