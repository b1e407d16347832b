//! Whether another agent will follow this one on its node, which decides if probes stay pinned when it ends.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Taint, Toleration};
use kube::{Api, Client, ResourceExt as _};

/// A small part of the time that the kubelet allows for ending.
const PATIENCE: Duration = Duration::from_secs(4);
/// The DaemonSet controller adds tolerations of these to its pods, or they pass by themselves.
const CONDITION_TAINTS: &str = "node.kubernetes.io/";

/// In doubt it says yes, since the probes' lease limits what a wrong yes costs.
pub async fn is_expected(client: Client, namespace: &str, pod: Option<&str>, node: &str) -> bool {
    // A DaemonSet names its pods after itself.
    let Some((owner, _)) = pod.and_then(|pod| pod.rsplit_once('-')) else { return true };
    let (sets, nodes) = (Api::<DaemonSet>::namespaced(client.clone(), namespace), Api::<Node>::all(client));
    match tokio::time::timeout(PATIENCE, async { tokio::try_join!(sets.get(owner), nodes.get(node)) }).await {
        Ok(Ok((set, node))) => {
            let template: Option<&PodSpec> = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
            set.metadata.deletion_timestamp.is_none() && template.is_some_and(|template| fits(template, &node))
        }
        // An uninstall takes away the agent's account and rights together with its DaemonSet.
        Ok(Err(kube::Error::Api(refusal))) => !matches!(refusal.code, 401 | 403 | 404),
        Ok(Err(_)) | Err(_) => true,
    }
}

fn fits(pod: &PodSpec, node: &Node) -> bool {
    let affinity = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let mut barriers =
        taints.filter(|taint| taint.effect != "PreferNoSchedule" && !taint.key.starts_with(CONDITION_TAINTS));
    pod.node_selector.iter().flatten().all(|(key, value)| node.labels().get(key) == Some(value))
        && required.is_none_or(|required| required.node_selector_terms.iter().any(|term| matches(term, node)))
        && barriers.all(|taint| pod.tolerations.iter().flatten().any(|toleration| tolerates(toleration, taint)))
}

fn matches(term: &NodeSelectorTerm, node: &Node) -> bool {
    let fields: BTreeMap<String, String> = [("metadata.name".into(), node.name_any())].into();
    let of_labels = term.match_expressions.iter().flatten().map(|requirement| holds(requirement, node.labels()));
    let of_fields = term.match_fields.iter().flatten().map(|requirement| holds(requirement, &fields));
    of_labels.chain(of_fields).reduce(|all, one| all && one).unwrap_or(false)
}

fn holds(requirement: &NodeSelectorRequirement, labels: &BTreeMap<String, String>) -> bool {
    let (value, listed): (Option<&String>, &[String]) =
        (labels.get(&requirement.key), requirement.values.as_deref().unwrap_or_default());
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers: Option<(i64, i64)> = number(value).zip(number(listed.first()));
    match requirement.operator.as_str() {
        "In" => value.is_some_and(|value| listed.contains(value)),
        "NotIn" => value.is_none_or(|value| !listed.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(own, bound)| own > bound),
        "Lt" => numbers.is_some_and(|(own, bound)| own < bound),
        _ => true,
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |own: &Option<String>, other: &str| own.as_deref().is_none_or(|own| own.is_empty() || own == other);
    let has_value = || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && (toleration.operator.as_deref() == Some("Exists") || has_value())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_node_is_covered_as_the_scheduler_would_judge() {
        let node = json!({
            "metadata": {"name": "a", "labels": {"pool": "web", "cores": "8"}},
            "spec": {"taints": [
                {"key": "team", "value": "shop", "effect": "NoSchedule"},
                {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
            ]},
        });
        let covered = |mut pod: Value| {
            pod.as_object_mut().unwrap().entry("tolerations").or_insert(json!([{"operator": "Exists"}]));
            fits(&from_value(pod).unwrap(), &from_value(node.clone()).unwrap())
        };
        let requiring = |list: &str, key: &str, operator: &str, value: &str| {
            let terms = json!({"nodeSelectorTerms": [{list: [{"key": key, "operator": operator, "values": [value]}]}]});
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
        };
        for (pod, expected) in [
            (json!({"nodeSelector": {"pool": "web"}}), true),
            (json!({"nodeSelector": {"pool": "batch"}}), false),
            (json!({"tolerations": []}), false),
            (json!({"tolerations": [{"key": "team", "value": "shop"}]}), true),
            (json!({"tolerations": [{"key": "team", "value": "bank"}]}), false),
            (requiring("matchExpressions", "type", "NotIn", "virtual-kubelet"), true),
            (requiring("matchExpressions", "pool", "NotIn", "web"), false),
            (requiring("matchExpressions", "cores", "Gt", "4"), true),
            (requiring("matchFields", "metadata.name", "In", "b"), false),
        ] {
            assert_eq!(covered(pod.clone()), expected, "{pod}");
        }
    }
}
