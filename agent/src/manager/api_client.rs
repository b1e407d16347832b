//! The agent's client of the API server.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use hyper_timeout::TimeoutConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::client::retry::RetryPolicy;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

/// A little longer than the longest watch.
const READ_TIMEOUT: Duration = Duration::from_secs(310);
/// What a connection reads at a time, and so the most that a response's head may have.
const BUFFER_BYTES: usize = 32 << 10;

pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    let mut config: Config = match kubeconfig {
        Some(path) => {
            let context = || format!("cannot use the kubeconfig {}", path.display());
            let file: Kubeconfig = Kubeconfig::read_from(path).with_context(context)?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.with_context(context)?
        }
        None => Config::infer()
            .await
            .context("no cluster is configured; run in a pod with a ServiceAccount, or pass --kubeconfig")?,
    };
    config.read_timeout = Some(READ_TIMEOUT);
    // Only kube's own client speaks to proxies.
    let client = if config.proxy_url.is_some() { Client::try_from(config) } else { with_small_buffers(config) };
    client.context("cannot set up the Kubernetes client")
}

/// With kube's own client, each connection that has carried a Trace's output keeps buffers of that size.
fn with_small_buffers(config: Config) -> kube::Result<Client> {
    let mut connector = TimeoutConnector::new(config.rustls_https_connector()?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let connections = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(BUFFER_BYTES)
        // A body is then sent from where it is, and not copied to the connection's buffer.
        .http1_writev(true)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(Client::new(service, config.default_namespace))
}
