//! Records of the probe that follows cgroups as they come and go.

pub const CREATED: u64 = 0;
pub const REMOVED: u64 = 1;
/// The kernel's own limit for this path.
pub const PATH_BYTES: usize = 1024;

crate::shared! {
    /// A created cgroup's path follows.
    pub struct CgroupChange {
        pub id: u64,
        pub kind: u64,
        /// How many records were lost before this one, since the probe was loaded.
        pub lost_before: u64,
    }
}
