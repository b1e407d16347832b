//! The status of a cluster-scoped object on which every agent reports. They agree on what to write, and the first one wins.

use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tracelet_core::api::merge_diff;
use tracelet_core::apiserver::{Failure, timed};

/// Changes the `stored` status to the `wanted` one, unless the object has changed or gone since it was `read`. That is no
/// failure, since its watch then brings the news.
pub async fn write_status<K, S: Serialize>(
    api: &Api<K>,
    read: &ObjectMeta,
    stored: &S,
    wanted: &S,
) -> Result<(), Failure>
where
    K: Resource + DeserializeOwned,
{
    let patch = Patch::Merge(json!({
        "metadata": { "resourceVersion": read.resource_version },
        "status": merge_diff(&json!(stored), &json!(wanted)),
    }));
    match timed(api.patch_status(read.name.as_deref().unwrap_or_default(), &PatchParams::default(), &patch)).await {
        Ok(_) | Err(Failure::Conflict | Failure::NotFound) => Ok(()),
        Err(failure) => Err(failure),
    }
}
