//! The cluster's nodes, and which of them have an agent. An agent's pod being ready is its sign of life.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use tracelet_core::api::can_have_agent;
use tracelet_core::messages::quoted;

/// An agent that restarts within this time is not missed.
pub const AGENT_GRACE: Duration = Duration::from_secs(30);

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct AgentPod {
    pub node: String,
    /// `None` while it is ready.
    pub unready_since: Option<Timestamp>,
}

impl AgentPod {
    pub fn of(pod: &DynamicObject) -> Self {
        let conditions = pod.data.pointer("/status/conditions").and_then(|all| all.as_array());
        let ready = conditions.into_iter().flatten().find(|condition| condition["type"] == "Ready");
        let changed = ready.and_then(|ready| ready["lastTransitionTime"].as_str()?.parse().ok());
        let created = pod.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let is_ready = ready.is_some_and(|ready| ready["status"] == "True");
        Self {
            node: pod.data.pointer("/spec/nodeName").and_then(|name| name.as_str()).unwrap_or_default().into(),
            unready_since: (!is_ready).then(|| changed.or(created).unwrap_or_default()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fleet {
    pub nodes: BTreeMap<String, Node>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub labels: Arc<Labels>,
    pub agent: Agent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agent {
    #[default]
    Absent,
    AwaySince(Timestamp),
    Ready,
}

impl Fleet {
    /// `earlier` supplies the time at which an agent was last seen, if its pod has vanished since.
    pub fn survey<'a>(
        nodes: impl Iterator<Item = (&'a str, &'a Arc<Labels>)>,
        agents: impl Iterator<Item = &'a AgentPod>,
        own_node: &str,
        earlier: &Self,
        now: Timestamp,
    ) -> Self {
        let node = |(name, labels): (&str, &Arc<Labels>)| {
            let agent = match earlier.nodes.get(name).map(|node| node.agent) {
                Some(Agent::Ready) => Agent::AwaySince(now),
                Some(Agent::AwaySince(since)) if now < since + AGENT_GRACE => Agent::AwaySince(since),
                _ => Agent::Absent,
            };
            (name.to_owned(), Node { labels: labels.clone(), agent })
        };
        let mut nodes: BTreeMap<_, _> = nodes.map(node).collect();
        let mut runs_as_pod = false;
        for pod in agents {
            runs_as_pod |= pod.node == own_node;
            let agent = match pod.unready_since {
                None => Agent::Ready,
                Some(since) if now.duration_since(since).unsigned_abs() < AGENT_GRACE => Agent::AwaySince(since),
                Some(_) => Agent::Absent,
            };
            if let Some(node) = nodes.get_mut(&pod.node) {
                node.agent = node.agent.max(agent);
            }
        }
        // Agents that run outside pods have no readiness to watch, so every node is assumed to have one.
        // This agent answers Traces long before its pod is ready, if it has many runs to resume.
        let served = nodes.iter_mut().filter(|(name, _)| !runs_as_pod || *name == own_node);
        served.for_each(|(_, node)| node.agent = Agent::Ready);
        Self { nodes }
    }

    /// Whether a later survey could differ from this one even if nothing else changes.
    pub fn awaits_an_agent(&self) -> bool {
        self.nodes.values().any(|node| matches!(node.agent, Agent::AwaySince(_)))
    }

    pub fn is_served(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.agent != Agent::Absent)
    }

    /// Why nobody will answer a Trace on `node`.
    pub fn no_agent_error(&self, node: &str) -> Option<String> {
        match self.nodes.get(node) {
            None => Some(format!("Node {} does not exist", quoted(node))),
            Some(Node { agent: Agent::Absent, .. }) => Some(format!("Node {} has no ready agent", quoted(node))),
            Some(_) => None,
        }
    }

    pub fn matching<'a>(&'a self, selector: &'a Labels) -> impl Iterator<Item = &'a str> {
        let matches = |node: &Node| {
            (node.agent != Agent::Absent || can_have_agent(&node.labels))
                && selector
                    .iter()
                    .all(|(key, value)| node.labels.get(key.trim()).is_some_and(|own| own == value.trim()))
        };
        self.nodes.iter().filter(move |(_, node)| matches(node)).map(|(name, _)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survey(agents: &[&str], earlier: &Fleet, now: Timestamp) -> Fleet {
        let labels = Arc::default();
        let agents: Vec<_> = agents.iter().map(|node| AgentPod { node: (*node).into(), unready_since: None }).collect();
        Fleet::survey([("a", &labels), ("b", &labels)].into_iter(), agents.iter(), "a", earlier, now)
    }

    #[test]
    fn a_vanished_agent_is_missed_only_after_its_grace() {
        let now = Timestamp::now();
        let both = survey(&["a", "b"], &Fleet::default(), now);
        let replacing = survey(&["a"], &both, now);
        assert_eq!(replacing.no_agent_error("b"), None);
        let gone = survey(&["a"], &replacing, now + AGENT_GRACE);
        assert_eq!(gone.no_agent_error("b").unwrap(), r#"Node "b" has no ready agent"#);
        assert_eq!(gone.no_agent_error("c").unwrap(), r#"Node "c" does not exist"#);
        assert!(gone.is_served("a") && !gone.awaits_an_agent());
    }

    #[test]
    fn the_leader_does_not_declare_itself_missing() {
        let (labels, now) = (Arc::default(), Timestamp::now());
        let agents = ["a", "b"].map(|node| AgentPod { node: node.into(), unready_since: Some(now - AGENT_GRACE) });
        let fleet =
            Fleet::survey([("a", &labels), ("b", &labels)].into_iter(), agents.iter(), "a", &Fleet::default(), now);
        assert!(fleet.is_served("a") && !fleet.is_served("b"));
    }

    #[test]
    fn agents_outside_pods_are_never_declared_missing() {
        assert!(survey(&[], &Fleet::default(), Timestamp::now()).is_served("b"));
    }
}
