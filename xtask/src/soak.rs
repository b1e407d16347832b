//! The suite `soak` for many rounds, on a new node of each kind.

use anyhow::Result;
use clap::ValueEnum as _;

use crate::binaries::Profile;
use crate::cluster::Cluster;
use crate::deploy::Build;
use crate::e2e::Suite;
use crate::guest::Kernel;
use crate::shell::Run;

const SECONDS_FOR_A_ROUND: u32 = 180;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Node {
    #[value(name = "5.10")]
    Oldest,
    /// 6.12 with preempt=full
    #[value(name = "6.12-preempt")]
    Preemptible,
    /// 6.12, with the `__rcu` tags that clang puts in a kernel's BTF
    Tagged,
}

#[derive(clap::Args)]
pub struct Options {
    /// Run only on these
    nodes: Vec<Node>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Each round has one fault
    #[arg(long, default_value_t = 24)]
    rounds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let nodes: &[Node] = if options.nodes.is_empty() { Node::value_variants() } else { &options.nodes };
    nodes.iter().try_for_each(|node| run_on(*node, options))
}

fn run_on(node: Node, &Options { seed, rounds, .. }: &Options) -> Result<()> {
    let kernel: Kernel = match node {
        Node::Oldest => Kernel::V5_10,
        Node::Preemptible => Kernel::V6_12,
        Node::Tagged => Kernel::Tagged,
    };
    // A debug build spends much of the emulated node on writing the growing outputs.
    let build = Build::while_preparing_guest(Profile::Release, &[kernel])?;
    let suite: Suite = Suite::build(&["soak"])?.remove(0);
    Cluster::temporary("soak", &[kernel], |cluster| {
        if node == Node::Preemptible {
            cluster.guest(&cluster.nodes[0].name)?.preempt_fully()?;
        }
        build.deploy(cluster)?;
        let mut command = suite.command(cluster, rounds.saturating_add(5).saturating_mul(SECONDS_FOR_A_ROUND))?;
        command.env("TRACELET_SOAK_SEED", seed.to_string()).env("TRACELET_SOAK_ROUNDS", rounds.to_string());
        command.arg("--nocapture").run()
    })
}
