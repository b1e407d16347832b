//! The maps through which the agent tells a Trace's probes whom to record.

/// Selector entries: room for 4,096 containers, their nested cgroups and the undecided ones.
pub const SELECTOR_ENTRIES: u32 = 16_384;
/// How many undecided cgroups have their own loss count at one time.
pub const LEDGER_ENTRIES: u32 = 1024;

/// Values of the selector map. A cgroup without an entry is rejected, unless it is above the watermark.
pub const SELECTED: u8 = 1;
pub const UNDECIDED: u8 = 2;

/// Slots of the per-CPU loss counters, in an object without seats.
pub const LOST_SELECTED: u32 = 0;
pub const LOST_UNATTRIBUTED: u32 = 1;

crate::shared! {
    /// Fixed when the object is loaded.
    #[derive(Default)]
    pub struct Mode {
        /// When not 0, every process but this one is selected and the selector map is not read.
        pub all_but_pid: u32,
        /// When not 0, a container runtime's own work inside a container's cgroup is hidden.
        pub hide_runtime: u32,
        /// The depth of the node's PID namespace: 0, unless the node is itself a container.
        pub node_pid_level: u32,
        pub ring_bytes: u32,
        pub undecided_ring_bytes: u32,
    }

    /// What one undecided cgroup has written and lost.
    #[derive(Default)]
    pub struct Ledger {
        pub bytes: u64,
        pub lost: u64,
    }
}
