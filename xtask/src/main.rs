//! Development tasks, run as `cargo xtask <task>`. Each installs what it needs.

mod archive;
mod bench;
mod binaries;
mod cluster;
mod cycles;
mod daemon;
mod demo;
mod deploy;
mod dist;
mod e2e;
mod fuzz;
mod generate;
mod guarantees;
mod guest;
mod image;
mod kernels;
mod laptops;
mod lint;
mod oci;
mod paths;
mod setup;
mod shell;
mod soak;
mod upgrade;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::{Parser, Subcommand};

use binaries::Profile;
use cluster::Cluster;
use daemon::Lifetime;
use guest::Kernel;
use shell::quote;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Install what compiling the probes needs
    Setup {
        /// Also install Kubernetes and QEMU, and build the guest's disk
        #[arg(long)]
        cluster: bool,
    },
    /// Trace a pod on a new cluster, showing each command
    Demo,
    /// Run rustfmt, clippy, rustdoc and cargo-deny, look for cycles of modules, and build the probes for arm64
    Lint,
    /// Run the unit tests, the kernel suite on two kernels, and the core end-to-end tests on a new cluster
    Test {
        /// Run the kernel suite on every kernel, every end-to-end test but the benchmark, and the upgrade test
        #[arg(long)]
        all: bool,
    },
    /// Manage the cluster for daily work
    #[command(subcommand)]
    Cluster(ClusterTask),
    /// Deploy this checkout's agent to the cluster that is up
    Deploy {
        #[arg(long)]
        release: bool,
    },
    /// Deploy, then run end-to-end tests on the cluster that is up
    E2e(e2e::Options),
    /// Run a shell command on a node, with this checkout's `tracelet` and `workload` on PATH
    Guest {
        #[arg(long, default_value = "node-1")]
        node: String,
        /// End the command and its children after this many seconds
        #[arg(long, default_value_t = 120)]
        timeout: u32,
        script: String,
    },
    /// Measure a release build beside its peers, and fail if a target is missed
    Bench {
        /// Measure only these
        parts: Vec<bench::Part>,
        /// Measure this static `tracelet`, such as an earlier release's, instead of building one
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
    },
    /// Mix operations, pod churn and faults on a new cluster, and check that nothing is lost or leaked
    Soak(soak::Options),
    /// Replace the first release with this checkout on a new cluster, under running Traces
    Upgrade,
    /// Fuzz the decoders
    Fuzz(fuzz::Options),
    /// Check every gadget's values on each kernel, without Kubernetes
    Kernels(kernels::Options),
    /// Write a release to target/dist/packages: archives, images, chart, manifests and checksums
    Dist(dist::Options),
    /// Build the kubectl plugin for another system, and print its path
    Plugin { system: laptops::Laptop },
    /// Write target/dist/tracelet-image.tar
    Image {
        /// Pack a debug build
        #[arg(long)]
        debug: bool,
    },
    /// Write crds/, docs/reference/gadgets.md and deploy/tracelet.yaml
    Generate {
        /// Write nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
}

#[derive(Subcommand)]
enum ClusterTask {
    /// Start the cluster, in place of any that is up
    Up {
        /// Every node's kernel; without it, nodes alternate between tagged and 5.10
        #[arg(long)]
        kernel: Option<Kernel>,
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=8))]
        nodes: u8,
    },
    /// Stop the cluster and remove its state
    Down {
        /// Instead, stop the cluster of an interrupted `cargo xtask test`, and keep its logs
        #[arg(long)]
        test: bool,
    },
    /// Open a shell on a node, or run a command there
    Ssh {
        #[arg(long, default_value = "node-1")]
        node: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Run a program here, with kubectl, Helm and the plugin set up for the cluster
    Run {
        /// Deploy first, and keep other checkouts from deploying until the program ends
        #[arg(long)]
        deploy: bool,
        program: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Stop the API server
    StopApi,
    /// Start the API server again
    StartApi,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Setup { cluster } => {
            setup::toolchain()?;
            if cluster {
                guest::disk::prepare()?;
            }
            Ok(())
        }
        Task::Demo => demo::run(),
        Task::Lint => lint::run(),
        Task::Bench { parts, binary } => bench::run(&parts, binary),
        Task::Soak(options) => soak::run(&options),
        Task::Upgrade => upgrade::run(),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Kernels(options) => kernels::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Test { all } => e2e::test(all),
        Task::Cluster(task) => manage_cluster(task),
        Task::Deploy { release } => take_turn_and_deploy(Profile::release_if(release)).map(drop),
        Task::E2e(options) => e2e::run(&options),
        Task::Guest { node, timeout, script } => {
            let guest = daily_cluster()?.guest(&node)?;
            let folder = format!("/opt/{}", paths::checkout_id());
            guest.install(&binaries::tracelet(Profile::Dev)?, &folder, "tracelet")?;
            guest.install(&binaries::workload()?, &folder, "workload")?;
            let script = quote(&script);
            let line = format!("cd {folder} && PATH={folder}:$PATH timeout -v -k 5 {timeout} bash -c {script}");
            Err(guest.ssh().arg(line).exec().into())
        }
        Task::Plugin { system } => {
            println!("{}", system.plugin()?.display());
            Ok(())
        }
        Task::Image { debug } => {
            let path = image::write_agent(&binaries::tracelet(Profile::release_if(!debug))?)?;
            println!("{} holds {}", path.display(), image::AGENT);
            Ok(())
        }
        Task::Generate { check } => {
            let tracelet = binaries::tracelet(Profile::Dev)?;
            if check { generate::check(&tracelet) } else { generate::write(&tracelet) }
        }
    }
}

fn manage_cluster(task: ClusterTask) -> Result<()> {
    match task {
        ClusterTask::Up { kernel, nodes } => {
            let kernels = cluster::KERNELS.into_iter().cycle().map(|next| kernel.unwrap_or(next));
            let kernels: Vec<_> = kernels.take(nodes.into()).collect();
            let cluster = Cluster::up(&cluster::daily_folder()?, &kernels, guest::Processor::Fast, Lifetime::Detached)?;
            println!("export KUBECONFIG={} PATH={}:$PATH", cluster.kubeconfig().display(), setup::tool("").display());
            Ok(())
        }
        ClusterTask::Down { test: true } => daemon::stop_all(&cluster::private_folder(cluster::TEST)),
        ClusterTask::Down { test: false } => Cluster::down(&cluster::daily_folder()?),
        ClusterTask::Ssh { node, command } => Err(daily_cluster()?.guest(&node)?.ssh().args(command).exec().into()),
        ClusterTask::Run { deploy, program, arguments } => {
            let _turn = deploy.then(|| take_turn_and_deploy(Profile::Dev)).transpose()?;
            let status = Command::new(program)
                .args(arguments)
                .envs(daily_cluster()?.test_environment()?)
                .env("PATH", setup::search_path(&[&Profile::Dev.folder()])?)
                .status()?;
            std::process::exit(status.code().unwrap_or(1))
        }
        ClusterTask::StopApi => daily_cluster()?.stop_api_server(),
        ClusterTask::StartApi => daily_cluster()?.start_api_server(),
    }
}

fn daily_cluster() -> Result<Cluster> {
    Cluster::open(&cluster::daily_folder()?)
}

fn take_turn_and_deploy(profile: Profile) -> Result<std::fs::File> {
    let cluster = daily_cluster()?;
    let build = deploy::Build::new(profile)?;
    let turn = cluster.take_turn()?;
    build.deploy(&cluster)?;
    Ok(turn)
}
