//! Sends runs' results to the cluster's Exporters.
//!
//! ```text
//! a run's thread: outlet -> logs, spans, tops -> queue  -> sender -> transport -> a collector
//!                        -> series ----------------------^-> prometheus
//! ```
//!
//! A run's thread only encodes and enqueues. The senders share a thread of their own, so a collector delays neither a
//! run nor the controller. [`follow`] keeps the Exporters, each checked by [`target`].

mod conventions;
mod credentials;
mod follow;
mod logs;
mod metrics;
mod outlet;
mod prometheus;
mod queue;
mod sender;
mod series;
mod spans;
mod target;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use credentials::Secrets;
use kube::Client;
use outlet::{Channel, RunOutlet};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use target::{Destination, Targets};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tracelet_core::gadgets::{Gadget, Query};
use tracelet_engine::output::{Exports, Outlet};

/// How long a start waits for an Exporter that was created along with its Trace.
const WATCH_LAG: Duration = Duration::from_secs(2);
/// How many runs that have ended may still be sending.
const LINGERING: usize = 4;
/// How long an agent that is ending waits for the collectors.
const LAST_FLUSH: Duration = Duration::from_secs(3);

/// Whose results they are.
#[derive(Clone, PartialEq)]
pub struct Origin {
    /// Of a cluster-wide Trace, and not of its child.
    pub trace: String,
    pub namespace: String,
    pub node: String,
    pub gadget: &'static Gadget,
    pub is_tenant: bool,
}

impl Origin {
    fn tenant(&self) -> Option<&str> {
        self.is_tenant.then_some(&self.namespace)
    }
}

/// The agent's own count of what it has exported, by outcome.
#[derive(Clone, Default)]
pub struct Records(Family<[(&'static str, &'static str); 1], Counter>);

impl Records {
    pub fn register(registry: &mut Registry) -> Self {
        let records = Self::default();
        registry.register("export_records", "Logs, spans and data points that were sent or dropped", records.0.clone());
        records
    }

    fn count(&self, outcome: &'static str, records: u64) {
        self.0.get_or_create(&[("outcome", outcome)]).inc_by(records);
    }
}

/// All of a node's exports.
pub struct Hub {
    targets: watch::Receiver<Arc<Targets>>,
    secrets: Secrets,
    records: Records,
    /// Oldest first.
    channels: Mutex<Vec<Weak<Channel>>>,
    /// Started by the first export.
    runtime: OnceLock<Result<Handle, String>>,
}

impl Hub {
    /// Follows the Exporters from now on. `namespace` is the agents' own, where their Secrets are.
    pub fn start(client: Client, namespace: &str, records: Records) -> Arc<Self> {
        Self::new(follow::start(client.clone()), Secrets::new(client, namespace), records)
    }

    /// One that knows of no Exporter.
    pub fn empty(client: Client) -> Arc<Self> {
        Self::new(watch::channel(Arc::default()).1, Secrets::new(client, ""), Records::default())
    }

    fn new(targets: watch::Receiver<Arc<Targets>>, secrets: Secrets, records: Records) -> Arc<Self> {
        Arc::new(Self { targets, secrets, records, channels: Mutex::default(), runtime: OnceLock::new() })
    }

    /// Whether a run with this query may begin. The error is for its Trace.
    pub async fn admit(&self, origin: &Origin, query: &Query) -> Result<(), String> {
        let Some(name) = &query.exporter else { return Ok(()) };
        let check = |targets: &Targets| targets.route(name, origin.tenant(), query.grouping.is_some()).map(drop);
        let mut targets = self.targets.clone();
        let _ = tokio::time::timeout(WATCH_LAG, targets.wait_for(|targets| check(targets).is_ok())).await;
        check(&self.targets.borrow())
    }

    /// What serves one run's parameter `export`.
    pub fn for_run(self: &Arc<Self>, origin: Origin) -> Arc<dyn Exports> {
        Arc::new(OfRun { hub: Arc::clone(self), origin })
    }

    /// The series of the runs whose Exporter serves Prometheus, as OpenMetrics.
    pub fn scrape(&self) -> Result<String, std::fmt::Error> {
        let mut served: Vec<Arc<Channel>> = Vec::new();
        // A run that has ended is served for a while, but not beside its successor.
        for channel in self.channels().into_iter().rev() {
            if channel.route().is_ok_and(|target| target.destination == Destination::Prometheus)
                && served.iter().all(|newer| newer.origin != channel.origin)
            {
                served.push(channel);
            }
        }
        prometheus::encode(served)
    }

    /// Gives the senders a moment for what the ended runs have left.
    pub async fn flush(&self) {
        let all_sent = async {
            while self.channels().iter().any(|channel| channel.has_unsent()) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        if tokio::time::timeout(LAST_FLUSH, all_sent).await.is_err() {
            tracing::warn!("some records could not be exported before the agent's end");
        }
    }

    fn channels(&self) -> Vec<Arc<Channel>> {
        let mut channels = self.channels.lock();
        channels.retain(|channel| channel.strong_count() > 0);
        channels.iter().filter_map(Weak::upgrade).collect()
    }

    /// Bounds the memory of the runs that have ended, at the cost of the oldest.
    fn trim(&self) {
        let closed = self.channels().into_iter().rev().filter(|channel| channel.closed.is_cancelled());
        let (unsent, others): (Vec<_>, Vec<_>) = closed.partition(|channel| channel.has_unsent());
        unsent.iter().chain(&others).skip(LINGERING).for_each(|channel| channel.abandoned.cancel());
    }

    fn runtime(&self) -> Result<&Handle, &String> {
        let start = || -> std::io::Result<Handle> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let handle: Handle = runtime.handle().clone();
            std::thread::Builder::new()
                .name("export".into())
                .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            Ok(handle)
        };
        self.runtime.get_or_init(|| start().map_err(|error| error.to_string())).as_ref()
    }
}

struct OfRun {
    hub: Arc<Hub>,
    origin: Origin,
}

impl Exports for OfRun {
    fn open(&self, exporter: &str, query: &Query) -> Box<dyn Outlet> {
        let Hub { targets, secrets, records, channels, .. } = &*self.hub;
        let channel = Arc::new(Channel::new(self.origin.clone(), exporter, query, targets.clone(), records.clone()));
        channels.lock().push(Arc::downgrade(&channel));
        match self.hub.runtime() {
            Ok(runtime) => drop(runtime.spawn(sender::serve(Arc::clone(&channel), secrets.clone()))),
            Err(cause) => channel.fail("the agent cannot start a thread", cause),
        }
        let hub: Arc<Hub> = Arc::clone(&self.hub);
        Box::new(RunOutlet::new(channel, Box::new(move || hub.trim())))
    }
}
