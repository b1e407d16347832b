//! [`Policies`] as the JSON that `kubectl apply` takes, and back again, so that nodes' outputs can be united.

use std::collections::BTreeSet;

use serde::Deserialize as _;
use serde_json::{Value, json};

use super::{Labels, Party, Pods, Policies, Policy, Port, Rules};
use crate::output::budget::stored_size;
use crate::output::policy::Unite;

/// A policy is never cut, so it has a limit of its own, below what a status can hold.
const MAX_STORED_BYTES: usize = 768 << 10;
const LONGEST_WORKLOAD: usize = 200;
const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";
const WORKLOAD: &str = "gadget.kinvolk.io/workload";
const WARNING: &str = "gadget.kinvolk.io/warning";
const WARNING_SEPARATOR: &str = "\n";

/// One NetworkPolicy, or else a List of them.
pub fn render(policies: &Policies) -> Result<String, String> {
    let mut names = BTreeSet::new();
    let mut items = Vec::new();
    for (subject, policy) in &policies.subjects {
        let stem = format!("{}-network", as_name(&policy.workload));
        let mut candidates = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
        let name = candidates.find(|name| names.insert((&subject.namespace, name.clone())));
        items.push(network_policy(&name.unwrap_or_default(), subject, policy));
    }
    let document = match <[Value; 1]>::try_from(items) {
        Ok([only]) => only,
        Err(items) => json!({"apiVersion": "v1", "kind": "List", "items": items}),
    };
    let fits = |text: &String| stored_size(text.as_bytes()) <= MAX_STORED_BYTES;
    let text = Some(format!("{document:#}\n")).filter(fits).or_else(|| Some(format!("{document}\n")).filter(fits));
    text.ok_or_else(|| format!("The policies are larger than {} KiB; trace fewer pods", MAX_STORED_BYTES >> 10))
}

/// An owner of a custom kind may have a name that a NetworkPolicy may not.
fn as_name(workload: &str) -> String {
    let letters = workload.chars().take(LONGEST_WORKLOAD);
    let name: String = letters.map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("pod").into()
}

fn network_policy(name: &str, subject: &Pods, policy: &Policy) -> Value {
    let mut annotations = Labels::from([(WORKLOAD.into(), policy.workload.clone())]);
    if !policy.warnings.is_empty() {
        annotations.insert(WARNING.into(), Vec::from_iter(policy.warnings.iter().cloned()).join(WARNING_SEPARATOR));
    }
    let rules = |rules: &Rules, side: &str| -> Vec<Value> {
        let rule = |(party, ports): (&Party, &BTreeSet<Port>)| json!({side: [party_json(party, subject)], "ports": Vec::from_iter(ports.iter().map(port_json))});
        rules.iter().map(rule).collect()
    };
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": name, "namespace": subject.namespace, "annotations": annotations},
        "spec": {
            "podSelector": {"matchLabels": subject.labels},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": rules(&policy.ingress, "from"),
            "egress": rules(&policy.egress, "to"),
        },
    })
}

fn party_json(party: &Party, subject: &Pods) -> Value {
    match party {
        Party::Block(cidr) => json!({"ipBlock": {"cidr": cidr}}),
        Party::Pods(pods) if pods.namespace == subject.namespace => {
            json!({"podSelector": {"matchLabels": pods.labels}})
        }
        Party::Pods(pods) => json!({
            "namespaceSelector": {"matchLabels": {NAMESPACE_LABEL: pods.namespace}},
            "podSelector": {"matchLabels": pods.labels},
        }),
    }
}

fn port_json((protocol, port): &Port) -> Value {
    json!({"protocol": protocol, "port": port.parse::<u16>().map_or_else(|_| json!(port), Value::from)})
}

impl Policies {
    /// `None` for anything that [`render`] did not write, such as events.
    pub fn from_json(text: &str) -> Option<Self> {
        let document: Value = serde_json::from_str(text).ok()?;
        let subjects = match document.get("kind")?.as_str()? {
            "List" => document.get("items")?.as_array()?.iter().map(parse_policy).collect::<Option<_>>()?,
            _ => [parse_policy(&document)?].into(),
        };
        Some(Self { subjects, skipped_host_network: false })
    }
}

fn parse_policy(item: &Value) -> Option<(Pods, Policy)> {
    let namespace = item.pointer("/metadata/namespace")?.as_str()?;
    let mut annotations = Labels::deserialize(item.pointer("/metadata/annotations")?).ok()?;
    let pods = |namespace: &str, holder: &Value| {
        let labels = Labels::deserialize(holder.pointer("/podSelector/matchLabels")?).ok()?;
        Some(Pods { namespace: namespace.into(), labels })
    };
    let rule = |rule: &Value| {
        let party = rule.get("from").or(rule.get("to"))?.get(0)?;
        let other = party.pointer("/namespaceSelector/matchLabels").and_then(|labels| labels[NAMESPACE_LABEL].as_str());
        let party = match party.pointer("/ipBlock/cidr") {
            Some(cidr) => Party::Block(cidr.as_str()?.into()),
            None => Party::Pods(pods(other.unwrap_or(namespace), party)?),
        };
        let port = |port: &Value| {
            let number_or_name = port["port"].as_str().map_or_else(|| port["port"].to_string(), String::from);
            Some((port["protocol"].as_str()?.into(), number_or_name))
        };
        Some((party, rule.get("ports")?.as_array()?.iter().map(port).collect::<Option<_>>()?))
    };
    let spec = item.get("spec")?;
    let rules = |direction: &str| spec.get(direction)?.as_array()?.iter().map(rule).collect::<Option<Rules>>();
    let warnings = annotations.remove(WARNING).unwrap_or_default();
    let policy = Policy {
        workload: annotations.remove(WORKLOAD)?,
        ingress: rules("ingress")?,
        egress: rules("egress")?,
        warnings: warnings.split_terminator(WARNING_SEPARATOR).map(String::from).collect(),
    };
    Some((pods(namespace, spec)?, policy))
}

impl Unite for Policies {
    fn parse(text: &str) -> Option<Self> {
        Self::from_json(text)
    }

    fn unite_with(&mut self, other: Self) {
        other.subjects.into_iter().for_each(|(subject, policy)| self.unite(subject, policy));
    }

    fn render(mut self, warning: Option<&str>) -> Result<String, String> {
        warning.inspect(|warning| self.warn_all(warning));
        render(&self)
    }
}
