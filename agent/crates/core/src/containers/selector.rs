//! A validated filter, and its verdict on a cgroup.

use std::collections::BTreeMap;

use super::{Container, Occupant, Pod};

/// Every part must hold. The default selects every container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// Empty means any.
    pub namespaces: Vec<String>,
    /// The pod's name.
    pub pod_name: Option<String>,
    /// The container's name, as in the pod's spec.
    pub container_name: Option<String>,
    /// Labels that the pod must have.
    pub labels: BTreeMap<String, String>,
    /// Further requirements on the pod's labels.
    pub label_expressions: Vec<LabelExpression>,
    /// An owner that the pod must have.
    pub workload: Option<Workload>,
}

/// A checked requirement on one label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelExpression {
    /// The label's key.
    pub key: String,
    /// How the label is tested.
    pub operator: LabelOperator,
    /// The values for `In` and `NotIn`.
    pub values: Vec<String>,
}

/// The operators of Kubernetes' `matchExpressions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelOperator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
}

/// Any owner of the pod, with the kind as API discovery spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
}

/// Whether a Trace wants a cgroup's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It does.
    Selected,
    /// It does not.
    Rejected,
    /// That depends on a container which is not identified yet.
    Undecided,
}

impl Selector {
    /// Decides on a cgroup from what is known of it so far.
    pub fn verdict(&self, occupant: &Occupant) -> Verdict {
        match occupant {
            Occupant::Container { container, .. } if self.matches(container) => Verdict::Selected,
            Occupant::Host | Occupant::Container { .. } => Verdict::Rejected,
            Occupant::Pending(pod) | Occupant::Unidentified(pod) => match pod {
                Some(pod) if !self.matches_pod(pod) => Verdict::Rejected,
                _ => Verdict::Undecided,
            },
        }
    }

    /// Whether the container and its pod meet every part.
    pub fn matches(&self, container: &Container) -> bool {
        self.container_name.as_ref().is_none_or(|name| *name == container.name) && self.matches_pod(&container.pod)
    }

    /// Whether the pod meets every part but the container's name.
    pub fn matches_pod(&self, pod: &Pod) -> bool {
        (self.namespaces.is_empty() || self.namespaces.contains(&pod.namespace))
            && self.pod_name.as_ref().is_none_or(|name| *name == pod.name)
            && self.labels.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
            && self.label_expressions.iter().all(|expression| expression.holds(&pod.labels))
            && self.workload.as_ref().is_none_or(|workload| workload.owns(pod))
    }
}

impl LabelExpression {
    fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            LabelOperator::In => listed,
            LabelOperator::NotIn => !listed,
            LabelOperator::Exists => value.is_some(),
            LabelOperator::DoesNotExist => value.is_none(),
        }
    }
}

impl Workload {
    fn owns(&self, pod: &Pod) -> bool {
        pod.owners.iter().any(|owner| owner.name == self.name && owner.kind.eq_ignore_ascii_case(&self.kind))
    }
}
