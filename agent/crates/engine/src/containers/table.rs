//! The node's cgroups, and the container that each belongs to. Plain and synchronous: time is an argument.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tracelet_core::containers::{Container, Occupant, Pod};

use super::cgroup_path::Claim;
use super::cri::{ContainerInfo, Demand};
use super::directory::{API_PATIENCE, Directory, RuntimeAnswer};
use super::{Census, CgroupId, Scan};

/// After this, a container without a name is unidentified. It is still looked for. A runtime may list a
/// container or sandbox only once it is made, and the kubelet allows that two minutes.
pub const IDENTIFY_WITHIN: Duration = Duration::from_secs(120);
/// The same limit for a container that has ended, counted from its end, so that it is decided before it is forgotten.
const IDENTIFY_ENDED_WITHIN: Duration = Duration::from_secs(20);
/// How long a removed cgroup can still name its last events.
pub const LINGER: Duration = Duration::from_secs(30);
/// How long after a restart all removed cgroups stay, so that each resumed run can name what its probe recorded meanwhile.
const RESUME_WITHIN: Duration = Duration::from_secs(120);
/// The limit on each of the two queues of removed cgroups.
pub const MAX_LINGERING: usize = 4096;

pub struct Table {
    cgroup_root: PathBuf,
    runtime: &'static str,
    watermark: CgroupId,
    /// Records of new cgroups were lost, so the watermark stays until a scan.
    has_gap: bool,
    cgroups: FxHashMap<CgroupId, Cgroup>,
    sites: FxHashMap<Arc<Claim>, ContainerCgroups>,
    newest_site: CgroupId,
    /// The last cgroup of each container has a queue of its own, so that a pod which keeps creating nested cgroups
    /// cannot push it out.
    ended: VecDeque<(Duration, CgroupId)>,
    other_removed: VecDeque<(Duration, CgroupId)>,
    /// No removed cgroup is forgotten for its age before this time.
    keeps_all_until: Duration,
}

/// What the next agent needs to name the cgroups that are gone by the time it starts.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedTable {
    of_host: Vec<CgroupId>,
    sites: Vec<SavedSite>,
}

#[derive(Serialize, Deserialize)]
struct SavedSite {
    claim: Arc<Claim>,
    container: Option<Arc<Container>>,
    cgroups: Vec<CgroupId>,
}

struct Cgroup {
    claim: Option<Arc<Claim>>,
    removed: bool,
}

/// The cgroups of one supposed container: its top one and all below.
struct ContainerCgroups {
    first_cgroup: CgroupId,
    since: Duration,
    pending_until: Duration,
    live_cgroups: usize,
    all_cgroups: usize,
    info: Option<ContainerInfo>,
    occupant: Occupant,
}

impl Table {
    pub fn new(cgroup_root: PathBuf, runtime: &'static str) -> Self {
        Self {
            cgroup_root,
            runtime,
            watermark: 0,
            has_gap: true,
            cgroups: FxHashMap::default(),
            sites: FxHashMap::default(),
            newest_site: 0,
            ended: VecDeque::new(),
            other_removed: VecDeque::new(),
            keeps_all_until: Duration::ZERO,
        }
    }

    pub fn saved(&self) -> SavedTable {
        let (mut of_host, mut by_claim): (Vec<CgroupId>, FxHashMap<&Arc<Claim>, SavedSite>) = Default::default();
        for (&id, cgroup) in &self.cgroups {
            let site = cgroup.claim.as_ref().and_then(|claim| self.sites.get_key_value(claim));
            let (claim, container) = match site.map(|(claim, site)| (claim, &site.occupant)) {
                None | Some((_, Occupant::Host)) => {
                    of_host.push(id);
                    continue;
                }
                Some((claim, Occupant::Container { container, .. })) => (claim, Some(Arc::clone(container))),
                Some((claim, _)) => (claim, None),
            };
            let new = || SavedSite { claim: Arc::clone(claim), container, cgroups: Vec::new() };
            by_claim.entry(claim).or_insert_with(new).cgroups.push(id);
        }
        SavedTable { of_host, sites: by_claim.into_values().collect() }
    }

    /// For a new table, at the time zero. The first scan then finds which of the cgroups are gone.
    pub fn restore(&mut self, saved: SavedTable) {
        self.keeps_all_until = RESUME_WITHIN;
        saved.of_host.into_iter().for_each(|id| self.insert(id, None, Duration::ZERO));
        for SavedSite { claim, container, mut cgroups } in saved.sites {
            cgroups.sort_unstable();
            cgroups.into_iter().for_each(|id| self.insert(id, Some(Claim::clone(&claim)), Duration::ZERO));
            if let Some((site, container)) = self.sites.get_mut(&claim).zip(container) {
                let Container { name, image, image_digest, .. } = Container::clone(&container);
                site.info = Some(ContainerInfo { name, image, image_digest });
                site.occupant = Occupant::Container { container, ended: false };
            }
        }
    }

    /// Must be called in the kernel's order of creation.
    pub fn created(&mut self, id: CgroupId, claim: Option<Claim>, now: Duration) {
        self.insert(id, claim, now);
        if !self.has_gap {
            self.watermark = self.watermark.max(id);
        }
    }

    fn insert(&mut self, id: CgroupId, claim: Option<Claim>, now: Duration) {
        if self.cgroups.contains_key(&id) {
            return;
        }
        let claim = claim.map(|claim| {
            let entry = self.sites.entry(Arc::new(claim));
            let shared = entry.key().clone();
            let site = entry.or_insert(ContainerCgroups {
                first_cgroup: id,
                since: now,
                pending_until: now + IDENTIFY_WITHIN,
                live_cgroups: 0,
                all_cgroups: 0,
                info: None,
                occupant: Occupant::Pending(None),
            });
            site.live_cgroups += 1;
            site.all_cgroups += 1;
            self.newest_site = self.newest_site.max(site.first_cgroup);
            shared
        });
        self.cgroups.insert(id, Cgroup { claim, removed: false });
    }

    pub fn removed(&mut self, id: CgroupId, now: Duration) {
        let Some(cgroup) = self.cgroups.get_mut(&id).filter(|cgroup| !cgroup.removed) else {
            return;
        };
        cgroup.removed = true;
        let mut queue = &mut self.other_removed;
        if let Some(site) = cgroup.claim.as_ref().and_then(|claim| self.sites.get_mut(claim)) {
            site.live_cgroups -= 1;
            if site.live_cgroups == 0 {
                site.pending_until = site.pending_until.min(now + IDENTIFY_ENDED_WITHIN);
                queue = &mut self.ended;
            }
        }
        queue.push_back((self.keeps_all_until.max(now + LINGER), id));
    }

    pub fn lost_records(&mut self) {
        self.has_gap = true;
    }

    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// No cgroup event may be applied between the scan's start and this call.
    pub fn scanned(&mut self, scan: Scan<Option<Claim>>, now: Duration) {
        let live: FxHashSet<CgroupId> = scan.cgroups.iter().map(|(id, _)| *id).collect();
        let gone: Vec<CgroupId> = self.cgroups.keys().filter(|id| !live.contains(id)).copied().collect();
        for (id, claim) in scan.cgroups {
            self.insert(id, claim, now);
        }
        for id in gone {
            self.removed(id, now);
        }
        // A scan advances the watermark only after a loss. Otherwise the events do, since they also report cgroups that
        // are too short-lived for a scan.
        if std::mem::take(&mut self.has_gap) {
            let youngest = self.cgroups.keys().copied().filter(|id| !live.contains(id)).max();
            self.watermark = self.watermark.max(scan.complete_up_to).max(youngest.unwrap_or(0));
        }
    }

    /// Applies the time-outs, names the containers that can be named, and returns the new census.
    pub fn census(&mut self, directory: &mut Directory, now: Duration) -> Census {
        self.expire(now);
        let in_use: FxHashSet<&str> = self.sites.keys().map(|claim| claim.pod_uid.as_str()).collect();
        directory.expire(now, |uid| in_use.contains(uid));
        self.identify(directory, now);
        let occupant = |cgroup: &Cgroup| match cgroup.claim.as_ref().and_then(|claim| self.sites.get(claim)) {
            Some(site) => site.occupant.clone(),
            None => Occupant::Host,
        };
        Census {
            watermark: self.watermark,
            cgroups: self.cgroups.iter().map(|(id, cgroup)| (*id, occupant(cgroup))).collect(),
        }
    }

    fn expire(&mut self, now: Duration) {
        for queue in [&mut self.ended, &mut self.other_removed] {
            let due = queue.partition_point(|(until, _)| *until <= now);
            for (_, id) in queue.drain(..due.max(queue.len().saturating_sub(MAX_LINGERING))) {
                let claim = self.cgroups.remove(&id).and_then(|cgroup| cgroup.claim);
                if let Some(site) = claim.and_then(|claim| self.sites.get_mut(&claim)) {
                    site.all_cgroups -= 1;
                }
            }
        }
        self.sites.retain(|_, site| site.all_cgroups > 0);
    }

    fn identify(&mut self, directory: &Directory, now: Duration) {
        let mut pods: FxHashMap<&str, Arc<Pod>> = FxHashMap::default();
        for (claim, site) in &mut self.sites {
            if site.occupant == Occupant::Host {
                continue;
            }
            match directory.confirm(claim) {
                RuntimeAnswer::Container(info) => site.info = Some(info.clone()),
                RuntimeAnswer::Nothing if site.info.is_some() => {}
                RuntimeAnswer::Nothing
                    if !(claim.enclosed && directory.is_stranger(&claim.pod_uid, site.first_cgroup)) =>
                {
                    site.info = directory.facts_from_status(claim).cloned();
                }
                RuntimeAnswer::Sandbox | RuntimeAnswer::Nothing => {
                    site.occupant = Occupant::Host;
                    continue;
                }
            }
            let age = now.saturating_sub(site.since);
            let pod = pods.get(claim.pod_uid.as_str()).cloned().or_else(|| {
                let known = site.pod();
                let Some(pod) = directory.pod(&claim.pod_uid, age >= API_PATIENCE) else {
                    return known.cloned();
                };
                let pod = known.filter(|known| ***known == pod).cloned().unwrap_or_else(|| Arc::new(pod));
                pods.insert(&claim.pod_uid, pod.clone());
                Some(pod)
            });
            site.occupant = match (pod, &site.info) {
                (Some(pod), Some(info)) => {
                    let fresh = Container {
                        id: claim.container_id.clone(),
                        name: info.name.clone(),
                        runtime: self.runtime.to_owned(),
                        image: info.image.clone(),
                        image_digest: info.image_digest.clone(),
                        cgroup_folder: self.cgroup_root.join(&claim.top),
                        pod,
                    };
                    let container = match &site.occupant {
                        Occupant::Container { container, .. } if **container == fresh => container.clone(),
                        _ => Arc::new(fresh),
                    };
                    Occupant::Container { container, ended: site.live_cgroups == 0 }
                }
                (pod, _) if now < site.pending_until => Occupant::Pending(pod),
                (pod, _) => Occupant::Unidentified(pod),
            };
        }
    }

    pub fn demand(&self) -> Demand {
        Demand { newest: self.newest_site, waiting: self.pending().any(|site| site.info.is_none()) }
    }

    /// Whether a time-out is running, so that the result can change without any new input.
    pub fn has_timers(&self) -> bool {
        self.has_gap || !self.ended.is_empty() || !self.other_removed.is_empty() || self.pending().next().is_some()
    }

    /// Whether the containers with a live cgroup are just the ones that the runtime runs.
    pub fn agrees_with(&self, directory: &Directory) -> bool {
        let live = self.sites.iter().filter(|(_, site)| site.live_cgroups > 0 && site.info.is_some());
        let live: FxHashSet<&str> = live.map(|(claim, _)| claim.container_id.as_str()).collect();
        live == directory.running_containers().collect()
    }

    /// Cgroups and containers, lingering ones included.
    #[cfg(test)]
    pub fn size(&self) -> (usize, usize) {
        (self.cgroups.len(), self.sites.values().filter(|site| site.occupant != Occupant::Host).count())
    }

    fn pending(&self) -> impl Iterator<Item = &ContainerCgroups> {
        self.sites.values().filter(|site| matches!(site.occupant, Occupant::Pending(_)))
    }
}

impl ContainerCgroups {
    fn pod(&self) -> Option<&Arc<Pod>> {
        match &self.occupant {
            Occupant::Host => None,
            Occupant::Pending(pod) | Occupant::Unidentified(pod) => pod.as_ref(),
            Occupant::Container { container, .. } => Some(&container.pod),
        }
    }
}
