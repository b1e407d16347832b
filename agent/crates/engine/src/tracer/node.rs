//! What a node offers to every run.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::ObjectSource;

/// What every run on a node shares.
#[derive(Clone, Default)]
pub struct NodeContext {
    /// Empty in standalone mode.
    pub name: String,
    /// Where the node's cgroups are mounted.
    pub cgroup_root: PathBuf,
    /// Names the pods and Services behind addresses, where there is a cluster to ask.
    pub peers: Option<Arc<dyn PeerLookup>>,
    /// Watches the cluster's objects, where there is a cluster.
    pub objects: Option<Arc<dyn ObjectSource>>,
}

/// Names the pod or Service behind an address.
pub trait PeerLookup: Send + Sync {
    /// Never blocks: `Pending` starts a look-up, so ask again later.
    fn peer(&self, address: IpAddr) -> std::task::Poll<Option<Arc<Peer>>>;
}

/// The pod or Service that has an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Which of the two it is.
    pub kind: PeerKind,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its own labels.
    pub labels: BTreeMap<String, String>,
    /// A Service's pod selector.
    pub selector: BTreeMap<String, String>,
    /// A Service's target ports, each a number or a name, by protocol (`TCP`, `UDP`) and port.
    pub target_ports: BTreeMap<(String, u16), String>,
}

/// What kind of object a [`Peer`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerKind {
    /// A pod.
    Pod,
    /// A Service.
    Service,
}
