//! Watches this node's pods, and decodes only what names them, selects them and tells how they end.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource};
use serde::Deserialize;
use tokio::sync::mpsc;
use tracelet_core::apiserver::watch_objects;
use tracelet_core::containers::Pod;

use super::commands::{ContainerSpec, PodCommand};
use super::cri::ContainerInfo;
use super::directory::Update;
use super::life::{End, Life};
use super::owners;
use crate::kernel::clock;

/// On a mirror pod: the UID under which the kubelet runs the static pod.
const MIRROR_OF: &str = "kubernetes.io/config.mirror";

#[derive(Clone, Debug, Default)]
pub struct PodRecord {
    /// `owners` holds the nearest one only.
    pub pod: Pod,
    pub mirror_of: Option<String>,
    /// By container id: a second source, for containers that the runtime has forgotten.
    pub containers: Vec<(String, ContainerInfo)>,
    pub commands: Arc<[PodCommand]>,
    pub life: Arc<Life>,
}

/// Reports pods until the index is gone. If the API server is away, it waits for it.
pub async fn follow(client: Client, node: String, update: mpsc::Sender<Update>) {
    // The list comes from the API server's cache, which unlike etcd is indexed by node.
    let config = watcher::Config::default().fields(&format!("spec.nodeName={node}")).any_semantic();
    let mut events = watch_objects(Api::<SlimPod>::all(client), config).boxed();
    let mut listed = Vec::new();
    while let Some(event) = events.next().await {
        let report = match event {
            Event::Init => {
                listed.clear();
                continue;
            }
            Event::InitApply(pod) => {
                listed.push(pod.into());
                continue;
            }
            Event::InitDone => Update::AllPods(std::mem::take(&mut listed)),
            Event::Apply(pod) => Update::Pod(pod.into()),
            Event::Delete(pod) => Update::PodDeleted(pod.into()),
        };
        if update.send(report).await.is_err() {
            return;
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SlimPod {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

/// Leaves out managed fields and annotations, which are most of a pod's metadata.
fn slim_metadata<'de, D: serde::Deserializer<'de>>(input: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        uid: Option<String>,
        namespace: Option<String>,
        name: Option<String>,
        resource_version: Option<String>,
        deletion_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<Annotations>,
        owner_references: Option<Vec<owners::OwnerReference>>,
    }
    #[derive(Deserialize)]
    struct Annotations {
        #[serde(rename = "kubernetes.io/config.mirror")]
        mirror_of: Option<String>,
    }
    let slim = Metadata::deserialize(input)?;
    let mirror_of = slim.annotations.and_then(|annotations| annotations.mirror_of);
    Ok(ObjectMeta {
        uid: slim.uid,
        namespace: slim.namespace,
        name: slim.name,
        resource_version: slim.resource_version,
        deletion_timestamp: slim.deletion_timestamp,
        labels: slim.labels,
        annotations: mirror_of.map(|uid| [(MIRROR_OF.to_owned(), uid)].into()),
        owner_references: slim.owner_references,
        ..ObjectMeta::default()
    })
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    host_network: bool,
    restart_policy: String,
    init_containers: Vec<ContainerSpec>,
    containers: Vec<ContainerSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    reason: String,
    #[serde(rename = "hostIP")]
    host_ip: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<Address>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Address {
    ip: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    image: String,
    #[serde(rename = "imageID")]
    image_id: String,
    #[serde(rename = "containerID")]
    container_id: String,
    state: State,
    last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct State {
    terminated: Terminated,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    #[serde(rename = "containerID")]
    container_id: String,
    exit_code: i32,
    reason: String,
}

impl Terminated {
    /// `None` for a container in another state.
    fn end(&self) -> Option<End> {
        let (_, id) = self.container_id.split_once("://")?;
        Some(End { container_id: id.into(), exit_code: self.exit_code, reason: self.reason.clone() })
    }
}

fn life(metadata: &ObjectMeta, spec: &Spec, status: &Status) -> Life {
    let is_done = |status: &ContainerStatus| {
        status.state.terminated.end().is_some_and(|end| spec.restart_policy == "Never" || end.exit_code == 0)
    };
    let statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
    let sidecars = spec.init_containers.iter().map(|container| container.plan(true));
    Life {
        leaving_since: metadata.deletion_timestamp.as_ref().map(|_| clock::since_boot()),
        reason: status.reason.clone(),
        is_finished: spec.restart_policy != "Always" && status.container_statuses.iter().all(is_done),
        containers: sidecars.chain(spec.containers.iter().map(|container| container.plan(false))).collect(),
        ends: statuses.flat_map(|it| [&it.state, &it.last_state]).filter_map(|state| state.terminated.end()).collect(),
    }
}

impl From<SlimPod> for PodRecord {
    fn from(SlimPod { metadata, spec, status }: SlimPod) -> Self {
        let statuses =
            [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses];
        let mut containers = Vec::new();
        for container in statuses.into_iter().flatten() {
            for url in [&container.container_id, &container.last_state.terminated.container_id] {
                if let Some((_, id)) = url.split_once("://") {
                    let info = ContainerInfo::new(&container.name, &container.image, &container.image_id);
                    containers.push((id.to_owned(), info));
                }
            }
        }
        Self {
            life: Arc::new(life(&metadata, &spec, &status)),
            pod: Pod {
                owners: owners::nearest(&metadata).into_iter().collect(),
                uid: metadata.uid.unwrap_or_default(),
                node: spec.node_name,
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
                labels: metadata.labels.unwrap_or_default(),
                host_network: spec.host_network,
                ips: status.pod_ips.iter().filter_map(|address| address.ip.parse().ok()).collect(),
                host_ip: status.host_ip.parse().ok(),
            },
            mirror_of: metadata.annotations.and_then(|mut all| all.remove(MIRROR_OF)),
            containers,
            commands: spec
                .init_containers
                .into_iter()
                .chain(spec.containers)
                .flat_map(|it| it.into_commands())
                .collect(),
        }
    }
}

impl Resource for SlimPod {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Pod".into()
    }
    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }
    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }
    fn plural((): &()) -> Cow<'_, str> {
        "pods".into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_names_the_current_and_the_previous_container() {
        let pod: SlimPod = serde_json::from_value(serde_json::json!({
            "metadata": {"name": "web", "annotations": {MIRROR_OF: "hash", "other": "x"}},
            "status": {"podIPs": [{"ip": "10.0.0.7"}], "initContainerStatuses": [{
                "name": "prepare", "image": "web:1", "imageID": "example.test/web@sha256:12",
                "containerID": "cri-o://new", "lastState": {"terminated": {"containerID": "cri-o://old"}},
            }]},
        }))
        .unwrap();
        let record = PodRecord::from(pod);
        let info = ContainerInfo { name: "prepare".into(), image: "web:1".into(), image_digest: "sha256:12".into() };
        assert_eq!(record.containers, [("new".into(), info.clone()), ("old".into(), info)]);
        assert_eq!(record.mirror_of.as_deref(), Some("hash"));
        assert_eq!(record.pod.ips[0].to_string(), "10.0.0.7");
    }
}
