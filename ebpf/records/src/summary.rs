//! Keys and values of the tables in which the summary gadgets count.
//!
//! Every key starts with a [`Slot`], and every value with its counters.

use crate::network::Ends;
use crate::stack::Stack;

/// A file name and its NUL.
pub const NAME_ROOM: usize = 256;
pub const DISK_NAME_ROOM: usize = 32;
pub const LATENCY_BUCKETS: usize = 27;
/// Stands for a cgroup when `biolatency` measures every request. No cgroup has this id.
pub const WHOLE_NODE: u64 = 0;
/// Room for a walked path, whose last component may begin just before the limit.
pub const PROGRAM_PATH_ROOM: usize = crate::WALKED_PATH_BYTES + NAME_ROOM;

crate::shared! {
    /// Whose a row is, and when it was begun. Probes write only to rows of the current epoch.
    #[derive(Default)]
    pub struct Slot {
        pub cgroup: u64,
        pub epoch: u64,
    }

    /// The process behind a row; all zero when it is not known.
    #[derive(Default)]
    pub struct Actor {
        pub mount_namespace: u32,
        pub pid: u32,
        pub comm: [u8; 16],
    }

    pub struct FileSettings {
        pub all_files: u64,
    }

    pub struct FileChoice {
        pub wanted: FileSettings,
        pub resolve: u64,
    }

    pub struct FileKey {
        pub slot: Slot,
        pub inode: u64,
        pub device: u32,
        pub tid: u32,
        /// Tells apart files that had the same inode number one after the other.
        pub name_hash: u64,
    }

    pub struct FileUse {
        /// Reads, writes, bytes read, bytes written.
        pub counters: [u64; 4],
        pub actor: Actor,
        pub mode: u64,
        pub name: [u8; NAME_ROOM],
    }

    /// On request the file's walked path follows its name, as far as that has room. The upper half of `mode` then says
    /// how many bytes both take, or more if the path was cut.
    pub struct FileTraffic {
        /// Of the bytes in the counters that follow, those that were read and written.
        pub moved: [u64; 2],
        pub usage: FileUse,
    }

    pub struct TrafficSettings {
        /// 0 for all.
        pub pid: u32,
        /// 4, 6, or 0 for both.
        pub ip_version: u32,
    }

    pub struct TrafficKey {
        pub slot: Slot,
        pub ends: Ends,
        pub pid: u64,
    }

    pub struct Traffic {
        /// Calls that sent, calls that received, bytes offered, bytes received, bytes accepted.
        pub counters: [u64; 5],
        pub actor: Actor,
    }

    pub struct DiskKey {
        pub slot: Slot,
        pub pid: u32,
        pub major: u32,
        pub minor: u32,
        pub write: u32,
    }

    pub struct DiskUse {
        /// Requests, bytes, microseconds.
        pub counters: [u64; 3],
        pub actor: Actor,
        pub disk: [u8; DISK_NAME_ROOM],
    }

    pub struct LatencySettings {
        pub whole_node: u64,
        /// 0 for every disk.
        pub major: u32,
        pub minor: u32,
    }

    pub struct Latencies {
        pub buckets: [u64; LATENCY_BUCKETS],
        /// Requests that could not be followed to their end.
        pub lost: u64,
    }

    /// A process that has a descriptor of a BPF program, or of a link to it.
    pub struct Holder {
        pub program: u32,
        pub pid: u32,
        pub comm: [u8; 16],
    }

    pub struct ProfileSettings {
        pub user: u32,
        pub kernel: u32,
        /// The depth of the PID namespace of the agent's /proc.
        pub pid_level: u32,
    }

    pub struct SampleKey {
        pub slot: Slot,
        /// Of all that follows the count in [`Samples`].
        pub hash: u64,
    }

    pub struct Samples {
        pub count: u64,
        pub actor: Actor,
        pub stack: Stack,
    }

    pub struct ProgramKey {
        pub cgroup: u64,
        pub inode: u64,
    }

    /// Where a sampled program's file is, for a process that ends before the agent can look.
    pub struct ProgramPath {
        pub len: u64,
        pub components: [u8; PROGRAM_PATH_ROOM],
    }
}
