//! Finds the runtime's socket and makes calls on it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::uri::PathAndQuery;
use prost::Message;
use tonic::Status;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

use super::messages::{Everything, ListPodSandboxResponse, VersionResponse};
use crate::containers::IndexError;

/// A distribution's own runtime comes before a plain containerd, which may be Docker's.
const USUAL_SOCKETS: [&str; 7] = [
    "/run/k3s/containerd/containerd.sock",
    "/run/k3s/cri-dockerd/cri-dockerd.sock",
    "/run/k0s/containerd.sock",
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/containerd/containerd.sock",
    "/run/dockershim.sock",
];
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// The kubelet's own limit.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Waiting this long covers a runtime that restarts just as the agent starts.
const CONNECT_ATTEMPTS: u32 = 10;

/// Reconnects by itself after the runtime has restarted.
#[derive(Clone)]
pub struct Client {
    grpc: Grpc<Channel>,
    pub socket: PathBuf,
    /// The runtime's name, as events have it.
    pub runtime: &'static str,
}

impl Client {
    /// Of the sockets that answer, takes the first that has pods.
    pub async fn find(host_root: &Path, chosen: Option<&Path>) -> Result<Self, IndexError> {
        let candidates = candidates(host_root, chosen);
        let mut refusal = None;
        for _ in 0..CONNECT_ATTEMPTS {
            let mut without_pods = None;
            for socket in candidates.iter().filter(|socket| socket.exists()) {
                match Self::connect(socket).await {
                    Ok((client, true)) => return Ok(client),
                    Ok((client, false)) => without_pods = without_pods.or(Some(client)),
                    Err(status) => refusal = Some((socket.clone(), status.message().to_owned())),
                }
            }
            if let Some(client) = without_pods {
                return Ok(client);
            }
            if refusal.is_none() {
                break;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Err(match refusal {
            Some((socket, cause)) => IndexError::RuntimeRefuses { socket, cause },
            None => IndexError::NoRuntimeSocket { tried: candidates },
        })
    }

    async fn connect(socket: &Path) -> Result<(Self, bool), Status> {
        let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()))
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let mut client = Self {
            grpc: Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            socket: socket.to_owned(),
            runtime: "",
        };
        let version: VersionResponse = client.call("Version", Everything {}).await?;
        client.runtime = runtime_name(&version.runtime_name);
        let pods: ListPodSandboxResponse = client.call("ListPodSandbox", Everything {}).await?;
        Ok((client, !pods.items.is_empty()))
    }

    pub async fn call<Q, A>(&self, method: &str, request: Q) -> Result<A, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let path = PathAndQuery::try_from(format!("/runtime.v1.RuntimeService/{method}"))
            .map_err(|error| Status::internal(error.to_string()))?;
        let mut grpc = self.grpc.clone();
        let call = async {
            grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            grpc.unary(tonic::Request::new(request), path, ProstCodec::default()).await
        };
        match tokio::time::timeout(CALL_TIMEOUT, call).await {
            Ok(answer) => answer.map(tonic::Response::into_inner),
            Err(_) => Err(Status::deadline_exceeded(format!("{method} timed out"))),
        }
    }
}

fn runtime_name(reported: &str) -> &'static str {
    ["containerd", "cri-o", "docker"]
        .into_iter()
        .find(|known| reported.eq_ignore_ascii_case(known))
        .unwrap_or("unknown")
}

/// A chosen socket is looked for on the node first, then in the agent's own file system.
fn candidates(host_root: &Path, chosen: Option<&Path>) -> Vec<PathBuf> {
    let on_node = |path: &Path| match path.strip_prefix("/var/run") {
        // The node's /var/run is an absolute link, which would lead out of `host_root`.
        Ok(rest) => host_root.join("run").join(rest),
        Err(_) => host_root.join(path.strip_prefix("/").unwrap_or(path)),
    };
    let Some(chosen) = chosen else {
        return USUAL_SOCKETS.iter().map(|path| on_node(Path::new(path))).collect();
    };
    let chosen = match chosen.strip_prefix("unix:") {
        Ok(rest) => Path::new("/").join(rest),
        Err(_) => chosen.to_owned(),
    };
    let mut paths = vec![on_node(&chosen), chosen];
    paths.dedup();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_socket_is_found_however_it_is_written() {
        for chosen in ["/run/crio/crio.sock", "/var/run/crio/crio.sock", "unix:///var/run/crio/crio.sock"] {
            let paths = candidates(Path::new("/host"), Some(Path::new(chosen)));
            assert_eq!(paths[0], Path::new("/host/run/crio/crio.sock"), "{chosen}");
        }
    }

    #[test]
    fn each_runtimes_socket_is_tried_before_a_plain_containerd() {
        let paths = candidates(Path::new("/host"), None);
        let place = |path: &str| paths.iter().position(|p| p == Path::new(path)).unwrap();
        for socket in ["k3s/containerd/containerd.sock", "crio/crio.sock", "cri-dockerd.sock"] {
            assert!(place(&format!("/host/run/{socket}")) < place("/host/run/containerd/containerd.sock"));
        }
    }

    #[tokio::test]
    async fn a_node_without_a_socket_gets_one_line_of_advice() {
        let node = tempfile::tempdir().unwrap();
        let message = Client::find(node.path(), None).await.err().unwrap().to_string();
        assert!(message.contains("--cri-socket") && message.contains("crio.sock"), "{message}");
        assert!(!message.contains('\n'));
    }
}
