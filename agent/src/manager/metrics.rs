//! The agent's Prometheus registry, and the gauges that are read from the census on each scrape.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::sync::{Semaphore, watch};
use tracelet_core::containers::Occupant;
use tracelet_engine::containers::Census;

use super::{controller, export};

pub struct AgentMetrics {
    pub controller: controller::Metrics,
    pub exported: export::Records,
    registry: Registry,
    exports: OnceLock<Arc<export::Hub>>,
    census: OnceLock<watch::Receiver<Arc<Census>>>,
    cgroups: Gauge,
    pending_cgroups: Gauge,
    containers: Gauge,
}

impl AgentMetrics {
    pub fn new() -> Arc<Self> {
        let mut registry = Registry::with_prefix("tracelet");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The agent's version", version);
        let mut gauge = |name: &str, help: &str| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        };
        Arc::new(Self {
            cgroups: gauge("cgroups", "Cgroups in the index, with those that ended a moment ago"),
            pending_cgroups: gauge("pending_cgroups", "Cgroups whose container is not identified yet"),
            containers: gauge("containers", "Containers running on this node"),
            controller: controller::Metrics::register(&mut registry),
            exported: export::Records::register(&mut registry),
            exports: OnceLock::new(),
            census: OnceLock::new(),
            registry,
        })
    }

    pub fn follow(&self, census: watch::Receiver<Arc<Census>>, exports: Arc<export::Hub>) {
        let _ = (self.census.set(census), self.exports.set(exports));
    }

    /// The series that Exporters allow. Many take a while, so they are written on another thread, one page at a time.
    pub async fn encode_traces(&self) -> Result<String, std::fmt::Error> {
        static TURN: Semaphore = Semaphore::const_new(1);
        let (turn, exports) = (TURN.acquire().await, self.exports.get().cloned().ok_or(std::fmt::Error)?);
        let page = tokio::task::spawn_blocking(move || (exports.scrape(), turn).0);
        page.await.unwrap_or(Err(std::fmt::Error))
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        if let Some(census) = self.census.get() {
            self.count(&census.borrow());
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }

    fn count(&self, census: &Census) {
        let mut running = HashSet::new();
        let mut pending = 0;
        for occupant in census.cgroups.values() {
            match occupant {
                Occupant::Container { container, ended: false } => drop(running.insert(&container.id)),
                Occupant::Pending(_) => pending += 1,
                _ => {}
            }
        }
        self.cgroups.set(census.cgroups.len() as i64);
        self.pending_cgroups.set(pending);
        self.containers.set(running.len() as i64);
    }
}
