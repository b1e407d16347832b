//! The rule that allows one edge.

use tracelet_core::containers::Pod;
use tracelet_core::output::network_policy::{Labels, Party, Pods, Policies, Policy};

use super::Edge;
use crate::gadgets::network::packets::protocol_name;
use crate::tracer::{Peer, PeerKind};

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

const NO_SELECTOR: &str = "A Service without a selector is allowed by its own address; add those of its endpoints";

/// All of them, if none would be left.
fn lasting(labels: &Labels) -> Labels {
    let mut lasting = labels.clone();
    lasting.retain(|key, _| !PASSING_LABELS.contains(&key.as_str()));
    if lasting.is_empty() { labels.clone() } else { lasting }
}

pub fn allow(policies: &mut Policies, pod: &Pod, edge: &Edge, peer: Option<&Peer>) {
    policies.skipped_host_network |= pod.host_network;
    if pod.host_network || edge.stays_within(pod) || edge.port == 0 {
        return;
    }
    let workload = pod.owners.last().map_or(&pod.name, |owner| &owner.name).clone();
    let mut policy = Policy { workload, ..Policy::default() };
    let mut port = (protocol_name(edge.protocol).to_owned(), edge.port.to_string());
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
    policies.unite(Pods { namespace: pod.namespace.clone(), labels: lasting(&pod.labels) }, policy);
}
