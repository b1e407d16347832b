//! What each workload has been seen to need, in a form in which recordings unite.

mod manifest;

use std::collections::{BTreeMap, BTreeSet};

pub use manifest::render;
use serde::{Deserialize, Serialize};

/// Labels by key.
pub type Labels = BTreeMap<String, String>;

const HOST_NETWORK: &str = "Host-network pods are left out, since policies do not apply to them";

/// Pods of one namespace with these labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pods {
    /// Their namespace.
    pub namespace: String,
    /// The labels that select them.
    pub labels: Labels,
}

/// The other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Party {
    /// Pods of the cluster.
    Pods(Pods),
    /// In CIDR notation.
    Block(String),
}

/// A protocol, and a port's number or name.
pub type Port = (String, String);
/// The ports that are allowed to or from each party.
pub type Rules = BTreeMap<Party, BTreeSet<Port>>;

/// What one set of pods needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// The first, in alphabetical order, of the workloads that it covers.
    pub workload: String,
    /// The connections that they accept.
    pub ingress: Rules,
    /// The connections that they make.
    pub egress: Rules,
    /// Why the policy may be incomplete, a sentence each.
    pub warnings: BTreeSet<String>,
}

/// The policies of a whole recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policies {
    /// A policy for each set of pods that it applies to.
    pub subjects: BTreeMap<Pods, Policy>,
    /// Whether a host-network pod was seen, for which no policy is written.
    pub skipped_host_network: bool,
}

impl Policies {
    /// Adds the rules of `more` to the policy of `subject`.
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

    /// Puts a warning on every policy.
    pub fn warn_all(&mut self, warning: &str) {
        for policy in self.subjects.values_mut() {
            policy.warnings.insert(warning.into());
        }
    }

    /// The warnings of all policies, without repeats.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        let own = self.subjects.values().flat_map(|policy| &policy.warnings).map(String::as_str);
        own.chain(self.skipped_host_network.then_some(HOST_NETWORK)).collect::<BTreeSet<_>>().into_iter()
    }
}
