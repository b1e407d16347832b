//! A validated filter, and its verdict on a cgroup.

use std::collections::BTreeMap;

use super::{Container, Occupant, Pod};

/// Every part must hold. The default selects every container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// Empty means any.
    pub namespaces: Vec<String>,
    pub pod_name: Option<String>,
    pub container_name: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub label_expressions: Vec<LabelExpression>,
    pub workload: Option<Workload>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelExpression {
    pub key: String,
    pub operator: LabelOperator,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Any owner of the pod, with the kind as API discovery spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Selected,
    Rejected,
    Undecided,
}

impl Selector {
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

    pub fn matches(&self, container: &Container) -> bool {
        self.container_name.as_ref().is_none_or(|name| *name == container.name) && self.matches_pod(&container.pod)
    }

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
