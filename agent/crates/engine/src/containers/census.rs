//! A snapshot of the node's cgroups. The index publishes it; each run derives its selector map from it.

use rustc_hash::FxHashMap;
use tracelet_core::containers::Occupant;

/// A cgroup v2 id. The kernel hands them out in rising order.
pub type CgroupId = u64;

/// What runs in each of the node's cgroups at one moment.
#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Every live cgroup with an id up to this one is in `cgroups`. Probes treat higher ids as undecided.
    pub watermark: CgroupId,
    /// Removed cgroups stay for a while, so that their last events can still be named.
    pub cgroups: FxHashMap<CgroupId, Occupant>,
}
