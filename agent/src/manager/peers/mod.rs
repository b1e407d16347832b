//! Names the pod or Service behind an address, for `network-graph`.
//!
//! Runs ask the [`cache`], which never blocks. An address that it lacks goes to one task, which asks the
//! API server about that address alone ([`search`]), at a limited rate. Nothing is watched, so a node
//! where no such Trace runs makes no request.

mod cache;
mod index;
mod search;

use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use cache::Cache;
use futures::StreamExt as _;
use parking_lot::Mutex;
use search::Search;
use tokio::sync::{mpsc, watch};
use tracelet_engine::containers::Census;
use tracelet_engine::tracer::{Peer, PeerLookup};

const QUEUED_ADDRESSES: usize = 256;
const SEARCHES_AT_ONCE: usize = 32;
const PAUSE_BETWEEN_SEARCHES: Duration = Duration::from_millis(100);

struct Peers {
    cache: Arc<Mutex<Cache>>,
    wanted: mpsc::Sender<IpAddr>,
}

/// Needs a tokio runtime. Its task ends when the last handle is dropped.
pub fn start(client: kube::Client, census: watch::Receiver<Arc<Census>>) -> Arc<dyn PeerLookup> {
    let (wanted, queue) = mpsc::channel(QUEUED_ADDRESSES);
    let cache = Arc::<Mutex<Cache>>::default();
    tokio::spawn(serve(Search::new(client, census), queue, Arc::clone(&cache)));
    Arc::new(Peers { cache, wanted })
}

async fn serve(search: Search, mut queue: mpsc::Receiver<IpAddr>, cache: Arc<Mutex<Cache>>) {
    let paced = futures::stream::poll_fn(|context| queue.poll_recv(context)).then(|address| async move {
        tokio::time::sleep(PAUSE_BETWEEN_SEARCHES).await;
        address
    });
    let (search, cache) = (&search, &cache);
    let answer = |address| async move {
        match search.find(address).await {
            Ok(peer) => cache.lock().answer(address, peer.map(Arc::new), Instant::now()),
            Err(error) => {
                tracing::warn!(%error, %address, "cannot look up a peer");
                cache.lock().fail(address, Instant::now());
            }
        }
    };
    paced.for_each_concurrent(SEARCHES_AT_ONCE, answer).await;
}

impl PeerLookup for Peers {
    fn peer(&self, address: IpAddr) -> Poll<Option<Arc<Peer>>> {
        let is_link_local = match address {
            IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        if is_link_local || address.is_loopback() || address.is_multicast() || address.is_unspecified() {
            return Poll::Ready(None);
        }
        self.cache.lock().get(address, Instant::now(), || self.wanted.try_send(address).is_ok())
    }
}
