//! The command line. One binary answers to several names:
//!
//! - `tracelet`: the agent, [`standalone`] mode, and those of the plugin's commands whose names are free;
//! - `kubectl-tracelet`: the [`plugin`], and `kubectl_complete-tracelet`, its completion;
//! - `gadgettracermanager` and `sh`: what older clients run [`in_pod`].

mod check;
mod declared;
mod generate;
mod in_pod;
mod standalone;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args as _, CommandFactory as _, FromArgMatches as _, Parser, Subcommand};
use tracelet_client::{plugin, probes, report};
use tracelet_engine::gadgets::declared::list_hooks;

/// An eBPF tracing agent for Kubernetes.
#[derive(Parser)]
#[command(name = "tracelet", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve this node's Traces; the DaemonSet runs this
    Agent(crate::manager::Args),
    /// Run a gadget on this machine, without Kubernetes
    Run(standalone::Args),
    /// Try which gadgets this machine's kernel accepts
    Check(check::Args),
    /// List this machine's hooks for a CustomGadget, with their arguments
    Probes(probes::Args),
    /// Print a Trace's stream; for `kubectl exec` in the agent's pod
    Stream(in_pod::Args),
    /// Write the generated files into a checkout
    #[command(hide = true)]
    Generate { checkout: PathBuf },
}

pub fn main() -> ExitCode {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let path = words.next().unwrap_or_default();
    let rest: Vec<String> = words.collect();
    let result = match Path::new(&path).file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        in_pod::LEGACY_NAME => in_pod::legacy(&rest),
        "sh" => in_pod::shell(&rest),
        other => plugin::run_as(other, &rest).unwrap_or_else(tracelet),
    };
    result.map_or_else(|error| report(&error), |()| ExitCode::SUCCESS)
}

fn grammar() -> clap::Command {
    let plugin = plugin::Arguments::command();
    let borrowed = plugin.get_subcommands().filter(|command| !Command::has_subcommand(command.get_name()));
    let with_flags = |command: &clap::Command| plugin::Connection::augment_args(command.clone().display_order(100));
    Arguments::command().subcommands(borrowed.map(with_flags))
}

fn tracelet() -> anyhow::Result<()> {
    let matches = grammar().get_matches();
    if let Some((_, flags)) = matches.subcommand().filter(|(name, _)| !Command::has_subcommand(name)) {
        let connection = plugin::Connection::from_arg_matches(flags)?;
        return plugin::Arguments { connection, command: plugin::Command::from_arg_matches(&matches)? }.run(grammar);
    }
    match Arguments::from_arg_matches(&matches)?.command {
        Command::Agent(args) => crate::manager::run(args),
        Command::Run(args) => standalone::run(args),
        Command::Check(args) => check::run(args),
        Command::Probes(args) => args.print(&list_hooks(&args.pattern)?),
        Command::Stream(args) => in_pod::stream(args),
        Command::Generate { checkout } => generate::run(&checkout),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        grammar().debug_assert();
        plugin::Arguments::command().debug_assert();
    }
}
