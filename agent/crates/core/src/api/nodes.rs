//! The nodes on which no agent can run.

use std::collections::BTreeMap;

/// The chart's `affinity` keeps the DaemonSet off the same nodes.
const WITHOUT_OWN_KERNEL: [(&str, &str); 2] =
    [("eks.amazonaws.com/compute-type", "fargate"), ("type", "virtual-kubelet")];

/// Whether a node can run an agent at all. Those of Fargate, a virtual kubelet or Windows cannot.
pub fn can_have_agent(labels: &BTreeMap<String, String>) -> bool {
    labels.get("kubernetes.io/os").is_none_or(|system| system == "linux")
        && !WITHOUT_OWN_KERNEL.iter().any(|(key, value)| labels.get(*key).is_some_and(|own| own == value))
}
