//! The controller's Prometheus metrics. Every label comes from a fixed set.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tracelet_core::api::Counts;
use tracelet_core::apiserver::Failure;

type Label = [(&'static str, &'static str); 1];

#[derive(Clone)]
pub struct Metrics {
    pub(super) traces: Gauge,
    pub(super) reserved_bytes: Gauge,
    pub(super) reconcile_seconds: Histogram,
    running: Family<Label, Gauge>,
    events: Family<[(&'static str, &'static str); 2], Counter>,
    requests: Family<Label, Counter>,
    errors: Family<Label, Counter>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            traces: Gauge::default(),
            reserved_bytes: Gauge::default(),
            reconcile_seconds: Histogram::new(exponential_buckets(0.005, 3.0, 9)),
            running: Family::default(),
            events: Family::default(),
            requests: Family::default(),
            errors: Family::default(),
        };
        registry.register("traces", "Traces that name this node", metrics.traces.clone());
        registry.register(
            "reserved_memory_bytes",
            "Memory that is set aside for the running Traces",
            metrics.reserved_bytes.clone(),
        );
        registry.register("running_traces", "Traces that are recording", metrics.running.clone());
        registry.register(
            "events",
            "Events that were seen, omitted from an output, lost from a buffer or left unattributed",
            metrics.events.clone(),
        );
        registry.register(
            "reconcile_duration_seconds",
            "Time taken by each of the reconciler's actions",
            metrics.reconcile_seconds.clone(),
        );
        registry.register("reconcile_requests", "The reconciler's API requests", metrics.requests.clone());
        registry.register("reconcile_errors", "Failed requests and starts", metrics.errors.clone());
        metrics
    }

    pub(super) fn running(&self, gadget: &'static str) -> Gauge {
        self.running.get_or_create(&[("gadget", gadget)]).clone()
    }

    pub(super) fn count_events(&self, gadget: &'static str, before: Counts, now: Counts) {
        for (stage, before, now) in [
            ("seen", before.seen, now.seen),
            ("omitted", before.omitted, now.omitted),
            ("lost", before.lost, now.lost),
            ("unattributed", before.unattributed, now.unattributed),
        ] {
            let counter = self.events.get_or_create(&[("gadget", gadget), ("stage", stage)]);
            counter.inc_by(now.saturating_sub(before));
        }
    }

    pub(super) fn count_request(&self, verb: &'static str, failure: Option<&Failure>) {
        self.requests.get_or_create(&[("verb", verb)]).inc();
        match failure {
            None | Some(Failure::NotFound) => {}
            Some(Failure::Conflict) => self.count_error("conflict"),
            Some(Failure::Refused(_) | Failure::TooLarge) => self.count_error("refused"),
            Some(Failure::Unavailable(_)) => self.count_error("unavailable"),
        }
    }

    pub(super) fn count_error(&self, cause: &'static str) {
        self.errors.get_or_create(&[("cause", cause)]).inc();
    }
}
