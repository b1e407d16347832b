//! The work that no single node can do. Every agent stands in the [`election`], and only the one that wins does the
//! rest.
//!
//! The [`leader`] watches the nodes and their agents ([`fleet`]), and caches a short summary of every Trace. From those
//! it does the [`housekeeping`], and decides when a cluster-wide Trace (a [`parent`]) must be reconciled. Each such
//! round starts from the API server alone. It reads the parent and its [`desired`] state, [`gather`]s the parent's
//! [`child`]ren and merges their outputs, [`plan`]s what each child must be asked, and writes the [`outcome`]. The
//! leader therefore keeps no output, and a new leader has nothing to inherit.

mod cache;
mod child;
mod desired;
mod election;
mod fleet;
mod gather;
mod housekeeping;
mod leader;
mod outcome;
mod parent;
mod plan;
mod tally;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use election::Election;
use tokio::sync::watch;
use tracelet_core::config::Config;
use tracelet_core::gadgets::Catalogue;
use tracelet_engine::containers::Discovery;

const RESIGN_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Options {
    pub client: kube::Client,
    /// This agent's node.
    pub node: String,
    /// The agents' namespace, which holds the Lease.
    pub namespace: String,
    pub config: watch::Receiver<Arc<Config>>,
    pub discovery: Discovery,
}

/// Stands for election, and leads whenever elected, until `shutdown`.
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) {
    run_with(options, watch::channel(Arc::default()).1, shutdown).await;
}

/// The same in a cluster that has CustomGadgets. The released `Options` cannot gain a field for them.
pub async fn run_with(
    options: Options,
    catalogue: watch::Receiver<Arc<Catalogue>>,
    shutdown: impl Future<Output = ()>,
) {
    let mut election = Election::new(options.client.clone(), &options.namespace, options.node.clone());
    let mut leading = false;
    let serve = async {
        loop {
            election.win().await;
            leading = true;
            tracing::info!("leading the cluster");
            let (count_nodes, nodes) = watch::channel(None);
            tokio::select! {
                biased;
                () = election.hold(|| *nodes.borrow()) => {}
                () = Box::pin(leader::lead(options.clone(), catalogue.clone(), count_nodes)) => {}
            }
            leading = false;
            tracing::info!("no longer leading the cluster");
        }
    };
    tokio::select! {
        () = serve => {}
        () = shutdown => {}
    }
    if leading && !matches!(tokio::time::timeout(RESIGN_WITHIN, election.resign()).await, Ok(Ok(()))) {
        tracing::warn!("cannot give up the Lease; another agent takes over when it expires");
    }
}
