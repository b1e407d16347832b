//! `why`: how a pod last failed, or else why it is slow.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;

use super::cluster::Cluster;
use super::incidents::Findings;
use super::slowness;
use super::target::Target;
use crate::render::{self, note};

const USUAL_WATCH: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Look for no incident, and watch for this long [default: 10s]
    #[arg(short, long, value_parser = slowness::span)]
    duration: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { duration, target }: Args, cluster: &Cluster) -> anyhow::Result<()> {
    if let Some(duration) = duration {
        return slowness::explain(&target, duration, cluster).await;
    }
    let findings = Findings::of(&target, cluster).await?;
    if let Some((incident, trace)) = &findings.newest {
        render::print(&render::incident(incident, trace, Timestamp::now()))?;
        // The question is answered, so a failure to read the pod costs only the hint.
        if matches!(condition_of(&target, cluster).await, Ok(Condition::Sound | Condition::Restarted)) {
            note("For why it is slow instead, add -d 10s.");
        }
        return Ok(());
    }
    let (name, advice): (&str, String) = (target.pod_name().unwrap_or_default(), findings.advice(cluster));
    match condition_of(&target, cluster).await? {
        Condition::Gone => bail!("namespace {} has no pod {name:?}. {advice}", cluster.namespace),
        Condition::Down => bail!("{name} is not running. {advice}"),
        Condition::Restarted => note(&format!("{name} has been restarted. {advice}.")),
        Condition::Sound => {}
    }
    slowness::explain(&target, USUAL_WATCH, cluster).await
}

enum Condition {
    Sound,
    Restarted,
    Down,
    Gone,
}

/// A workload counts as sound. So does a pod that the user may not read, since they can still trace it.
async fn condition_of(target: &Target, cluster: &Cluster) -> anyhow::Result<Condition> {
    let Some(name) = target.pod_name() else { return Ok(Condition::Sound) };
    let pods: Api<Pod> = Api::namespaced(cluster.client.clone(), &cluster.namespace);
    let found: kube::Result<Option<Pod>> = cluster.answer(pods.get_opt(name)).await?;
    Ok(found.map_or(Condition::Sound, |pod| pod.as_ref().map_or(Condition::Gone, condition)))
}

fn condition(pod: &Pod) -> Condition {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    let containers = || lists.clone().flatten().flatten();
    if containers().all(|container| container.state.as_ref().is_none_or(|state| state.running.is_none())) {
        return Condition::Down;
    }
    if containers().any(|container| container.restart_count > 0) { Condition::Restarted } else { Condition::Sound }
}
