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
    pub peers: Option<Arc<dyn PeerLookup>>,
    pub objects: Option<Arc<dyn ObjectSource>>,
}

/// Names the pod or Service behind an address.
pub trait PeerLookup: Send + Sync {
    /// Never blocks: `Pending` starts a look-up, so ask again later.
    fn peer(&self, address: IpAddr) -> std::task::Poll<Option<Arc<Peer>>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub kind: PeerKind,
    pub namespace: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    /// A Service's pod selector.
    pub selector: BTreeMap<String, String>,
    /// A Service's target ports, each a number or a name, by protocol (`TCP`, `UDP`) and port.
    pub target_ports: BTreeMap<(String, u16), String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerKind {
    Pod,
    Service,
}
