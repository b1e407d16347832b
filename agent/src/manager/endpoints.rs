//! `/healthz`, `/readyz` and `/metrics`, which have no trace data, and `/metrics/traces`, which has what an Exporter allows.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::metrics::AgentMetrics;

const DEFAULT_PORT: u16 = 9464;
const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn bind(address: Option<SocketAddr>) -> anyhow::Result<TcpListener> {
    // The IPv6 wildcard takes IPv4 too, but some nodes have no IPv6.
    let wildcards = [(Ipv6Addr::UNSPECIFIED, DEFAULT_PORT).into(), (Ipv4Addr::UNSPECIFIED, DEFAULT_PORT).into()];
    let candidates: &[SocketAddr] = if address.is_some() { address.as_slice() } else { &wildcards };
    let port = address.map_or(DEFAULT_PORT, |address| address.port());
    TcpListener::bind(candidates)
        .await
        .with_context(|| format!("cannot listen on port {port}; choose another address with --listen"))
}

pub async fn serve(listener: TcpListener, ready: Arc<AtomicBool>, metrics: Arc<AgentMetrics>) {
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // The likely cause is a lack of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest connection is closed, so that idle ones cannot lock out the kubelet's probe.
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS {
            connections.pop_front().inspect(|oldest| oldest.abort());
        }
        let (ready, metrics) = (ready.clone(), metrics.clone());
        let service = hyper::service::service_fn(move |request: Request<_>| {
            let (is_ready, metrics) = (ready.load(Ordering::Relaxed), Arc::clone(&metrics));
            async move { Ok::<_, Infallible>(answer(request.uri().path(), is_ready, &metrics).await) }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_REQUEST_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        connections.push_back(tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection)));
    }
}

async fn answer(path: &str, ready: bool, metrics: &AgentMetrics) -> Response<Full<Bytes>> {
    let page = |text: Result<String, std::fmt::Error>| match text {
        Ok(text) => (StatusCode::OK, OPENMETRICS, text),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
    };
    let (status, content_type, body) = match path {
        "/metrics" => page(metrics.encode()),
        "/metrics/traces" if ready => page(metrics.encode_traces().await),
        "/readyz" | "/metrics/traces" if !ready => {
            let waiting = "waiting for the container runtime, the API server, or Traces to resume\n";
            (StatusCode::SERVICE_UNAVAILABLE, "text/plain", waiting.into())
        }
        "/healthz" | "/readyz" => (StatusCode::OK, "text/plain", "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "text/plain", "not found\n".into()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    async fn get(address: SocketAddr, path: &str) -> String {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        response
    }

    #[tokio::test]
    async fn probes_are_answered_while_idle_connections_pile_up() {
        let listener = bind(Some((Ipv4Addr::LOCALHOST, 0).into())).await.unwrap();
        let address = listener.local_addr().unwrap();
        let ready = Arc::new(AtomicBool::new(false));
        tokio::spawn(serve(listener, ready.clone(), AgentMetrics::new()));
        let mut idle = Vec::new();
        for _ in 0..MAX_CONNECTIONS + 8 {
            idle.push(TcpStream::connect(address).await.unwrap());
        }

        assert!(get(address, "/healthz").await.starts_with("HTTP/1.1 200"));
        assert!(get(address, "/readyz").await.starts_with("HTTP/1.1 503"));
        ready.store(true, Ordering::Relaxed);
        assert!(get(address, "/readyz").await.starts_with("HTTP/1.1 200"));
        assert!(get(address, "/metrics").await.contains("\ntracelet_containers 0\n"));
    }
}
