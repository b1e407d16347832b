//! `tracelet::peers` as it was released.

use kube::Client;
use std::sync::Arc;
use tokio::sync::watch::Receiver;
use tracelet::containers::Census;
use tracelet::gadgets::PeerLookup;

fn start(client: Client, census: Receiver<Arc<Census>>) -> Arc<dyn PeerLookup> {
    tracelet::peers::start(client, census)
}
