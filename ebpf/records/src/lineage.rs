//! Where each of the node's processes came from.

/// How many ancestors are kept, nearest first.
pub const ANCESTORS: usize = 12;
/// How much is kept of the command that a runtime started.
pub const COMMAND_BYTES: usize = 512;

crate::shared! {
    pub struct Ancestor {
        pub pid: u32,
        pub comm: [u8; 16],
    }

    /// The first process of a line within its container: one that a runtime started there.
    #[derive(Default)]
    pub struct Root {
        /// Nanoseconds since boot.
        pub started: u64,
        pub cgroup: u64,
        pub mount_namespace: u32,
        pub pid_level: u32,
        pub pid: u32,
        /// Its id in the agent's /proc.
        pub local_pid: u32,
        /// Whether it is process 1 of its PID namespace.
        pub is_init: u64,
    }

    /// A copy of its parent's and one step more, so that it needs no entry of an ancestor that has exited.
    pub struct Lineage {
        pub started: u64,
        pub root: Root,
        pub count: u64,
        pub ancestors: [Ancestor; ANCESTORS],
    }

    /// A root's `argv`, each item ended by a NUL. What follows the last means nothing.
    pub struct Command {
        pub count: u32,
        /// Whether the kernel has put an interpreter in front.
        pub is_script: u32,
        pub len: u64,
        pub bytes: [u8; COMMAND_BYTES],
    }
}
