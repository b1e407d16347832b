//! Applies the manifest, and waits for the agents.

use anyhow::Context as _;
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt as _};

use super::manifest::{DAEMON_SET, NAMESPACE, Object};
use super::{CREATED_BY, POLL, manifest, refuse_foreign, refuse_installed_elsewhere};
use crate::plugin::cluster::{Cluster, DEFAULT_AGENT_NAMESPACE, FIELD_MANAGER};
use crate::plugin::{Connection, agents};
use crate::render;
use crate::render::note;

#[derive(clap::Args)]
pub struct Deploy {
    /// The agent's image, in a registry that the nodes can reach
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Also grant the wide read access that objectsnoop needs
    #[arg(long)]
    objectsnoop: bool,
    /// Print the manifest instead of applying it
    #[arg(long)]
    dry_run: bool,
    /// Do not wait until the agents are ready
    #[arg(long)]
    no_wait: bool,
}

pub async fn deploy(args: Deploy, connection: &Connection) -> anyhow::Result<()> {
    connection.refuse_namespace()?;
    let mut objects = manifest::objects(&connection.agent_namespace, args.image.as_deref(), args.objectsnoop)?;
    if args.dry_run {
        return objects
            .iter()
            .try_for_each(|object| render::print(&format!("---\n{}", render::yaml(&object.content)?)));
    }
    let cluster = &Cluster::connect(connection).await?;
    refuse_foreign(&objects, cluster, "upgrade").await?;
    refuse_installed_elsewhere(&objects, cluster).await?;
    for object in &mut objects {
        let done = apply(object, args.image.is_some(), cluster).await.with_context(|| format!("applying {object}"))?;
        render::print(&format!("{object} {done}\n"))?;
    }
    match objects.iter().find(|object| object.is(DAEMON_SET)) {
        Some(agents) if !args.no_wait => rollout(&agents.name(), cluster).await,
        _ => Ok(()),
    }
}

async fn apply(object: &mut Object, image_is_given: bool, cluster: &Cluster) -> anyhow::Result<&'static str> {
    let (api, name) = (object.api(&cluster.client), object.name());
    let before = cluster.ask(api.get_opt(&name)).await?;
    let is_ours = before.as_ref().is_none_or(|found| found.labels().contains_key(CREATED_BY));
    if object.is(NAMESPACE) && is_ours {
        object.content.labels_mut().insert(CREATED_BY.into(), FIELD_MANAGER.into());
    } else if object.is(NAMESPACE) && name != DEFAULT_AGENT_NAMESPACE {
        // The namespace's Pod Security label would let every pod in it be privileged.
        return Ok("left as it is");
    }
    const IMAGE: &str = "/spec/template/spec/containers/0/image";
    if let Some(installed) = before.as_ref().and_then(|found| found.data.pointer(IMAGE)).filter(|_| !image_is_given)
        && let Some(image) = object.content.data.pointer_mut(IMAGE)
    {
        image.clone_from(installed);
    }
    let after = cluster
        .ask(api.patch(&name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&object.content)))
        .await?;
    Ok(match before {
        None => "created",
        Some(before)
            if before.data.get("spec") == after.data.get("spec")
                && before.data.get("rules") == after.data.get("rules") =>
        {
            "unchanged"
        }
        Some(_) => "configured",
    })
}

async fn rollout(name: &str, cluster: &Cluster) -> anyhow::Result<()> {
    let api = Api::<DaemonSet>::namespaced(cluster.client.clone(), &cluster.agent_namespace);
    let mut said = String::new();
    let ready = async {
        loop {
            let set = cluster.ask(api.get(name)).await?;
            let status = set.status.unwrap_or_default();
            let wanted = status.desired_number_scheduled;
            let ready = status.number_ready.min(status.updated_number_scheduled.unwrap_or(0));
            if status.observed_generation >= set.metadata.generation {
                let is_done = ready >= wanted && status.number_unavailable.unwrap_or(0) == 0;
                if is_done {
                    return render::print(&format!("Tracelet is ready on {ready} of {wanted} nodes.\n"));
                }
                let progress = format!("Waiting for the agents: {ready} of {wanted} are ready.");
                if std::mem::replace(&mut said, progress.clone()) != progress {
                    note(&progress);
                }
            }
            tokio::time::sleep(POLL).await;
        }
    };
    let overdue = match cluster.within(|| "the agents are not all ready".into(), ready).await {
        Ok(outcome) => return outcome,
        Err(overdue) => overdue,
    };
    let pods = agents::list(cluster, None).await?;
    let why = pods.iter().find_map(|pod| Some(format!("on {}, {}", agents::node_of(pod), agents::trouble(pod)?)));
    let no_pod = || format!("see `kubectl describe -n {} daemonset/{name}`", cluster.agent_namespace);
    anyhow::bail!("{overdue}: {}", why.unwrap_or_else(no_pod))
}
