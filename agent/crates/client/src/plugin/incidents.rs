//! Finds what the black boxes have recorded of a target.

use kube::ResourceExt as _;
use kube::api::ListParams;
use tracelet_core::api::{Stored, Trace};
use tracelet_core::event::Value;
use tracelet_core::event::identity::TIMESTAMP;
use tracelet_core::gadgets::blackbox::{self, CAUSE};
use tracelet_core::gadgets::find_gadget;

use super::cluster::Cluster;
use super::target::Target;

/// Each Trace may hold a megabyte of output.
const PAGE: u32 = 50;

#[derive(Default)]
pub struct Findings {
    /// The newest incident, and the `<namespace>/<name>` of its Trace.
    pub newest: Option<(Value, String)>,
    /// A black box that is recording in the target's namespace.
    recording: Option<String>,
    /// Whether the user may not read the Traces of the agents' namespace.
    is_barred: bool,
}

impl Findings {
    /// It reads each node's own Trace, since a cluster-wide one has room only for the newest of all.
    pub async fn of(target: &Target, cluster: &Cluster) -> anyhow::Result<Self> {
        let (mut findings, mut namespaces) = (
            Self::default(),
            vec![&*cluster.namespace, target.trace_namespace(&blackbox::GADGET, cluster), &cluster.agent_namespace],
        );
        namespaces.dedup();
        for namespace in namespaces {
            if !cluster.may("list", "gadget.kinvolk.io", "traces", namespace).await? {
                findings.is_barred |= namespace == cluster.agent_namespace;
                continue;
            }
            let mut params = ListParams::default().limit(PAGE);
            loop {
                let page = cluster.ask_traces(cluster.traces(namespace).list(&params)).await?;
                page.items.iter().for_each(|Stored(trace)| findings.read(trace, target, cluster));
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(findings)
    }

    fn read(&mut self, trace: &Trace, target: &Target, cluster: &Cluster) {
        if find_gadget(&trace.spec.gadget) != Ok(&blackbox::GADGET) {
            return;
        }
        let name: String = format!("{}/{}", trace.namespace().unwrap_or_default(), trace.public_name());
        let only: &str = trace.spec.filter.as_ref().and_then(|filter| filter.namespace.as_deref()).unwrap_or_default();
        if trace.is_started() && (only.is_empty() || only.split(',').any(|own| own.trim() == cluster.namespace)) {
            self.recording = Some(name.clone());
        }
        let output: &str = trace.status.as_ref().and_then(|status| status.output.as_deref()).unwrap_or_default();
        let time = |incident: &Value| incident.get(TIMESTAMP).and_then(Value::as_integer::<i64>);
        for incident in output.lines().filter_map(|line| Value::from_json(line).ok()) {
            let is_newer: bool = self.newest.as_ref().is_none_or(|(newest, _)| time(newest) < time(&incident));
            if is_newer && incident.get(CAUSE).is_some() && target.covers(&incident, cluster) {
                self.newest = Some((incident, name.clone()));
            }
        }
    }

    /// Why there is no incident, and what to do about it.
    pub fn advice(&self, cluster: &Cluster) -> String {
        let own: String = format!("`kubectl tracelet run blackbox -n {} --detach blackbox`", cluster.namespace);
        match &self.recording {
            Some(trace) => format!(
                "Trace {trace} has no incident of it: it did not fail, was not selected, or failed too long ago"
            ),
            None if self.is_barred => format!(
                "You may not read the Traces of namespace {}. If the cluster has a black box, `kubectl events -n {}` has the cause. \
                 For one of your own, run {own}",
                cluster.agent_namespace, cluster.namespace
            ),
            None => format!(
                "No black box is recording. To explain the next failure, set the chart's value blackbox=true, or for this namespace run {own}"
            ),
        }
    }
}
