//! The pods and Services behind addresses, as far as a Trace may know them.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;

use crate::output::Source;
use crate::tracer::{Peer, PeerLookup, Setup};

#[derive(Default)]
pub struct Peers {
    pub lookup: Option<Arc<dyn PeerLookup>>,
    pub tenant: Option<String>,
}

impl Peers {
    pub fn of(setup: &Setup<'_>) -> Self {
        Self { lookup: setup.node.peers.clone(), tenant: setup.tenant.map(String::from) }
    }

    pub fn find(&self, source: &Source, remote: IpAddr) -> Poll<Option<Arc<Peer>>> {
        let is_host: bool = source.container().pod.host_ip == Some(remote);
        let Some(lookup) = self.lookup.as_ref().filter(|_| !is_host) else { return Poll::Ready(None) };
        let is_visible = |peer: &Arc<Peer>| self.tenant.as_ref().is_none_or(|tenant| *tenant == peer.namespace);
        lookup.peer(remote).map(|peer| peer.filter(is_visible))
    }
}
