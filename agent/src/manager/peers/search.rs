//! Finds what has one address: a pod of this node, any pod, or a Service.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt as _};
use tokio::sync::{Mutex, watch};
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::containers::Occupant;
use tracelet_engine::containers::Census;
use tracelet_engine::tracer::{Peer, PeerKind};

/// A new pod can send packets before its address is in its status.
const STATUS_DELAY: Duration = Duration::from_secs(3);
const SERVICES_IN_PAGE: u32 = 250;
const SERVICE_PAGES: usize = 80;
const SERVICE_INDEX_LIFE: Duration = Duration::from_secs(60);

/// A Service's namespace and name, by address.
type ServiceIndex = BTreeMap<IpAddr, (String, String)>;

pub struct Search {
    client: Client,
    census: watch::Receiver<Arc<Census>>,
    service_index: Mutex<Option<(ServiceIndex, Instant)>>,
}

enum Holder {
    Named(Peer),
    /// The address is a node's own, which its host-network pods share.
    Node,
}

impl Search {
    pub fn new(client: Client, census: watch::Receiver<Arc<Census>>) -> Self {
        Self { client, census, service_index: Mutex::default() }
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
        let newest = pods.items.into_iter().max_by_key(|pod| pod.creation_timestamp());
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
        let mut index = self.service_index.lock().await;
        if index.as_ref().is_none_or(|(_, made)| made.elapsed() > SERVICE_INDEX_LIFE) {
            *index = Some((self.list_services().await?, Instant::now()));
        }
        Ok(index.as_ref().and_then(|(index, _)| index.get(&address).cloned()))
    }

    async fn list_services(&self) -> Result<ServiceIndex, Failure> {
        let (mut index, mut params) = (ServiceIndex::new(), ListParams::default().limit(SERVICES_IN_PAGE));
        for _ in 0..SERVICE_PAGES {
            let page = timed(Api::<Service>::all(self.client.clone()).list(&params)).await?;
            for service in &page.items {
                let addresses = service.spec.iter().flat_map(|spec| spec.cluster_ips.iter().flatten());
                let name = (service.namespace().unwrap_or_default(), service.name_any());
                index.extend(addresses.filter_map(|address| Some((address.parse().ok()?, name.clone()))));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        Ok(index)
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
    async fn a_server_that_refuses_the_field_selector_still_names_services() {
        let search = Search::new(old_server(), watch::channel(Arc::default()).1);
        let peer = search.find("fd00::7".parse().unwrap()).await.unwrap().unwrap();
        assert_eq!((peer.kind, peer.name.as_str()), (PeerKind::Service, "web"));
        assert_eq!(search.find("192.0.2.1".parse().unwrap()).await, Ok(None));
    }
}
