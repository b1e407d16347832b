//! The objects of deploy/tracelet.yaml, which is built into the program.

use anyhow::Context as _;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt as _};
use serde_json::{Value, json};

use crate::plugin::cluster::DEFAULT_AGENT_NAMESPACE;

const MANIFEST: &str = include_str!("../../../../../../deploy/tracelet.yaml");
const OBJECTSNOOP_RBAC: &str = include_str!("../../../../../../deploy/objectsnoop-rbac.yaml");
pub const NAMESPACE: &str = "Namespace";
pub const DEFINITION: &str = "CustomResourceDefinition";
pub const DAEMON_SET: &str = "DaemonSet";

pub struct Object {
    resource: ApiResource,
    pub content: DynamicObject,
}

impl Object {
    pub fn is(&self, kind: &str) -> bool {
        self.resource.kind == kind
    }

    pub fn name(&self) -> String {
        self.content.name_any()
    }

    pub fn api(&self, client: &Client) -> Api<DynamicObject> {
        match &self.content.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }
}

/// As kubectl names an object.
impl std::fmt::Display for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.resource.kind.to_lowercase(), self.name())
    }
}

/// The objects, in the order in which they must be created.
pub fn objects(namespace: &str, image: Option<&str>, with_objectsnoop: bool) -> anyhow::Result<Vec<Object>> {
    let mut objects = Vec::new();
    for text in [MANIFEST].into_iter().chain(with_objectsnoop.then_some(OBJECTSNOOP_RBAC)) {
        for mut object in serde_saphyr::from_multiple::<Value>(text)?.into_iter().filter(Value::is_object) {
            adapt(&mut object, namespace, image);
            let content: DynamicObject = serde_json::from_value(object)?;
            let kind = GroupVersionKind::try_from(content.types.as_ref().context("an object has no kind")?)?;
            objects.push(Object { resource: ApiResource::from_gvk(&kind), content });
        }
    }
    objects.sort_by_key(|object| (!object.is(NAMESPACE), object.is(DAEMON_SET)));
    Ok(objects)
}

fn adapt(object: &mut Value, namespace: &str, image: Option<&str>) {
    let own = if object["kind"] == NAMESPACE { "/metadata/name" } else { "/metadata/namespace" };
    for pointer in [own, "/subjects/0/namespace"] {
        if let Some(value) = object.pointer_mut(pointer).filter(|value| **value == DEFAULT_AGENT_NAMESPACE) {
            *value = json!(namespace);
        }
    }
    if let Some((value, image)) = object.pointer_mut("/spec/template/spec/containers/0/image").zip(image) {
        *value = json!(image);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_namespace_and_image_replace_every_mention() {
        let objects = objects("tracing", Some("example.com/tracelet:1"), true).unwrap();
        let all = json!(objects.iter().map(|object| &object.content).collect::<Vec<_>>());
        assert_eq!(objects[0].to_string(), "namespace/tracing");
        assert!(!all.to_string().contains(r#""namespace":"gadget""#));
        let agent = &objects.last().unwrap().content.data["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(agent["image"], "example.com/tracelet:1");
    }
}
