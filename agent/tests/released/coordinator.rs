//! `tracelet::coordinator` as it was released.

use kube::Client;
use std::sync::Arc;
use tokio::sync::watch::Receiver;
use tracelet::config::Config;
use tracelet::containers::Discovery;
use tracelet::coordinator::ObjectWatcher;
use tracelet::coordinator::Options;
use tracelet::gadgets::cluster::ObjectSource;

const _: &str = tracelet::coordinator::PARENT_LABEL;
fn object_watcher_new(client: Client, discovery: Discovery, config: Receiver<Arc<Config>>) -> ObjectWatcher {
    ObjectWatcher::new(client, discovery, config)
}
implements!(ObjectWatcher: Clone + ObjectSource + Send + Sync);
fn options(
    client: Client,
    node: String,
    namespace: String,
    config: Receiver<Arc<Config>>,
    discovery: Discovery,
) -> Options {
    Options { client, node, namespace, config, discovery }
}
implements!(Options: Clone + Send + Sync);
async fn run(options: Options, shutdown: impl Future<Output = ()>) {
    tracelet::coordinator::run(options, shutdown).await
}
