//! The layouts that probes write and the agent reads, one module for each family of gadgets.
//!
//! Every type here is `repr(C)` without padding, which the `zerocopy` derives enforce.
#![no_std]

pub mod blackbox;
pub mod capture;
pub mod cgroups;
pub mod declared;
pub mod headers;
pub mod layout;
pub mod lineage;
pub mod memory;
pub mod network;
pub mod prefilter;
pub mod process;
pub mod requests;
pub mod schedule;
pub mod seats;
pub mod selection;
pub mod stack;
pub mod summary;
pub mod syscall;
pub mod system;

/// Declares structs that cross between a probe and the agent.
#[macro_export]
macro_rules! shared {
    ($($item:item)*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        #[derive(::zerocopy::FromBytes, ::zerocopy::IntoBytes, ::zerocopy::Immutable, ::zerocopy::KnownLayout)]
        $item
    )*};
}

shared! {
    /// Starts every record in a Trace's ring.
    pub struct Header {
        pub cgroup: u64,
        /// Nanoseconds since boot, suspension included.
        pub time: u64,
        /// In the lower half. The upper holds the id of the event's [`stack`], or 0.
        pub mount_namespace: u64,
    }

    /// A task, with ids as the host sees them.
    #[derive(Default, PartialEq, Eq, Hash)]
    pub struct Process {
        pub pid: u32,
        pub tid: u32,
        pub uid: u32,
        pub gid: u32,
        pub comm: [u8; 16],
    }
}

/// Room for a path that a probe walks: its components, each ended by a NUL, innermost first.
pub const WALKED_PATH_BYTES: usize = 1024;
/// How a walk ended; 0 stands for no walk.
pub const WALK_WHOLE: u8 = 1;
pub const WALK_CUT: u8 = 2;
/// Added to either: the walk began not at the file, but at the folder from which its given path is looked up.
pub const WALK_FROM_START: u8 = 4;
