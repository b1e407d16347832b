//! The task that serves one Trace, from its first sighting to its deletion or the agent's end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracelet_core::api::Trace;
use tracelet_core::backoff::Backoff;

use super::node::Node;
use super::node_effects::NodeEffects;
use super::reconciler::{Reconciler, Step};

const REMEMBERED_VERSIONS: usize = 8;

/// `observed` carries what the watch shows, and closes when the Trace is gone. `stale` says that
/// an earlier task may have written since the first one. `resuming` is dropped once the status is true again.
pub async fn serve(
    node: Arc<Node>,
    mut observed: watch::Receiver<Trace>,
    stale: bool,
    resuming: watch::Receiver<()>,
    shutdown: CancellationToken,
) {
    let mut config = node.options.config.clone();
    let mut catalogue = node.options.catalogue.clone();
    let trace = observed.borrow_and_update().clone();
    let mut versions = Versions::new(&trace);
    let effects = NodeEffects::new(node.clone(), &trace);
    let mut reconciler = Reconciler::new(effects, trace, config.borrow_and_update().clone());
    reconciler.learn(catalogue.borrow_and_update().clone());
    let mut must_read = stale;
    let mut resuming = Some(resuming);
    let mut next = Step::Acted;
    // The futures are boxed so that the task of an idle Trace stays small.
    loop {
        let due = async {
            match next {
                Step::Acted => tokio::task::yield_now().await,
                Step::Idle(Some(at)) => tokio::time::sleep_until(at.into()).await,
                Step::Idle(None) => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = shutdown.cancelled() => {
                Box::pin(reconciler.suspend()).await;
                // Closing its stream would tell the readers that the Trace was deleted.
                return std::mem::forget(reconciler);
            }
            changed = observed.changed() => {
                if changed.is_err() {
                    return Box::pin(reconciler.leave()).await;
                }
                let latest = observed.borrow_and_update().clone();
                match versions.classify(&latest) {
                    Observation::Known => continue,
                    Observation::Newer => Box::pin(reconciler.observe(latest)).await,
                    Observation::Unordered => must_read = true,
                }
            }
            Ok(()) = config.changed() => reconciler.configure(config.borrow_and_update().clone()),
            Ok(()) = catalogue.changed() => reconciler.learn(catalogue.borrow_and_update().clone()),
            () = due => {}
            () = reconciler.effects.changed() => {}
        }
        if must_read {
            must_read = Box::pin(reconciler.read()).await.is_err();
            versions.hold(&reconciler.trace);
        }
        let began = Instant::now();
        next = Box::pin(reconciler.step()).await;
        versions.hold(&reconciler.trace);
        resuming.take_if(|_| !reconciler.has_run_to_resume());
        match &mut next {
            Step::Acted => node.options.metrics.reconcile_seconds.observe(began.elapsed().as_secs_f64()),
            Step::Idle(at) if must_read => {
                let retry = Instant::now() + Backoff::REQUESTS.delay_after(4);
                *at = Some(at.map_or(retry, |at| at.min(retry)));
            }
            Step::Idle(_) => {}
        }
    }
}

enum Observation {
    Known,
    Newer,
    Unordered,
}

/// Orders what the watch shows against the answers to the task's own requests, which run ahead of the watch. Resource
/// versions are opaque, so they can only be compared for equality.
struct Versions {
    /// Newest last.
    held: VecDeque<Option<String>>,
    latest: Option<String>,
}

impl Versions {
    fn new(trace: &Trace) -> Self {
        Self { held: [trace.resource_version()].into(), latest: trace.resource_version() }
    }

    fn hold(&mut self, trace: &Trace) {
        if self.held.back() != Some(&trace.metadata.resource_version) {
            if self.held.len() == REMEMBERED_VERSIONS {
                self.held.pop_front();
            }
            self.held.push_back(trace.resource_version());
        }
    }

    fn classify(&mut self, trace: &Trace) -> Observation {
        let caught_up = self.held.back() == Some(&self.latest);
        self.latest = trace.resource_version();
        if self.held.contains(&self.latest) {
            Observation::Known
        } else if caught_up {
            self.hold(trace);
            Observation::Newer
        } else {
            Observation::Unordered
        }
    }
}
