//! Builds and runs the end-to-end suites of tests/e2e.

use std::path::PathBuf;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::binaries::{self, JSON_MESSAGES, Profile, cargo};
use crate::cluster::{self, Cluster};
use crate::deploy::{self, Build};
use crate::kernels::{self, Platform, Queue};
use crate::laptops::Laptop;
use crate::shell::{Run, in_parallel, step};
use crate::{generate, guarantees, setup, upgrade};

const PARALLEL_SUITES: [&str; 6] = ["gadgets", "containers", "control", "cluster", "plugin", WINDOWS_SUITE];
/// It runs the plugin's build for Windows, under Wine.
const WINDOWS_SUITE: &str = "windows";
/// Each of their tests needs the cluster to itself. They run last, in this order.
const SERIAL_SUITES: [&str; 10] = [
    "declared",
    REQUESTS_SUITE,
    "slowness",
    "incidents",
    "export",
    "isolation",
    "manual",
    "disruptive",
    "soak",
    "install",
];
/// Their pods run real programs.
const PROGRAM_SUITES: [&str; 5] = ["declared", REQUESTS_SUITE, "slowness", "incidents", "export"];
/// It reads captures with tshark.
const REQUESTS_SUITE: &str = "requests";
/// From this suite on the cluster often leaves a core free, which the kernel suite takes.
const FIRST_LIGHT_SUITE: &str = "control";

/// What `cargo xtask test` runs without `--all`: suites, and filters on their tests' names. No filter means every test.
const CORE: [(&str, &[&str]); 8] = [
    ("gadgets", &["process::"]),
    ("containers", &[]),
    ("control", &[]),
    ("cluster", &["events_of_all_nodes"]),
    ("plugin", &["legacy::", "usage::", "doctor_loads", "sigterm_in_a_script", "connection::"]),
    (
        "disruptive",
        &[
            "a_flood_fills_the_cap",
            "a_start_overwritten",
            "finalizer_is_removed",
            "cost_a_follower_nothing",
            "limit_on_open_files",
        ],
    ),
    ("soak", &[]),
    ("install", &["chart::"]),
];

#[derive(clap::Args)]
pub struct Options {
    /// A folder of tests/e2e/tests, such as gadgets
    suite: String,
    /// Run the tests whose names contain any of these
    filters: Vec<String>,
    /// Run per-node tests on this node only
    #[arg(long)]
    node: Option<String>,
    /// Test the agent that is deployed already
    #[arg(long)]
    no_deploy: bool,
    /// Deploy this static `tracelet` instead of a debug build
    #[arg(long, value_name = "FILE", conflicts_with = "no_deploy")]
    binary: Option<PathBuf>,
    /// End the suite after this many seconds
    #[arg(long, default_value_t = 480)]
    timeout: u32,
    /// Arguments for the test binary, such as --nocapture
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// Runs some tests on the cluster that is up. All is built before the cluster's turn is taken.
pub fn run(options: &Options) -> Result<()> {
    let cluster = Cluster::open(&cluster::daily_folder()?)?;
    let suites = Suite::build(&[&options.suite])?;
    let build = || options.binary.clone().map_or_else(|| Build::new(Profile::Dev), Build::with_agent);
    let build = (!options.no_deploy).then(build).transpose()?;
    let workload = build.as_ref().map_or_else(binaries::workload, |build| Ok(build.workload.clone()))?;

    let _turn = cluster.take_turn()?;
    match build {
        Some(build) => build.deploy(&cluster)?,
        None => in_parallel(&cluster.nodes, |node| deploy::update_workload(&cluster.guest(&node.name)?, &workload))?,
    }
    suites.iter().try_for_each(|suite| {
        let mut command = suite.command(&cluster, options.timeout)?;
        command.envs(options.node.iter().map(|node| ("TRACELET_NODE", node)));
        command.args(&options.filters).args(&options.arguments).run()
    })
}

/// Runs the unit tests, the kernel suite, and the end-to-end tests on a new cluster: the core selection, or `all`.
pub fn test(all: bool) -> Result<()> {
    let build = Build::while_preparing_guest(Profile::Dev, &cluster::KERNELS)?;
    step("Checking generated files", || generate::check(&build.tracelet))?;
    step("Running unit tests", || {
        cargo().arg("test").run().and_then(|()| cargo().args(["test", "--package=xtask"]).run())
    })?;
    let whole_suites = PARALLEL_SUITES.into_iter().chain(SERIAL_SUITES).map(|name| (name, &[][..]));
    let (names, filters): (Vec<_>, Vec<_>) = if all { whole_suites.unzip() } else { CORE.into_iter().unzip() };
    let suites = Suite::build(&names)?;
    suites.iter().zip(&filters).try_for_each(|(suite, filters)| suite.check_filters(filters))?;
    guarantees::check(|suite, name| {
        suites.iter().find(|built| built.name == suite).map_or(Ok(false), |built| built.has_in_core(name))
    })?;
    let platforms: Vec<Platform> = if all { Vec::new() } else { Platform::CORE.into() };
    let guests: Queue = Queue::prepare(&kernels::Options { platforms, is_core: !all, ..kernels::Options::default() })?;
    let on_cluster: Result<()> = thread::scope(|scope| {
        let outcome: Result<()> = Cluster::temporary(cluster::TEST, &cluster::KERNELS, |cluster| {
            build.deploy(cluster)?;
            let mut failed: Vec<&str> = Vec::new();
            for (suite, filters) in suites.iter().zip(filters) {
                if suite.name == FIRST_LIGHT_SUITE {
                    scope.spawn(|| guests.work());
                }
                let run = || suite.command(cluster, 3600)?.args(filters).run();
                if step(&format!("Running suite {}", suite.name), run).is_err() {
                    failed.push(&suite.name);
                }
            }
            ensure!(failed.is_empty(), "these suites failed: {}", failed.join(", "));
            Ok(())
        });
        guests.work();
        outcome
    });
    let upgraded: Result<()> = if all { upgrade::run() } else { Ok(()) };
    let errors = [guests.outcome(), on_cluster, upgraded].into_iter().filter_map(Result::err);
    let errors: Vec<String> = errors.map(|error| format!("{error:#}")).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

pub struct Suite {
    name: String,
    program: PathBuf,
    /// Set for the suite that runs it.
    windows_plugin: Option<PathBuf>,
}

impl Suite {
    pub fn build(names: &[&str]) -> Result<Vec<Self>> {
        let mut command = cargo();
        command.args(["test", "--package=tracelet-e2e", "--no-run", JSON_MESSAGES]);
        command.args(names.iter().map(|name| format!("--test={name}")));
        let built = step("Building tests", || binaries::executables(&mut command))?;
        let find = |wanted: &&str| {
            let (name, program) =
                built.iter().find(|(name, _)| name == wanted).cloned().context("cargo built no such suite")?;
            let for_wine = || setup::wine().and_then(|()| Laptop::Windows.plugin());
            let windows_plugin: Option<PathBuf> = (name == WINDOWS_SUITE).then(for_wine).transpose()?;
            Ok(Self { name, program, windows_plugin })
        };
        names.iter().map(find).collect()
    }

    /// A test that was renamed must not drop out of a selection unnoticed.
    fn check_filters(&self, filters: &[&str]) -> Result<()> {
        let tests = Command::new(&self.program).arg("--list").read()?;
        for filter in filters {
            ensure!(tests.contains(filter), "no test of suite {} matches {filter}", self.name);
        }
        Ok(())
    }

    /// Whether the core selection has a test with `name` in its own.
    fn has_in_core(&self, name: &str) -> Result<bool> {
        let Some((_, filters)) = CORE.iter().find(|(suite, _)| *suite == self.name) else { return Ok(false) };
        Ok(Command::new(&self.program).arg("--list").args(*filters).read()?.contains(name))
    }

    pub fn command(&self, cluster: &Cluster, seconds: u32) -> Result<Command> {
        if PROGRAM_SUITES.contains(&self.name.as_str()) {
            cluster.install_programs()?;
        }
        if self.name == REQUESTS_SUITE {
            setup::tshark()?;
        }
        let threads: &str = match self.name.as_str() {
            // A node loads one probe at a time, in up to 10 s of emulation, and a cluster-wide Trace waits 30 s for it.
            "cluster" | "plugin" | WINDOWS_SUITE => "2",
            // Tests mostly wait, so more run at once than there are cores.
            name if PARALLEL_SUITES.contains(&name) => "4",
            _ => "1",
        };
        let mut command = Command::new("timeout");
        command
            .args(["--foreground", "--verbose", &seconds.to_string()])
            .arg(&self.program)
            .current_dir(crate::paths::checkout())
            .envs(cluster.test_environment()?)
            .env("PATH", setup::search_path(&[&Profile::Dev.folder()])?)
            .envs(self.windows_plugin.iter().map(|plugin| ("TRACELET_WINDOWS_PLUGIN", plugin)))
            .env("RUST_TEST_THREADS", threads);
        Ok(command)
    }
}
