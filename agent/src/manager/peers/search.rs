//! Finds what has one address: a pod of this node, any pod, or a Service.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt as _};
use tokio::sync::watch;
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::containers::Occupant;
use tracelet_engine::containers::Census;
use tracelet_engine::tracer::{Peer, PeerKind};

use super::index::AddressIndex;

/// A new pod can send packets before its address is in its status.
const STATUS_DELAY: Duration = Duration::from_secs(3);
const SERVICE_INDEX_LIFE: Duration = Duration::from_secs(60);
const POD_INDEX_LIFE: Duration = Duration::from_secs(10);

pub struct Search {
    client: Client,
    census: watch::Receiver<Arc<Census>>,
    services: AddressIndex,
    second_addresses: AddressIndex,
}

enum Holder {
    Named(Peer),
    /// The address is a node's own, which its host-network pods share.
    Node,
}

impl Search {
    pub fn new(client: Client, census: watch::Receiver<Arc<Census>>) -> Self {
        Self { client, census, services: AddressIndex::default(), second_addresses: AddressIndex::default() }
    }

    pub async fn find(&self, address: IpAddr) -> Result<Option<Peer>, Failure> {
        let mut holder = self.pod(address).await?;
        if holder.is_none() {
            holder = self.service(address).await?.map(service_peer).map(Holder::Named);
        }
        if holder.is_none() && is_private(address) {
            tokio::time::sleep(STATUS_DELAY).await;
            holder = self.pod(address).await?;
        }
        Ok(match holder {
            Some(Holder::Named(peer)) => Some(peer),
            Some(Holder::Node) | None => None,
        })
    }

    fn local_pod(&self, address: IpAddr) -> Option<Holder> {
        let census = Arc::clone(&self.census.borrow());
        let pod = census.cgroups.values().find_map(|occupant| match occupant {
            Occupant::Container { container, ended: false } if container.pod.ips.contains(&address) => {
                Some(&container.pod)
            }
            _ => None,
        })?;
        let peer = || pod_peer(pod.namespace.clone(), pod.name.clone(), pod.labels.clone());
        Some(if pod.host_network { Holder::Node } else { Holder::Named(peer()) })
    }

    async fn pod(&self, address: IpAddr) -> Result<Option<Holder>, Failure> {
        if let Some(holder) = self.local_pod(address) {
            return Ok(Some(holder));
        }
        // A pod that has finished keeps its address in its status, while another may have it by now.
        let fields = format!("status.podIP={address},status.phase!=Succeeded,status.phase!=Failed");
        let pods = timed(Api::<Pod>::all(self.client.clone()).list(&from_memory(&fields))).await?;
        let newest: Option<Pod> = match pods.items.into_iter().max_by_key(|pod| pod.creation_timestamp()) {
            None => self.pod_by_second_address(address).await?,
            found => found,
        };
        Ok(newest.map(|pod| match pod.spec.as_ref().and_then(|spec| spec.host_network) {
            Some(true) => Holder::Node,
            _ => Holder::Named(pod_peer(pod.namespace().unwrap_or_default(), pod.name_any(), pod.labels().clone())),
        }))
    }

    async fn service(&self, address: IpAddr) -> Result<Option<Service>, Failure> {
        let services = Api::<Service>::all(self.client.clone());
        let name = match timed(services.list(&from_memory(&format!("spec.clusterIP={address}")))).await {
            Ok(found) if !found.items.is_empty() => return Ok(found.items.into_iter().next()),
            Ok(_) => self.service_by_allocation(address).await?,
            // Before Kubernetes 1.31, Services have no such field selector.
            Err(Failure::Refused(_)) => self.service_by_index(address).await?,
            Err(failure) => return Err(failure),
        };
        let Some((namespace, name)) = name else { return Ok(None) };
        timed(Api::namespaced(self.client.clone(), &namespace).get_opt(&name)).await
    }

    /// The field selector knows only a Service's first address. From Kubernetes 1.33, each has an object.
    async fn service_by_allocation(&self, address: IpAddr) -> Result<Option<(String, String)>, Failure> {
        let kind = GroupVersionKind::gvk("networking.k8s.io", "v1", "IPAddress");
        let resource = ApiResource::from_gvk_with_plural(&kind, "ipaddresses");
        let allocations = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let allocation = match timed(allocations.get(&address.to_string())).await {
            Err(Failure::NotFound | Failure::Refused(_)) => return Ok(None),
            other => other?,
        };
        let parent = |key: &str| allocation.data["spec"]["parentRef"][key].as_str().map(String::from);
        Ok(parent("namespace").zip(parent("name")).filter(|_| parent("resource").as_deref() == Some("services")))
    }

    async fn service_by_index(&self, address: IpAddr) -> Result<Option<(String, String)>, Failure> {
        let addresses = |service: &Service| service.spec.as_ref().and_then(|spec| spec.cluster_ips.clone());
        self.services.find(address, Api::all(self.client.clone()), SERVICE_INDEX_LIFE, addresses).await
    }

    /// The field selector knows only a pod's first address. All pods are listed, but only for an address that lies
    /// near the second one of a pod on this node.
    async fn pod_by_second_address(&self, address: IpAddr) -> Result<Option<Pod>, Failure> {
        let has_neighbour = |occupant: &Occupant| match occupant {
            Occupant::Container { container, .. } if !container.pod.host_network => {
                container.pod.ips.iter().skip(1).any(|own| is_near(*own, address))
            }
            _ => false,
        };
        if !self.census.borrow().cgroups.values().any(has_neighbour) {
            return Ok(None);
        }
        let addresses = |pod: &Pod| {
            let status =
                pod.status.as_ref().filter(|it| !matches!(it.phase.as_deref(), Some("Succeeded" | "Failed")))?;
            Some(status.pod_ips.iter().flatten().skip(1).map(|address| address.ip.clone()).collect())
        };
        let found =
            self.second_addresses.find(address, Api::all(self.client.clone()), POD_INDEX_LIFE, addresses).await?;
        let Some((namespace, name)) = found else { return Ok(None) };
        timed(Api::namespaced(self.client.clone(), &namespace).get_opt(&name)).await
    }
}

/// Whether both could be from one cluster's range for pods.
fn is_near(one: IpAddr, other: IpAddr) -> bool {
    match (one, other) {
        (IpAddr::V4(one), IpAddr::V4(other)) => one.octets()[0] == other.octets()[0],
        (IpAddr::V6(one), IpAddr::V6(other)) => one.segments()[..2] == other.segments()[..2],
        _ => false,
    }
}

/// Answered from the API server's own cache; otherwise it would read every object from etcd.
fn from_memory(fields: &str) -> ListParams {
    ListParams::default().fields(fields).match_any()
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private() || matches!(address.octets(), [100, 64..128, _, _]),
        IpAddr::V6(address) => address.is_unique_local(),
    }
}

fn pod_peer(namespace: String, name: String, labels: BTreeMap<String, String>) -> Peer {
    Peer { kind: PeerKind::Pod, namespace, name, labels, selector: BTreeMap::new(), target_ports: BTreeMap::new() }
}

fn service_peer(service: Service) -> Peer {
    let (metadata, spec) = (service.metadata, service.spec.unwrap_or_default());
    let target_ports = spec.ports.into_iter().flatten().filter_map(|port| {
        let target = match port.target_port? {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(name) => name,
        };
        Some(((port.protocol?, u16::try_from(port.port).ok()?), target))
    });
    Peer {
        kind: PeerKind::Service,
        namespace: metadata.namespace.unwrap_or_default(),
        name: metadata.name.unwrap_or_default(),
        labels: metadata.labels.unwrap_or_default(),
        selector: spec.selector.unwrap_or_default(),
        target_ports: target_ports.collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// An API server from before Services had field selectors.
    fn old_server() -> Client {
        let answer = |request: http::Request<kube::client::Body>| async move {
            let service = json!({
                "metadata": {"namespace": "shop", "name": "web"},
                "spec": {"clusterIPs": ["10.96.0.7", "fd00::7"]},
            });
            let (code, body) = match (request.uri().path(), request.uri().query().unwrap_or_default()) {
                ("/api/v1/pods", _) => (200, json!({"metadata": {}, "items": []})),
                (_, query) if query.contains("fieldSelector") => (400, json!({"status": "Failure", "code": 400})),
                ("/api/v1/services", _) => (200, json!({"metadata": {}, "items": [service]})),
                _ => (200, service),
            };
            http::Response::builder().status(code).body(kube::client::Body::from(body.to_string().into_bytes()))
        };
        Client::new(tower::service_fn(answer), "default")
    }

    #[tokio::test]
    async fn a_pod_on_another_node_is_found_by_its_second_address() {
        let answer = |request: http::Request<kube::client::Body>| async move {
            let status = json!({"podIPs": [{"ip": "10.1.0.7"}, {"ip": "fd00:1:1::7"}]});
            let pod = json!({"metadata": {"namespace": "shop", "name": "web"}, "status": status});
            let body = match (request.uri().path(), request.uri().query().unwrap_or_default()) {
                (_, query) if query.contains("fieldSelector") => json!({"metadata": {}, "items": []}),
                ("/api/v1/pods", _) => json!({"metadata": {}, "items": [pod]}),
                _ => pod,
            };
            http::Response::builder().body(kube::client::Body::from(body.to_string().into_bytes()))
        };
        let ips = ["10.0.0.2", "fd00:1::2"].map(|address| address.parse().unwrap()).into();
        let pod = Arc::new(tracelet_core::containers::Pod { ips, ..Default::default() });
        let container = Arc::new(tracelet_core::containers::Container { pod, ..Default::default() });
        let census = Census {
            watermark: 1,
            cgroups: [(1, Occupant::Container { container, ended: false })].into_iter().collect(),
        };
        let search = Search::new(Client::new(tower::service_fn(answer), "default"), watch::channel(census.into()).1);
        let peer = search.find("fd00:1:1::7".parse().unwrap()).await.unwrap().unwrap();
        assert_eq!((peer.kind, peer.name.as_str()), (PeerKind::Pod, "web"));
    }

    #[tokio::test]
    async fn a_server_that_refuses_the_field_selector_still_names_services() {
        let search = Search::new(old_server(), watch::channel(Arc::default()).1);
        let peer = search.find("fd00::7".parse().unwrap()).await.unwrap().unwrap();
        assert_eq!((peer.kind, peer.name.as_str()), (PeerKind::Service, "web"));
        assert_eq!(search.find("192.0.2.1".parse().unwrap()).await, Ok(None));
    }
}
