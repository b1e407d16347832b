//! `probes`: asks one node's agent for its kernel's hooks.

use anyhow::{Context as _, ensure};
use tracelet_core::check::ListedHook;

use super::agents;
use super::cluster::{self, Cluster};
use crate::probes;
use crate::render::note;

/// All the functions of a large kernel and its modules take half of this.
const ANSWER_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listing: probes::Args,
    /// The node whose kernel is asked [default: the first with a ready agent]
    #[arg(long, value_name = "NAME", value_parser = cluster::name)]
    node: Option<String>,
}

pub async fn run(args: Args, cluster: &Cluster) -> anyhow::Result<()> {
    let namespace: &str = &cluster.agent_namespace;
    ensure!(agents::may_exec(cluster).await?, "you may not list and exec into the pods of namespace {namespace}");
    let pods = agents::list(cluster, args.node.as_deref()).await?;
    let ready = pods.iter().filter(|pod| agents::trouble(pod).is_none()).min_by_key(|pod| agents::node_of(pod));
    let pod = ready.context("no agent is ready there; `doctor` says why")?;
    let command: [&str; 5] = ["probes", "-o", "json", "--", &args.listing.pattern];
    let hooks: Vec<ListedHook> = agents::ask(cluster, pod, &command, ANSWER_BYTES).await?;
    if args.node.is_none() && pods.len() > 1 {
        note(&format!("These are the hooks of node {}; --node chooses another.", agents::node_of(pod)));
    }
    args.listing.print(&hooks)
}
