//! What each workload has been seen to need, in a form in which recordings unite.

use std::collections::{BTreeMap, BTreeSet};

use super::Edge;
use crate::containers::Pod;
use crate::gadgets::{Peer, PeerKind};

pub type Labels = BTreeMap<String, String>;

/// Controllers set these for one revision or one pod, so a selector with them would miss the next.
const PASSING_LABELS: &[&str] = &[
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "controller-uid",
    "job-name",
    "pod-template-generation",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
];

const NO_LABELS: &str = "A pod has no labels, so its policy applies to its whole namespace";
const HOST_NETWORK: &str = "Host-network pods are left out, since policies do not apply to them";
const NO_SELECTOR: &str = "A Service without a selector is allowed by its own address; add those of its endpoints";

/// Pods of one namespace with these labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pods {
    pub namespace: String,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Pods(Pods),
    /// In CIDR notation.
    Block(String),
}

/// A protocol, and a port's number or name.
pub type Port = (String, String);
pub type Rules = BTreeMap<Party, BTreeSet<Port>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// The first, in alphabetical order, of the workloads that it covers.
    pub workload: String,
    pub ingress: Rules,
    pub egress: Rules,
    pub warnings: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policies {
    pub subjects: BTreeMap<Pods, Policy>,
    skipped_host_network: bool,
}

impl Policies {
    pub fn allow(&mut self, pod: &Pod, edge: &Edge, peer: Option<&Peer>) {
        self.skipped_host_network |= pod.host_network;
        if pod.host_network || edge.stays_within(pod) || edge.port == 0 {
            return;
        }
        let workload = pod.owners.last().map_or(&pod.name, |owner| &owner.name).clone();
        let mut policy = Policy { workload, ..Policy::default() };
        let mut port = (edge.protocol.to_owned(), edge.port.to_string());
        let labels = match peer {
            Some(pod @ Peer { kind: PeerKind::Pod, .. }) => lasting(&pod.labels),
            Some(service) if service.selector.is_empty() => {
                policy.warnings.insert(NO_SELECTOR.into());
                Labels::new()
            }
            // Policies see a packet after the Service's address and port have been replaced.
            Some(service) => {
                let target = service.target_ports.get(&(port.0.clone(), edge.port)).filter(|_| edge.outgoing);
                port.1 = target.cloned().unwrap_or(port.1);
                service.selector.clone()
            }
            None => Labels::new(),
        };
        let party = match peer.filter(|_| !labels.is_empty()) {
            Some(peer) => Party::Pods(Pods { namespace: peer.namespace.clone(), labels }),
            None => Party::Block(format!("{}/{}", edge.peer, if edge.peer.is_ipv4() { 32 } else { 128 })),
        };
        if edge.outgoing { &mut policy.egress } else { &mut policy.ingress }.insert(party, [port].into());
        if pod.labels.is_empty() {
            policy.warnings.insert(NO_LABELS.into());
        }
        self.unite(Pods { namespace: pod.namespace.clone(), labels: lasting(&pod.labels) }, policy);
    }

    pub fn unite(&mut self, subject: Pods, mut more: Policy) {
        let policy = self.subjects.entry(subject).or_default();
        if policy.workload.is_empty() || more.workload < policy.workload {
            policy.workload = more.workload;
        }
        for (rules, more) in [(&mut policy.ingress, more.ingress), (&mut policy.egress, more.egress)] {
            more.into_iter().for_each(|(party, ports)| rules.entry(party).or_default().extend(ports));
        }
        policy.warnings.append(&mut more.warnings);
    }

    pub fn warn_all(&mut self, warning: &str) {
        for policy in self.subjects.values_mut() {
            policy.warnings.insert(warning.into());
        }
    }

    /// Each once.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        let own = self.subjects.values().flat_map(|policy| &policy.warnings).map(String::as_str);
        own.chain(self.skipped_host_network.then_some(HOST_NETWORK)).collect::<BTreeSet<_>>().into_iter()
    }
}

/// All of them, if none would be left.
fn lasting(labels: &Labels) -> Labels {
    let mut lasting = labels.clone();
    lasting.retain(|key, _| !PASSING_LABELS.contains(&key.as_str()));
    if lasting.is_empty() { labels.clone() } else { lasting }
}
