//! The node's controller, and the checks of a spec.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracelet_core::api::{Parameters, Trace, TraceSpec};
pub use tracelet_core::apiserver::watch_objects;
use tracelet_core::config::Config;
use tracelet_core::containers::Selector;
use tracelet_core::messages::quoted;
use tracelet_core::spec;
use tracelet_engine::containers::Discovery;
use tracelet_engine::output::stream::Streams;

use super::gadgets::{self, Gadget, Operation, OutputMode, Params};
use super::tracer::Tracer;
use crate::manager::controller;
pub use crate::manager::controller::Metrics;

/// Requests to the API server.
pub mod requests {
    pub use tracelet_core::api::{merge_diff, status_patch};
    pub use tracelet_core::apiserver::{Failure, timed};

    pub use crate::compat::retry::retry_delay;
}

/// The objects of ExternalResource mode.
pub mod resource {
    pub use tracelet_core::spec::Naming;

    pub use crate::manager::controller::resource::{ORIGIN_LABEL, annotations, create};
}

pub struct Options {
    pub client: kube::Client,
    pub node: String,
    pub config: watch::Receiver<Arc<Config>>,
    pub tracer: Tracer,
    pub discovery: Discovery,
    pub streams: Streams,
    pub metrics: Metrics,
}

/// Serves this node's Traces until `shutdown`.
pub async fn run(options: Options, synced: impl Fn(), shutdown: CancellationToken) {
    let Options { client, node, config, tracer: Tracer(tracer), discovery, streams, metrics } = options;
    let (_, catalogue) = watch::channel(Arc::default());
    let exports = crate::manager::export::Hub::empty(client.clone());
    controller::run(
        controller::Options { client, node, config, catalogue, tracer, discovery, streams, metrics, exports },
        synced,
        shutdown,
    )
    .await;
}

#[deprecated(note = "use `tracelet_core::gadgets::find_gadget`")]
pub fn find_gadget(name: &str) -> Result<&'static Gadget, String> {
    let found = tracelet_core::gadgets::find_gadget(name)?;
    gadgets::find(found.name).ok_or_else(|| format!("Gadget {} is newer than this interface", quoted(name)))
}

#[deprecated(note = "use `tracelet_core::gadgets::normalised_parameters`")]
pub fn normalised_parameters(gadget: &Gadget, given: &Parameters) -> Result<BTreeMap<String, String>, String> {
    tracelet_core::gadgets::normalised_parameters(&gadget.description(), given)
}

#[deprecated(note = "use `tracelet_core::spec::ValidSpec`")]
#[derive(Clone)]
pub struct ValidSpec {
    pub gadget: &'static Gadget,
    pub auto: bool,
    pub output_mode: OutputMode,
    pub output: Option<String>,
    pub selector: Selector,
    pub tenant: Option<String>,
    pub duration: Option<Duration>,
    pub warnings: Vec<String>,
    checked: spec::ValidSpec,
}

impl ValidSpec {
    pub fn new(trace: &Trace, config: &Config) -> Result<Self, String> {
        Self::wrap(spec::ValidSpec::new(trace, config)?)
    }

    pub fn of(spec: &TraceSpec, trace: &Trace, config: &Config) -> Result<Self, String> {
        Self::wrap(spec::ValidSpec::of(spec, trace, config)?)
    }

    pub fn parameters(&self, overrides: &Parameters) -> Result<Option<BTreeMap<String, String>>, String> {
        self.current().parameters(overrides)
    }

    pub fn params(&self, overrides: &Parameters) -> Result<Params, String> {
        self.current().params(overrides)
    }

    pub fn operation(&self, name: &str) -> Result<Operation, String> {
        self.current().operation(name)
    }

    pub fn first_operation(&self) -> Operation {
        self.gadget.first_operation()
    }

    pub fn can_become(&self, edited: &Self) -> bool {
        self.current().can_become(&edited.current())
    }

    fn wrap(checked: spec::ValidSpec) -> Result<Self, String> {
        let spec::ValidSpec { gadget, auto, output_mode, output, selector, tenant, duration, warnings, .. } =
            checked.clone();
        Ok(Self {
            gadget: find_gadget(gadget.name)?,
            auto,
            output_mode,
            output,
            selector,
            tenant,
            duration,
            warnings,
            checked,
        })
    }

    /// The caller may have changed the public fields since the check. These are the ones that the methods read.
    fn current(&self) -> spec::ValidSpec {
        let mut current: spec::ValidSpec = self.checked.clone();
        (current.gadget, current.output_mode) = (self.gadget.implementation().gadget, self.output_mode);
        (current.output, current.tenant) = (self.output.clone(), self.tenant.clone());
        current
    }
}
