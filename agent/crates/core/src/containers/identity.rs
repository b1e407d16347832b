//! What events say about where they came from. Values are immutable: a change is a new `Arc`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub uid: String,
    pub node: String,
    pub namespace: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub host_network: bool,
    pub ips: Vec<IpAddr>,
    pub host_ip: Option<IpAddr>,
    /// The chain of controllers, nearest first.
    pub owners: Vec<Owner>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// The default value stands for "no container": the host in standalone mode.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container {
    /// Without a scheme prefix.
    pub id: String,
    /// As in the pod spec.
    pub name: String,
    /// `containerd`, `cri-o`, `docker` or `unknown`.
    pub runtime: String,
    pub image: String,
    pub image_digest: String,
    /// The container's top cgroup, as a folder that the agent can open.
    pub cgroup_folder: PathBuf,
    pub pod: Arc<Pod>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occupant {
    /// Nothing that a pod's events may come from: the host, a pause container, a runtime's monitor.
    Host,
    /// Looks like a container, which is not identified yet. Its pod may be known already.
    Pending(Option<Arc<Pod>>),
    /// Looked like a container, but was not identified in time. Its pod may be known.
    Unidentified(Option<Arc<Pod>>),
    /// A container's top cgroup or one nested in it. `ended` once the container's cgroup is gone.
    Container { container: Arc<Container>, ended: bool },
}
