//! What the Traces of a node share.

use std::path::PathBuf;
use std::sync::Arc;

use kube::Client;
use tokio::sync::{Semaphore, watch};
use tracelet_core::config::Config;
use tracelet_core::gadgets::Catalogue;
use tracelet_engine::containers::Discovery;
use tracelet_engine::output::stream::Streams;
use tracelet_engine::tracer::Tracer;

use super::Metrics;
use super::events::EventRecorder;
use super::queue::StartQueue;
use super::registry::Registry;
use crate::manager::export::Hub;

/// Snapshots and requests each hold an output in memory, so only so many go at once.
const SNAPSHOTS_AT_ONCE: usize = 2;
const REQUESTS_AT_ONCE: usize = 8;

pub struct Options {
    pub client: Client,
    pub node: String,
    pub config: watch::Receiver<Arc<Config>>,
    pub catalogue: watch::Receiver<Arc<Catalogue>>,
    pub tracer: Tracer,
    pub discovery: Discovery,
    pub streams: Streams,
    pub metrics: Metrics,
    pub exports: Arc<Hub>,
}

pub struct Node {
    pub options: Options,
    pub registry: Registry,
    pub starts: StartQueue,
    pub events: EventRecorder,
    pub snapshots: Semaphore,
    pub requests: Semaphore,
}

impl Node {
    pub fn new(options: Options) -> Arc<Self> {
        Arc::new(Self {
            registry: Registry::new(options.metrics.reserved_bytes.clone()),
            starts: StartQueue::default(),
            events: EventRecorder::start(options.client.clone(), &options.node),
            snapshots: Semaphore::new(SNAPSHOTS_AT_ONCE),
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            options,
        })
    }

    pub fn folder_of(&self, uid: &str) -> Option<PathBuf> {
        self.options.tracer.pins()?.folder_of(uid)
    }

    /// Removes what is kept for a Trace that has no run going on.
    pub async fn forget(&self, uid: String) {
        let tracer: Tracer = self.options.tracer.clone();
        let _ = tokio::task::spawn_blocking(move || tracer.pins().map(|pins| pins.forget(&uid))).await;
    }
}
