//! What the runtime and the API server have said about this node's pods and containers.
//!
//! Times here are the index's own clock, which stands still while the agent is frozen.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use tracelet_core::backoff::Backoff;
use tracelet_core::containers::{Owner, Pod};

use super::CgroupId;
use super::cgroup_path::Claim;
use super::cri::{ContainerInfo, Listing, Sandbox};
use super::details::PodDetails;
use super::owners::{Lookup, LookupState};
use super::pods::PodRecord;
use crate::kernel::clock;

/// How long the API server may lag before a pod is named without it.
pub const API_PATIENCE: Duration = Duration::from_secs(10);
/// A deleted pod's cgroup events can still be on their way.
const DELETED_POD_LINGER: Duration = Duration::from_secs(30);
const MAX_DELETED_PODS: usize = 1024;
/// An owner can get a new owner of its own, so a chain older than this is fetched again when a new pod needs it.
const CHAIN_LIFETIME: Duration = Duration::from_secs(60);

/// How often an owner that could not be read is tried again, which takes some minutes in all.
const BARRED_RETRIES: u8 = 10;

pub enum Update {
    Runtime(Listing),
    AllPods(Vec<PodRecord>),
    Pod(PodRecord),
    PodDeleted(PodRecord),
    Owners { lookup: Lookup, chain: Vec<Owner>, reach: LookupState },
}

pub enum RuntimeAnswer<'a> {
    Container(&'a ContainerInfo),
    Sandbox,
    Nothing,
}

#[derive(Default)]
pub struct Directory {
    node: String,
    runtime: Option<Listing>,
    /// The youngest sandbox's id, by pod UID.
    sandbox_of: FxHashMap<String, String>,
    pods_listed: bool,
    pods: FxHashMap<String, KnownPod>,
    chains: FxHashMap<Lookup, Chain>,
}

struct KnownPod {
    record: PodRecord,
    lookup: Option<Lookup>,
    deleted: Option<Duration>,
}

impl KnownPod {
    /// One that is deleted with no grace period never shows a deletion timestamp.
    fn note_deletion(&mut self) {
        if self.deleted.is_some() {
            Arc::make_mut(&mut self.record.life).leaving_since.get_or_insert_with(clock::since_boot);
        }
    }
}

struct Chain {
    owners: Vec<Owner>,
    /// Until then, pods wait for the first complete answer.
    awaited_until: Option<Duration>,
    fetch: Fetch,
    backoff: Backoff,
    barred: u8,
}

impl Chain {
    fn hear(&mut self, owners: Vec<Owner>, reach: LookupState, now: Duration) {
        if reach == LookupState::Top || owners.len() > self.owners.len() {
            self.owners = owners;
        }
        self.awaited_until.take_if(|_| reach != LookupState::Failed);
        self.barred = self.barred.saturating_add((reach == LookupState::Barred).into());
        if reach == LookupState::Top || (reach == LookupState::Barred && self.barred > BARRED_RETRIES) {
            self.barred = 0;
            self.backoff.reset();
            self.fetch = Fetch::Done(now);
        } else {
            self.fetch = Fetch::Due(now + self.backoff.fail());
        }
    }
}

enum Fetch {
    Due(Duration),
    UnderWay,
    Done(Duration),
}

impl Directory {
    pub fn new(node: String) -> Self {
        Self { node, ..Self::default() }
    }

    pub fn hear(&mut self, update: Update, now: Duration) {
        match update {
            Update::Runtime(listing) => {
                let mut sandboxes: Vec<_> = listing.sandboxes.iter().collect();
                sandboxes.sort_by_key(|(_, sandbox)| sandbox.created_at);
                self.sandbox_of =
                    sandboxes.into_iter().map(|(id, sandbox)| (sandbox.pod_uid.clone(), id.clone())).collect();
                self.runtime = Some(listing);
            }
            Update::AllPods(records) => {
                self.pods_listed = true;
                for pod in self.pods.values_mut() {
                    pod.deleted.get_or_insert(now);
                }
                for record in records {
                    self.remember(record, None, now);
                }
                self.pods.values_mut().for_each(KnownPod::note_deletion);
            }
            Update::Pod(record) => self.remember(record, None, now),
            Update::PodDeleted(record) => self.remember(record, Some(now), now),
            Update::Owners { lookup, chain: owners, reach } => {
                if let Some(chain) = self.chains.get_mut(&lookup) {
                    chain.hear(owners, reach, now);
                }
            }
        }
    }

    fn remember(&mut self, mut record: PodRecord, deleted: Option<Duration>, now: Duration) {
        if let Some(earlier) = self.pods.get(&record.pod.uid) {
            Arc::make_mut(&mut record.life).follow(&earlier.record.life, clock::since_boot());
        }
        // A mirror pod's owner is its node, which has none.
        let lookup = record
            .pod
            .owners
            .first()
            .filter(|_| record.mirror_of.is_none())
            .map(|owner| Lookup { namespace: record.pod.namespace.clone(), owner: owner.clone() });
        if let Some(lookup) = &lookup {
            let chain = self.chains.entry(lookup.clone()).or_insert_with(|| Chain {
                owners: record.pod.owners.clone(),
                awaited_until: Some(now + API_PATIENCE),
                fetch: Fetch::Due(now),
                backoff: Backoff::new(Duration::from_millis(500), Duration::from_secs(60)),
                barred: 0,
            });
            if matches!(chain.fetch, Fetch::Done(at) if now >= at + CHAIN_LIFETIME)
                && !self.pods.contains_key(&record.pod.uid)
            {
                chain.fetch = Fetch::Due(now);
            }
        }
        let mut known = KnownPod { record, lookup, deleted };
        known.note_deletion();
        self.pods.insert(known.record.pod.uid.clone(), known);
    }

    /// Offers each due lookup to `send`, which says whether it was taken.
    pub fn request_owners(&mut self, now: Duration, mut send: impl FnMut(&Lookup) -> bool) {
        for (lookup, chain) in &mut self.chains {
            if matches!(chain.fetch, Fetch::Due(at) if at <= now) && send(lookup) {
                chain.fetch = Fetch::UnderWay;
            }
        }
    }

    /// Forgets deleted pods, except those that `in_use` still needs, and then unused chains.
    pub fn expire(&mut self, now: Duration, in_use: impl Fn(&str) -> bool) {
        let deleted = self.pods.values().filter(|pod| pod.deleted.is_some()).count();
        let linger = if deleted > MAX_DELETED_PODS { Duration::ZERO } else { DELETED_POD_LINGER };
        self.pods.retain(|uid, pod| pod.deleted.is_none_or(|at| now < at + linger) || in_use(uid));
        let used: FxHashSet<&Lookup> = self.pods.values().filter_map(|pod| pod.lookup.as_ref()).collect();
        self.chains.retain(|lookup, chain| {
            chain.awaited_until.take_if(|deadline| *deadline <= now);
            used.contains(lookup)
        });
    }

    /// Whether a time-out is running, so that the result can change without any new input.
    pub fn has_timers(&self, now: Duration) -> bool {
        let lingers = |pod: &KnownPod| pod.deleted.is_some_and(|at| now < at + DELETED_POD_LINGER);
        self.pods.values().any(lingers) || self.chains.values().any(|chain| !matches!(chain.fetch, Fetch::Done(_)))
    }

    pub fn in_sync(&self) -> bool {
        self.pods_listed && self.runtime.is_some() && self.chains.values().all(|chain| chain.awaited_until.is_none())
    }

    /// Pods and owner chains.
    #[cfg(test)]
    pub fn size(&self) -> (usize, usize) {
        (self.pods.len(), self.chains.len())
    }

    pub fn running_containers(&self) -> impl Iterator<Item = &str> {
        let containers = self.runtime.iter().flat_map(|listing| &listing.containers);
        containers.filter(|(_, container)| container.running).map(|(id, _)| id.as_str())
    }

    /// A container counts only inside the pod that it belongs to.
    pub fn confirm(&self, claim: &Claim) -> RuntimeAnswer<'_> {
        if let Some(listing) = &self.runtime {
            if listing.sandboxes.contains_key(&claim.container_id) {
                return RuntimeAnswer::Sandbox;
            }
            if let Some(container) = listing.containers.get(&claim.container_id)
                && container.pod_uid == claim.pod_uid
            {
                return RuntimeAnswer::Container(&container.info);
            }
        }
        RuntimeAnswer::Nothing
    }

    pub fn facts_from_status(&self, claim: &Claim) -> Option<&ContainerInfo> {
        let containers = &self.known_pod(&claim.pod_uid)?.record.containers;
        containers.iter().find(|(id, _)| *id == claim.container_id).map(|(_, info)| info)
    }

    pub fn details(&self, pod_uid: &str) -> Option<PodDetails> {
        let PodRecord { commands, life, .. } = &self.known_pod(pod_uid)?.record;
        Some(PodDetails { commands: Arc::clone(commands), life: Arc::clone(life) })
    }

    /// Neither source knows the pod, although the runtime was asked after `cgroup` was made.
    pub fn is_stranger(&self, pod_uid: &str, cgroup: CgroupId) -> bool {
        self.runtime.as_ref().is_some_and(|listing| listing.after >= cgroup)
            && !self.sandbox_of.contains_key(pod_uid)
            && !self.pods.contains_key(pod_uid)
    }

    /// The pod, once all that a filter can ask of it is known. `overdue` settles for the runtime's view.
    pub fn pod(&self, uid: &str, overdue: bool) -> Option<Pod> {
        let sandbox = self.sandbox(uid);
        let network = sandbox.and_then(|sandbox| sandbox.network);
        let mut pod = match self.known_pod(uid) {
            Some(known) => {
                let mut pod = known.record.pod.clone();
                if let Some(chain) = known.lookup.as_ref().and_then(|lookup| self.chains.get(lookup)) {
                    if chain.awaited_until.is_some() {
                        return None;
                    }
                    pod.owners.clone_from(&chain.owners);
                }
                pod
            }
            None => {
                let sandbox = sandbox.filter(|sandbox| overdue || sandbox.is_static)?;
                Pod {
                    node: self.node.clone(),
                    namespace: sandbox.namespace.clone(),
                    name: sandbox.name.clone(),
                    labels: sandbox.labels.clone(),
                    // When it is not known, the pod is assumed to use the host's network, so that the node's traffic
                    // never passes for a pod's.
                    host_network: network.is_none_or(|network| network.of_host),
                    ..Pod::default()
                }
            }
        };
        // A static pod keeps one UID, whether or not its mirror exists.
        uid.clone_into(&mut pod.uid);
        // The runtime knows the address before the kubelet has reported it.
        if pod.ips.is_empty() {
            pod.ips.extend(network.and_then(|network| network.ip));
        }
        Some(pod)
    }

    fn sandbox(&self, pod_uid: &str) -> Option<&Sandbox> {
        self.runtime.as_ref()?.sandboxes.get(self.sandbox_of.get(pod_uid)?)
    }

    /// Anyone can annotate a pod as a mirror, so the runtime must agree on its namespace and name.
    fn known_pod(&self, uid: &str) -> Option<&KnownPod> {
        self.pods.get(uid).or_else(|| {
            let sandbox = self.sandbox(uid)?;
            let mirrors = self.pods.values().filter(|KnownPod { record, .. }| {
                record.mirror_of.as_deref() == Some(uid)
                    && record.pod.namespace == sandbox.namespace
                    && record.pod.name == sandbox.name
            });
            mirrors.min_by_key(|mirror| mirror.deleted)
        })
    }
}
