//! A snapshot of the node's cgroups. The index publishes it; each run derives its selector map from it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Container, Pod};

/// A cgroup v2 id. The kernel hands them out in rising order.
pub type CgroupId = u64;

#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Every live cgroup with an id up to this one is in `cgroups`. Probes treat higher ids as undecided.
    pub watermark: CgroupId,
    /// Removed cgroups stay for a while, so that their last events can still be named.
    pub cgroups: FxHashMap<CgroupId, Occupant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occupant {
    /// Nothing that a pod's events may come from: the host, a pause container, a runtime's monitor.
    Host,
    /// Looks like a container, which is not identified yet. Its pod may be known already.
    Pending(Option<Arc<Pod>>),
    /// Looked like a container, but was not identified in time. Its pod may be known.
    Unidentified(Option<Arc<Pod>>),
    /// A container's top cgroup or one nested in it. `ended` once the container's cgroup is gone.
    Container { container: Arc<Container>, ended: bool },
}
