//! Removes the manifest's objects. The CRDs go first, while there are agents to stop their Traces.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt as _};

use super::manifest::{DAEMON_SET, DEFINITION, NAMESPACE, Object};
use super::{CREATED_BY, POLL, manifest, refuse_foreign, refuse_installed_elsewhere};
use crate::plugin::cluster::{Cluster, DEFAULT_AGENT_NAMESPACE, NotInstalled, is_not_found};
use crate::plugin::list::Query;
use crate::plugin::watched::merge;
use crate::plugin::{Connection, list};
use crate::render;

/// How long the agents have to release their Traces themselves.
const GRACE: Duration = Duration::from_secs(10);
const LEADER_LEASE: &str = "tracelet-leader";

#[derive(clap::Args)]
pub struct Undeploy {
    /// Delete only the CRDs, and with them every Trace; Helm runs this before it uninstalls
    #[arg(long)]
    crds_only: bool,
}

pub async fn undeploy(args: Undeploy, connection: &Connection) -> anyhow::Result<()> {
    connection.refuse_namespace()?;
    let cluster = &Cluster::connect(connection).await?;
    let objects = manifest::objects(&cluster.agent_namespace, None, true)?;
    if !args.crds_only {
        refuse_foreign(&objects, cluster, "uninstall").await?;
        refuse_installed_elsewhere(&objects, cluster).await?;
    }
    let mut doomed: Vec<&Object> = objects.iter().filter(|object| !args.crds_only || object.is(DEFINITION)).collect();
    doomed.sort_by_key(|object| (!object.is(DEFINITION), !object.is(DAEMON_SET), object.is(NAMESPACE)));
    let mut deleted = 0;
    for object in doomed {
        if object.is(NAMESPACE) && !is_disposable(object, cluster).await? {
            let leases = Api::<Lease>::namespaced(cluster.client.clone(), &cluster.agent_namespace);
            was_there(cluster.answer(leases.delete(LEADER_LEASE, &DeleteParams::default())).await?)?;
            render::print(&format!("{object} kept, since it is not Tracelet's alone\n"))?;
        } else if delete(object, cluster).await.with_context(|| format!("deleting {object}"))? {
            render::print(&format!("{object} deleted\n"))?;
            deleted += 1;
        }
    }
    if deleted == 0 { render::print("Tracelet is not installed.\n") } else { Ok(()) }
}

fn was_there<T>(answer: kube::Result<T>) -> kube::Result<bool> {
    answer.map(|_| true).or_else(|error| if is_not_found(&error) { Ok(false) } else { Err(error) })
}

async fn is_disposable(namespace: &Object, cluster: &Cluster) -> anyhow::Result<bool> {
    let name = namespace.name();
    let Some(found) = cluster.ask(namespace.api(&cluster.client).get_opt(&name)).await? else { return Ok(true) };
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), &name);
    let others = cluster.ask(pods.list_metadata(&ListParams::default().labels("k8s-app!=gadget").limit(1))).await?;
    Ok(others.items.is_empty() && (name == DEFAULT_AGENT_NAMESPACE || found.labels().contains_key(CREATED_BY)))
}

/// Returns once the object is gone, and says whether it was there.
async fn delete(object: &Object, cluster: &Cluster) -> anyhow::Result<bool> {
    let (api, name) = (object.api(&cluster.client), object.name());
    // In the foreground, the DaemonSet lasts as long as its pods do, and those as long as their programs.
    let params = if object.is(DAEMON_SET) { DeleteParams::foreground() } else { DeleteParams::background() };
    if !was_there(cluster.answer(api.delete(&name, &params)).await?)? {
        return Ok(false);
    }
    let began = Instant::now();
    let gone = async {
        while was_there(cluster.answer(api.get_metadata(&name)).await?)? {
            if object.is(DEFINITION) && began.elapsed() > GRACE {
                release_traces(cluster).await?;
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    };
    let stuck = || "it is still terminating, held by an unreachable node or another's finalizer; run this again".into();
    cluster.within(stuck, gone).await?
}

/// Takes Tracelet's finalizer, and no other, off the Traces that are being deleted.
async fn release_traces(cluster: &Cluster) -> anyhow::Result<()> {
    let traces = match list::traces(cluster, Query { with_children: true, ..Query::default() }).await {
        Err(error) if error.is::<NotInstalled>() => return Ok(()),
        other => other?,
    };
    for trace in traces.iter().filter(|trace| trace.has_finalizer() && trace.metadata.deletion_timestamp.is_some()) {
        let api = cluster.traces(&trace.namespace().unwrap_or_default());
        match cluster.answer(merge(&api, &trace.name_any(), trace.metadata_patch(None, false))).await? {
            // The Trace has changed or gone since it was listed.
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {}
            other => drop(other?),
        }
    }
    Ok(())
}
