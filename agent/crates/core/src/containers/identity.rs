//! What events say about where they came from. Values are immutable: a change is a new `Arc`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What events and filters need to know of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    /// The UID under which the kubelet runs it.
    pub uid: String,
    /// The name of its node.
    pub node: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Whether it shares the node's network namespace.
    pub host_network: bool,
    /// Its addresses, at most one of each family.
    pub ips: Vec<IpAddr>,
    /// Its node's address.
    pub host_ip: Option<IpAddr>,
    /// The chain of controllers, nearest first.
    pub owners: Vec<Owner>,
}

/// An object that owns a pod, as an owner reference names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// Its group and version, such as `apps/v1`.
    pub api_version: String,
    /// Its kind, such as `Deployment`.
    pub kind: String,
    /// Its name, in the pod's namespace.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

/// The default value stands for "no container": the host in standalone mode.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    /// Without a scheme prefix.
    pub id: String,
    /// As in the pod spec.
    pub name: String,
    /// `containerd`, `cri-o`, `docker` or `unknown`.
    pub runtime: String,
    /// The name of its image.
    pub image: String,
    /// The digest of its image.
    pub image_digest: String,
    /// The container's top cgroup, as a folder that the agent can open.
    pub cgroup_folder: PathBuf,
    /// The pod that it belongs to.
    pub pod: Arc<Pod>,
}

/// What runs in a cgroup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occupant {
    /// Nothing that a pod's events may come from: the host, a pause container, a runtime's monitor.
    Host,
    /// Looks like a container, which is not identified yet. Its pod may be known already.
    Pending(Option<Arc<Pod>>),
    /// Looked like a container, but was not identified in time. Its pod may be known.
    Unidentified(Option<Arc<Pod>>),
    /// A container's top cgroup or one nested in it.
    Container {
        /// Which container it is.
        container: Arc<Container>,
        /// Set once the container's top cgroup is gone.
        ended: bool,
    },
}
