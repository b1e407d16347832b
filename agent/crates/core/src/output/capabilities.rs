//! The `securityContext` that gives each container the capabilities which it has used, and no others.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::policy::Unite;
use crate::containers::Container;

/// Keeps the document within what a status can hold, were each to use a dozen capabilities.
pub const MAX_CONTAINERS: usize = 512;

/// By namespace, workload and container name, so that replicas add up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs(BTreeMap<[String; 3], Checks>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Checks {
    allowed: BTreeSet<String>,
    denied: BTreeSet<String>,
}

impl Needs {
    /// Lists a container, even if it needs nothing. False if there is no room for it.
    pub fn include(&mut self, container: &Container) -> bool {
        self.checks_of(container).is_some()
    }

    /// Notes a check of the capability that is called `name` without `CAP_`.
    pub fn note(&mut self, container: &Container, name: &str, was_allowed: bool) {
        if let Some(checks) = self.checks_of(container) {
            (if was_allowed { &mut checks.allowed } else { &mut checks.denied }).insert(name.into());
        }
    }

    fn checks_of(&mut self, Container { pod, name, .. }: &Container) -> Option<&mut Checks> {
        let workload: &String = pod.owners.last().map_or(&pod.name, |owner| &owner.name);
        let key: [String; 3] = [&pod.namespace, workload, name].map(String::clone);
        (self.0.len() < MAX_CONTAINERS || self.0.contains_key(&key)).then(|| self.0.entry(key).or_default())
    }

    /// Indented JSON.
    pub fn to_json(&self) -> String {
        let item = |([namespace, workload, name], checks): (&[String; 3], &Checks)| {
            json!({
                "namespace": namespace,
                "workload": workload,
                "name": name,
                "securityContext": {"capabilities": {"drop": ["ALL"], "add": checks.allowed}},
                "denied": Vec::from_iter(checks.denied.difference(&checks.allowed)),
            })
        };
        format!("{:#}\n", json!({"containers": Vec::from_iter(self.0.iter().map(item))}))
    }
}

impl Unite for Needs {
    fn parse(text: &str) -> Option<Self> {
        let item = |item: &Value| {
            let [namespace, workload, name] = ["namespace", "workload", "name"].map(|key| item[key].as_str());
            let names = |pointer: &str| BTreeSet::deserialize(item.pointer(pointer)?).ok();
            let checks = Checks { allowed: names("/securityContext/capabilities/add")?, denied: names("/denied")? };
            Some(([namespace?, workload?, name?].map(String::from), checks))
        };
        let document: Value = serde_json::from_str(text).ok()?;
        document.get("containers")?.as_array()?.iter().map(item).collect::<Option<_>>().map(Self)
    }

    fn unite_with(&mut self, other: Self) {
        for (key, mut more) in other.0 {
            let checks: &mut Checks = self.0.entry(key).or_default();
            checks.allowed.append(&mut more.allowed);
            checks.denied.append(&mut more.denied);
        }
    }

    fn render(self, _: Option<&str>) -> Result<String, String> {
        Ok(self.to_json())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::Merge;
    use crate::parameters::Params;

    #[test]
    fn a_capability_that_any_node_allowed_is_added_and_no_longer_listed_as_denied() {
        let node = |checks: &[(&str, bool)]| {
            let mut needs = Needs::default();
            checks.iter().for_each(|(name, allowed)| needs.note(&Container::default(), name, *allowed));
            needs.to_json()
        };
        let nodes = [node(&[("CHOWN", true), ("KILL", false), ("MKNOD", false)]), node(&[("KILL", true)])];
        let merged = Merge::Capabilities.all(&[&nodes[0], &nodes[1]], &Params::default(), 4096).output;
        let container = &serde_json::from_str::<Value>(&merged).unwrap()["containers"][0];
        assert_eq!(container["securityContext"], json!({"capabilities": {"drop": ["ALL"], "add": ["CHOWN", "KILL"]}}));
        assert_eq!(container["denied"], json!(["MKNOD"]));
    }
}
