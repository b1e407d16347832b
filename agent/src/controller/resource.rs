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

use super::requests::{Failure, timed};
use crate::api::Trace;
use crate::api::wording::quoted;
use crate::tracer::Resource;

/// `<Trace UID>.<operation number, or "end">.<short container id>`.
pub const ORIGIN_LABEL: &str = "gadget.kinvolk.io/origin";
const PAGE_SIZE: u32 = 200;
/// Leaves room for a suffix within the 253 bytes of a name.
const MAX_STEM_BYTES: usize = 240;

/// Where the objects go and what they are called: the checked form of `spec.output`.
pub struct Naming {
    namespace: String,
    /// Without one, objects are named after their pod.
    prefix: Option<String>,
    tenant: bool,
}

impl Naming {
    /// `home` is the Trace's namespace. A `tenant` is confined to it.
    pub fn new(output: Option<&str>, home: &str, tenant: bool) -> Result<Self, String> {
        let (namespace, prefix) = match output.map(|output| (output, output.split_once('/'))) {
            Some((_, Some((namespace, name)))) => (namespace, Some(name)),
            Some((name, None)) => (home, Some(name)),
            None => (home, None),
        };
        let typed = quoted(output.unwrap_or_default());
        if output.is_some() && !(is_name(namespace) && prefix.is_some_and(is_name)) {
            return Err(format!("output {typed} is not <name> or <namespace>/<name> (a-z, 0-9, - and .)"));
        }
        if tenant && namespace != home {
            return Err(format!("output {typed} names another namespace, and {home:?} is not an admin namespace"));
        }
        Ok(Self { namespace: namespace.to_owned(), prefix: prefix.map(str::to_owned), tenant })
    }
}

fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= MAX_STEM_BYTES && text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '.')
}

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
    fn a_tenant_names_only_its_own_namespace() {
        assert!(Naming::new(Some("shop/web"), "shop", true).is_ok());
        assert!(Naming::new(Some("bank/web"), "shop", true).is_err());
        assert_eq!(Naming::new(Some("bank/web"), "gadget", false).unwrap().namespace, "bank");
    }

    #[test]
    fn an_output_cannot_reach_into_the_request_path() {
        for output in ["../web", "a/b/c", "/web", "shop/", "shop?x=1/web", "Web"] {
            assert!(Naming::new(Some(output), "gadget", false).is_err(), "{output}");
        }
    }

    #[test]
    fn only_numbered_names_of_the_same_pod_count() {
        let numbers = ["web", "web-7", "web-x", "web2", "db-9"].map(|name| number_of(name, "web"));
        assert_eq!(numbers, [Some(1), Some(7), None, None, None]);
    }
}
