//! What the index knows beside the census, and only `host`, `ancestry` and the black box ask for.

use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use tracelet_core::containers::{Container, Occupant, Pod};

use super::commands::PodCommand;
use super::life::Life;
use super::{Census, CgroupId};

/// It is brought up to date before each census is published.
#[derive(Clone, Default)]
pub struct Details(pub(crate) Arc<RwLock<Known>>);

#[derive(Default)]
pub(crate) struct Known {
    /// The node's own cgroups, each as if it were a container.
    pub host: FxHashMap<CgroupId, Occupant>,
    /// By pod uid.
    pub pods: FxHashMap<String, PodDetails>,
    /// Whether a cgroup in `host` has ended since the last census, which does not show that.
    pub has_news: bool,
}

pub(crate) struct PodDetails {
    pub commands: Arc<[PodCommand]>,
    pub life: Arc<Life>,
}

impl Known {
    /// `path` leads from `cgroup_root` to a cgroup that is no container's.
    pub fn add_host(&mut self, id: CgroupId, path: &str, cgroup_root: &Path, node: &str) {
        self.host.entry(id).or_insert_with(|| {
            let container = Container {
                id: format!("/{id}"),
                name: format!("/{path}"),
                cgroup_folder: cgroup_root.join(path),
                pod: Arc::new(Pod { node: node.into(), host_network: true, ..Pod::default() }),
                ..Container::default()
            };
            Occupant::Container { container: Arc::new(container), ended: false }
        });
    }

    pub fn end_host(&mut self, id: CgroupId) {
        if let Some(Occupant::Container { ended, .. }) = self.host.get_mut(&id) {
            (*ended, self.has_news) = (true, true);
        }
    }

    pub fn follow(&mut self, census: &Census, details_of: impl Fn(&str) -> Option<PodDetails>) {
        self.host.retain(|id, _| census.cgroups.contains_key(id));
        let details = |occupant: &Occupant| match occupant {
            Occupant::Container { container, .. } => {
                details_of(&container.pod.uid).map(|details| (container.pod.uid.clone(), details))
            }
            _ => None,
        };
        self.pods = census.cgroups.values().filter_map(details).collect();
    }
}

/// The path of the cgroup, if this stands for one of the node's own. No runtime begins an id with a slash.
pub(crate) fn host_cgroup(container: &Container) -> Option<&str> {
    container.id.starts_with('/').then_some(&container.name)
}
