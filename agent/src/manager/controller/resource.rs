//! ExternalResource mode: creates the objects that a run asks for, such as SeccompProfiles.
//!
//! The kind's version and scope are discovered for each object, so its CRD can be installed or
//! upgraded at any time. A label names what asked for the object, so that an operation which is
//! carried out again after a restart does not create a second one.

use std::collections::BTreeMap;

use kube::api::{ApiResource, DynamicObject, ListParams, PostParams};
use kube::core::GroupVersionKind;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tracelet_core::api::Trace;
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::spec::{MAX_STEM_BYTES, Naming};
use tracelet_engine::output::Resource;

/// `<Trace UID>.<operation number, or "end">.<short container id>`.
pub const ORIGIN_LABEL: &str = "gadget.kinvolk.io/origin";
const PAGE_SIZE: u32 = 200;

/// Creates the object, unless it exists already. `operation` is the number of the one that asked
/// for it, if any did. A [`Failure::Conflict`] means that its name was taken meanwhile.
pub async fn create(
    client: &Client,
    trace: &Trace,
    resource: &Resource,
    naming: &Naming,
    operation: Option<u64>,
) -> Result<(), Failure> {
    let (kind, namespaced) = discover(client, resource).await?;
    let api = match namespaced {
        true => Api::namespaced_with(client.clone(), &naming.namespace, &kind),
        false if naming.tenant => {
            return Err(Failure::Refused(format!(
                "{} is cluster-scoped here, and {:?} is not an admin namespace",
                resource.kind, naming.namespace
            )));
        }
        false => Api::all_with(client.clone(), &kind),
    };
    let origin = origin(trace, resource, operation);
    let same_origin = ListParams::default().labels(&format!("{ORIGIN_LABEL}={origin}"));
    if !timed(api.list_metadata(&same_origin)).await?.items.is_empty() {
        return Ok(());
    }
    let mut object = DynamicObject::new("", &kind).data(json!({ "spec": resource.spec }));
    object.metadata.name = None;
    match &naming.prefix {
        Some(prefix) => object.metadata.generate_name = Some(format!("{prefix}-")),
        None => object.metadata.name = Some(next_name(&api, &resource.container.pod.name).await?),
    }
    object.labels_mut().clone_from(trace.labels());
    object.labels_mut().insert(ORIGIN_LABEL.into(), origin);
    *object.annotations_mut() = annotations(trace, resource);
    match timed(api.create(&PostParams::default(), &object)).await {
        Err(Failure::NotFound) => Err(Failure::Refused(format!("namespace {:?} not found", naming.namespace))),
        outcome => outcome.map(drop),
    }
}

/// The kind in its group's most preferred version that serves it, and whether it is namespaced.
async fn discover(client: &Client, resource: &Resource) -> Result<(ApiResource, bool), Failure> {
    let groups = timed(client.list_api_groups()).await?.groups;
    let group = groups.into_iter().find(|group| group.name == resource.group);
    for version in group.into_iter().flat_map(|group| group.versions) {
        let served = timed(client.list_api_group_resources(&version.group_version)).await?;
        let mut kinds = served.resources.iter();
        if let Some(found) = kinds.find(|found| found.kind == resource.kind && !found.name.contains('/')) {
            let kind = GroupVersionKind::gvk(resource.group, &version.version, resource.kind);
            return Ok((ApiResource::from_gvk_with_plural(&kind, &found.name), found.namespaced));
        }
    }
    Err(Failure::Refused(format!("the {} CRD of {} is not installed", resource.kind, resource.group)))
}

fn origin(trace: &Trace, resource: &Resource, operation: Option<u64>) -> String {
    let occasion = operation.map_or_else(|| "end".into(), |count| count.to_string());
    let container: String = resource.container.id.chars().take(12).collect();
    let mut origin = format!("{}.{occasion}.{container}", trace.uid().unwrap_or_default());
    origin.truncate(origin.floor_char_boundary(63));
    origin.trim_end_matches('.').to_owned()
}

/// `<pod>`, then `<pod>-2`, `<pod>-3`: the highest that exists, plus one.
async fn next_name(api: &Api<DynamicObject>, pod: &str) -> Result<String, Failure> {
    let stem = pod[..pod.floor_char_boundary(MAX_STEM_BYTES)].trim_end_matches(['.', '-']);
    let mut page = ListParams::default().limit(PAGE_SIZE);
    let mut highest = 0;
    loop {
        let list = timed(api.list_metadata(&page)).await?;
        let numbers = list.items.iter().filter_map(|object| number_of(&object.name_any(), stem));
        highest = numbers.fold(highest, u32::max);
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        match (highest, &page.continue_token) {
            (_, Some(_)) => {}
            (0, None) => return Ok(stem.to_owned()),
            (_, None) => return Ok(format!("{stem}-{}", u64::from(highest) + 1)),
        }
    }
}

fn number_of(name: &str, stem: &str) -> Option<u32> {
    match name.strip_prefix(stem)? {
        "" => Some(1),
        suffix => suffix.strip_prefix('-')?.parse().ok(),
    }
}

/// The annotations that say where an object came from.
pub fn annotations(trace: &Trace, resource: &Resource) -> BTreeMap<String, String> {
    let pod = &resource.container.pod;
    let mut facts = vec![
        ("trace", format!("{}/{}", trace.namespace().unwrap_or_default(), trace.name_any())),
        ("node", trace.spec.node.clone()),
        ("pod", format!("{}/{}", pod.namespace, pod.name)),
        ("container", resource.container.name.clone()),
    ];
    if let Some(owner) = pod.owners.last() {
        facts.extend([
            ("ownerReference-APIVersion", owner.api_version.clone()),
            ("ownerReference-Kind", owner.kind.clone()),
            ("ownerReference-Name", owner.name.clone()),
            ("ownerReference-UID", owner.uid.clone()),
        ]);
    }
    let prefix = resource.annotation_prefix.trim_end_matches('/');
    facts.into_iter().map(|(key, value)| (format!("{prefix}/{key}"), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbered_names_of_the_same_pod_count() {
        let numbers = ["web", "web-7", "web-x", "web2", "db-9"].map(|name| number_of(name, "web"));
        assert_eq!(numbers, [Some(1), Some(7), None, None, None]);
    }
}
