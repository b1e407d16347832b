//! The subcommands.

mod generate;
mod standalone;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Agent(crate::daemon::Args),
    /// Run a gadget on this machine, without Kubernetes
    Run(standalone::Args),
    /// Write the generated files into a checkout
    #[command(hide = true)]
    Generate { checkout: PathBuf },
}

pub fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Agent(args) => crate::daemon::run(args),
        Command::Run(args) => standalone::run(args),
        Command::Generate { checkout } => generate::run(&checkout),
    };
    result.map_or_else(
        |error| {
            eprintln!("tracelet: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
