//! The cluster's CustomGadgets, for a user who may read them.

use std::time::Duration;

use anyhow::{anyhow, bail};
use kube::api::ListParams;
use kube::{Api, ResourceExt as _};
use tracelet_core::api::{CustomGadget, Stored};
use tracelet_core::declaration::Outline;
use tracelet_core::gadgets::Gadget;

use super::cluster::{Cluster, Connection};
use crate::Exit;
use crate::arguments::{Named, unknown_gadget};
use crate::report::causes;

/// For a command that is of use without a cluster, and for a name that is more likely a mistake.
const GLANCE: Duration = Duration::from_secs(3);
const LOOKUP: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(250);

/// `None` if the user may not read them.
pub async fn list(cluster: &Cluster) -> anyhow::Result<Option<Vec<CustomGadget>>> {
    let api = Api::<Stored<CustomGadget>>::all(cluster.client.clone());
    match cluster.answer(api.list(&ListParams::default())).await? {
        Ok(all) => Ok(Some(all.into_iter().map(|Stored(object)| object).collect())),
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Some(Vec::new())),
        Err(error) => Err(error.into()),
    }
}

/// The valid ones, if the cluster answers at once.
pub async fn at_a_glance(connection: &Connection) -> Vec<&'static Gadget> {
    let listing = async { list(&Cluster::connect(connection).await.ok()?).await.ok()? };
    let all: Vec<CustomGadget> = tokio::time::timeout(GLANCE, listing).await.ok().flatten().unwrap_or_default();
    all.iter().filter_map(|object| Outline::published(object)?.and_then(Gadget::outlined).ok()).collect()
}

/// `None` for what only the agents can tell this user about. It waits for them to look at a new spec.
pub async fn find(named: &Named, connection: &Connection) -> anyhow::Result<Option<&'static Gadget>> {
    let name: &str = match named {
        Named::BuiltIn(gadget) => return Ok(Some(gadget)),
        Named::Custom(name) => name,
    };
    let unsure = |error: anyhow::Error| {
        Exit::Usage(format!("{} No CustomGadget could be looked up: {}", unknown_gadget(name, &[]), causes(&error)))
    };
    let cluster: Cluster = Cluster::connect(connection).await.map_err(unsure)?;
    let mut hurried: Cluster = cluster.clone();
    hurried.timeout = cluster.timeout.min(LOOKUP);
    let published = async {
        loop {
            let Some(all) = list(&hurried).await.map_err(unsure)? else { return Ok(None) };
            let Some(object) = all.iter().find(|object| object.name_any() == name) else {
                bail!(Exit::Usage(unknown_gadget(name, &Vec::from_iter(all.iter().map(CustomGadget::name_any)))));
            };
            if let Some(outline) = Outline::published(object) {
                let invalid = |cause: String| anyhow!("CustomGadget {name:?} is not valid: {cause}");
                return outline.and_then(Gadget::outlined).map(Some).map_err(invalid);
            }
            tokio::time::sleep(POLL).await;
        }
    };
    cluster.within(|| format!("no agent has looked at CustomGadget {name:?}"), published).await?
}
