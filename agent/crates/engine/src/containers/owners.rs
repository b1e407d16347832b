//! Climbs from a pod's owner to the top one. Each is fetched by name; nothing is watched.

use std::time::Duration;

use futures::StreamExt;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, Client};
use tokio::sync::mpsc;
use tracelet_core::containers::Owner;

use super::Discovery;
use super::directory::Update;

/// Also ends a cycle of references.
const LONGEST_CHAIN: usize = 8;
const LOOKUPS_AT_ONCE: usize = 8;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// The whole reference is the key: a pod can write any UID into its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub namespace: String,
    pub owner: Owner,
}

/// How far a lookup got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookupState {
    Top,
    /// The lookup stopped at an owner that is forbidden or of an unknown kind. An API server that has just started
    /// gives that answer for every owner.
    Barred,
    Failed,
}

/// The controller, or else the first owner.
pub fn nearest(metadata: &ObjectMeta) -> Option<Owner> {
    let all = metadata.owner_references.as_deref()?;
    let reference = all.iter().find(|owner| owner.controller == Some(true)).or(all.first())?;
    Some(Owner {
        api_version: reference.api_version.clone(),
        kind: reference.kind.clone(),
        name: reference.name.clone(),
        uid: reference.uid.clone(),
    })
}

/// Answers each lookup once, until the index is gone.
pub async fn serve(
    client: Client,
    discovery: Discovery,
    mut lookups: mpsc::Receiver<Lookup>,
    update: mpsc::Sender<Update>,
) {
    let answer = async |lookup: Lookup| {
        let mut chain = vec![lookup.owner.clone()];
        let climbing = climb(&client, &discovery, &lookup.namespace, &mut chain);
        let outcome = match tokio::time::timeout(LOOKUP_TIMEOUT, climbing).await {
            Ok(outcome) => outcome.map_err(|error| error.to_string()),
            Err(elapsed) => Err(elapsed.to_string()),
        };
        let reach = outcome.unwrap_or_else(|cause| {
            tracing::debug!(?lookup, cause, "cannot fetch a pod's owner; retrying");
            LookupState::Failed
        });
        // Fails only when the index is gone, which also ends `lookups`.
        let _ = update.send(Update::Owners { lookup, chain, reach }).await;
    };
    futures::stream::poll_fn(|context| lookups.poll_recv(context)).for_each_concurrent(LOOKUPS_AT_ONCE, answer).await;
}

async fn climb(
    client: &Client,
    discovery: &Discovery,
    namespace: &str,
    chain: &mut Vec<Owner>,
) -> kube::Result<LookupState> {
    while let Some(owner) = chain.last().filter(|owner| chain.len() < LONGEST_CHAIN && fits_a_path(&owner.name)) {
        let Some(kind) = discovery.locate(&owner.api_version, &owner.kind).await? else {
            return Ok(LookupState::Barred);
        };
        let api: Api<DynamicObject> = if kind.namespaced {
            Api::namespaced_with(client.clone(), namespace, &kind.resource)
        } else {
            Api::all_with(client.clone(), &kind.resource)
        };
        let metadata = match api.get_metadata(&owner.name).await {
            Ok(object) => object.metadata,
            Err(kube::Error::Api(status)) if status.code == 403 => return Ok(LookupState::Barred),
            // The owner has been deleted, so the reference is all that can be known.
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 404 | 405) => break,
            Err(error) => return Err(error),
        };
        // An object with another UID is a later one of the same name, and not the owner.
        match nearest(&metadata).filter(|_| metadata.uid.as_ref() == Some(&owner.uid)) {
            Some(next) if !chain.contains(&next) => chain.push(next),
            _ => break,
        }
    }
    Ok(LookupState::Top)
}

fn fits_a_path(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%', '?', '#', ' '])
}
