//! Runs gadgets.

use std::sync::Arc;

use tokio::sync::watch;
pub use tracelet_core::config::DEFAULT_RING_BYTES;
pub use tracelet_core::messages::NO_MATCH;
use tracelet_engine::containers::Census;
use tracelet_engine::kernel::Kernel;
use tracelet_engine::tracer as engine;
pub use tracelet_engine::tracer::{NodeContext, Population, Run, RunError, Selection, Settings};

use super::gadgets::Gadget;
pub use super::output::{Counts, Destination, Earlier, Report, Resource};

#[deprecated(note = "use `tracelet_engine::tracer::RunSpec`")]
pub struct RunSpec {
    pub gadget: &'static Gadget,
    pub settings: Settings,
    pub destination: Destination,
    pub ring_bytes: u32,
    pub tenant: Option<String>,
    pub earlier: Option<Earlier>,
}

impl RunSpec {
    fn upgrade(self) -> engine::RunSpec {
        let Self { gadget, settings, destination, ring_bytes, tenant, earlier } = self;
        engine::RunSpec {
            implementation: gadget.implementation(),
            settings,
            destination: destination.upgrade(),
            ring_bytes,
            tenant,
            earlier,
            kept_as: None,
            exports: None,
        }
    }
}

#[deprecated(note = "use `tracelet_engine::tracer::Tracer`")]
#[derive(Clone)]
pub struct Tracer(pub(super) engine::Tracer);

impl Tracer {
    pub fn new(kernel: Arc<Kernel>, census: watch::Receiver<Arc<Census>>, node: NodeContext) -> Self {
        Self(engine::Tracer::new(kernel, census, node))
    }

    pub fn of(kernel: Arc<Kernel>, population: Population, node: NodeContext) -> Self {
        Self(engine::Tracer::of(kernel, population, node))
    }

    pub async fn start(&self, spec: RunSpec) -> Result<Run, RunError> {
        self.0.start(spec.upgrade()).await
    }

    pub async fn collect(&self, spec: RunSpec) -> Result<Report, RunError> {
        self.0.collect(spec.upgrade()).await
    }
}
