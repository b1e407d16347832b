//! What no single node can do. One agent, chosen by [`election`], does it for the cluster.
//!
//! The [`leader`] watches nodes and agents ([`fleet`]) and keeps a short summary of every Trace. From
//! those it does the [`chores`], and decides when a cluster-wide Trace, a [`parent`], needs a round.
//! A round starts from nothing but the API server: it reads the parent, [`gather`]s its [`child`]ren and
//! merges their outputs, [`plan`]s what each must be told, and writes the [`outcome`]. So the leader
//! keeps no output, and a new leader has nothing to inherit.

mod child;
mod chores;
mod election;
mod fleet;
mod gather;
mod intent;
mod leader;
mod mirror;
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
                () = Box::pin(leader::lead(options.clone(), count_nodes)) => {}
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
