//! `kubectl tracelet`. It does nothing that plain kubectl could not: it writes Traces, waits for their
//! answers (`watched`), and reads their status or, through exec, their streams (`view`).

mod agents;
mod cluster;
mod custom;
mod doctor;
mod hooks;
mod incidents;
mod install;
mod kubeconfig;
mod lease;
mod list;
mod manage;
mod observer;
mod run;
mod slowness;
mod target;
mod view;
mod watched;
mod why;

use clap::{CommandFactory as _, Parser as _};
use cluster::Cluster;
pub use cluster::Connection;

use tracelet_core::gadgets::Gadget;

use crate::{catalogue, completion};

const EXAMPLES: &str = "\
Examples:
  kubectl tracelet why deploy/web -n shop
  kubectl tracelet run execsnoop deploy/web -n shop
  kubectl tracelet run tcptop -A -l app=db
  kubectl tracelet run profile web-0 -d 30s -o svg > web.svg";

/// See what your pods are doing, with eBPF.
#[derive(clap::Parser)]
#[command(name = PLUGIN_NAME, bin_name = "kubectl tracelet", version, after_help = EXAMPLES)]
pub struct Arguments {
    /// What to do.
    #[command(subcommand)]
    pub command: Command,
    /// Where to do it.
    #[command(flatten)]
    pub connection: Connection,
}

/// The plugin's commands.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a gadget on pods, show what it sees, and clean up
    #[command(after_help = EXAMPLES)]
    Run(Box<run::Args>),
    /// Say why a pod or a workload last failed, or else why it is slow
    Why(why::Args),
    /// Compare a slow pod with a healthy one
    Diff(slowness::Diff),
    /// List the gadgets, or describe one
    Gadgets(catalogue::Args),
    /// List a node's hooks for a CustomGadget, with their arguments
    Probes(hooks::Args),
    /// List Traces
    #[command(visible_alias = "ls")]
    List(list::Args),
    /// Start Traces, and wait until they record
    Start(manage::Names),
    /// Stop Traces, and wait for their results
    Stop(manage::Names),
    /// Print a Trace's result
    Show(manage::Show),
    /// Ask a Trace for a new snapshot, policy or recording, and print it
    Collect(manage::Collect),
    /// Delete Traces, and wait until they are gone
    Delete(manage::Names),
    /// Say for each node what works, and why not
    Doctor(doctor::Args),
    /// Install Tracelet in the cluster, or upgrade it
    Deploy(install::Deploy),
    /// Remove Tracelet from the cluster, with every Trace
    Undeploy(install::Undeploy),
    /// Print a completion script for a shell
    Completion {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Print the kubeconfig's OIDC token as an ExecCredential
    #[command(name = kubeconfig::oidc::COMMAND, hide = true)]
    OidcToken,
}

/// Runs the plugin, or its completion, if `program` is one of their names. `words` are the arguments.
pub fn run_as(program: &str, words: &[String]) -> Option<anyhow::Result<()>> {
    match program {
        PLUGIN_NAME => Some(run()),
        "kubectl_complete-tracelet" => {
            Some(completion::for_kubectl(Arguments::command(), words, &|| custom_gadgets(words)))
        }
        _ => None,
    }
}

/// Those of the cluster that a half-typed command names.
fn custom_gadgets(words: &[String]) -> Vec<&'static Gadget> {
    let is_flag = |word: &String| ["--context", "--kubeconfig"].iter().any(|flag| word.starts_with(flag));
    let flags = words
        .windows(2)
        .filter(|pair| is_flag(&pair[0]))
        .flat_map(|pair| &pair[..if pair[0].contains('=') { 1 } else { 2 }]);
    let arguments = Arguments::try_parse_from([PLUGIN_NAME, "gadgets"].into_iter().chain(flags.map(String::as_str)));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let (Ok(arguments), Ok(runtime)) = (arguments, runtime) else { return Vec::new() };
    let found: Vec<&Gadget> = runtime.block_on(custom::at_a_glance(&arguments.connection));
    runtime.shutdown_background();
    found
}

/// Runs the plugin with this process's arguments.
pub fn run() -> anyhow::Result<()> {
    Arguments::parse().run(Arguments::command)
}

impl Arguments {
    /// `grammar` is that of the name under which the program was run.
    pub fn run(self, grammar: fn() -> clap::Command) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(self.dispatch(grammar));
        // A write to a full pipe may never return.
        runtime.shutdown_background();
        outcome
    }

    async fn dispatch(self, grammar: fn() -> clap::Command) -> anyhow::Result<()> {
        let connection = &self.connection;
        let cluster = Cluster::connect(connection);
        match self.command {
            Command::Gadgets(args) => match &args.gadget {
                Some(named) => args.describe(custom::find(named, connection).await?),
                None => args.list(custom::at_a_glance(connection).await),
            },
            Command::Probes(args) => hooks::run(args, &cluster.await?).await,
            Command::Completion { shell } => completion::script(shell, grammar()),
            Command::OidcToken => connection.print_oidc_credential(),
            Command::Run(args) => run::run(*args, connection).await,
            Command::Why(args) => why::run(args, &cluster.await?).await,
            Command::Diff(args) => slowness::diff(args, &cluster.await?).await,
            Command::List(args) => list::run(args, &cluster.await?).await,
            Command::Start(names) => manage::start(names, &cluster.await?).await,
            Command::Stop(names) => manage::stop(names, &cluster.await?).await,
            Command::Show(args) => manage::show(args, &cluster.await?).await,
            Command::Collect(args) => manage::collect(args, &cluster.await?).await,
            Command::Delete(names) => manage::delete(names, &cluster.await?).await,
            Command::Doctor(args) => doctor::run(args, &cluster.await?).await,
            Command::Deploy(args) => install::deploy(args, connection).await,
            Command::Undeploy(args) => install::undeploy(args, connection).await,
        }
    }
}

const PLUGIN_NAME: &str = "kubectl-tracelet";
