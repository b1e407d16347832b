//! The kernel suite: each gadget's values for known actions, on each kernel, in a guest that has no network, disk
//! or Kubernetes. The cases are the files of tests/kernels.

mod case;
mod guest;
mod judge;
mod watchdog;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Result, ensure};
use clap::ValueEnum as _;

use crate::binaries::{self, Architecture, Profile};
use crate::guest::Kernel;
use crate::paths::checkout;
use crate::setup;
use crate::shell::step;
use case::Case;

/// A guest keeps one core busy.
const GUESTS_AT_ONCE: usize = 2;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Platform {
    #[value(name = "5.10")]
    V5_10,
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
    /// 6.12, with the `__rcu` tags that clang puts in a kernel's BTF
    Tagged,
    /// The same with preempt=full
    TaggedPreempt,
    /// That of trixie-backports, with preempt=full
    Newest,
    #[value(name = "arm64-6.1")]
    Arm6_1,
    #[value(name = "arm64-6.12")]
    Arm6_12,
}

impl Platform {
    /// The newer one that differs the most, which takes longer and so starts first, and the oldest.
    pub const CORE: [Self; 2] = [Self::TaggedPreempt, Self::V5_10];

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn kernel(self) -> Kernel {
        match self {
            Self::V5_10 => Kernel::V5_10,
            Self::V6_1 | Self::Arm6_1 => Kernel::V6_1,
            Self::V6_12 | Self::Arm6_12 => Kernel::V6_12,
            Self::Tagged | Self::TaggedPreempt => Kernel::Tagged,
            Self::Newest => Kernel::Newest,
        }
    }

    fn architecture(self) -> Architecture {
        if matches!(self, Self::Arm6_1 | Self::Arm6_12) { Architecture::Arm64 } else { Architecture::Amd64 }
    }

    fn is_preemptible(self) -> bool {
        matches!(self, Self::TaggedPreempt | Self::Newest)
    }

    /// Elsewhere, a gadget on kprobes would mean that the kernel has refused its cheaper build.
    fn needs_kprobes(self) -> bool {
        self.is_preemptible() || matches!(self, Self::V5_10 | Self::Arm6_1)
    }
}

#[derive(clap::Args, Default)]
pub struct Options {
    /// Where to run [default: everywhere]
    pub platforms: Vec<Platform>,
    /// Run only the cases of this file, such as opensnoop; may be repeated
    #[arg(long, value_name = "NAME")]
    pub only: Vec<String>,
    /// Test this static `tracelet` instead of building one
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// Of the shipped CustomGadgets, which all have one probe, run only the first.
    #[arg(skip)]
    pub is_core: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let queue: Queue = Queue::prepare(options)?;
    thread::scope(|scope| {
        for _ in 0..GUESTS_AT_ONCE {
            scope.spawn(|| queue.work());
        }
    });
    queue.outcome()
}

/// The platforms that the suite has yet to run on.
pub struct Queue {
    runs: Vec<(Platform, [PathBuf; 2])>,
    next: AtomicUsize,
    cases: Vec<Case>,
    only: Vec<String>,
    failures: Mutex<Vec<String>>,
}

impl Queue {
    /// Builds all that the guests need.
    pub fn prepare(options: &Options) -> Result<Self> {
        let platforms: &[Platform] =
            if options.platforms.is_empty() { Platform::value_variants() } else { &options.platforms };
        let mut cases: Vec<Case> = case::all()?;
        let mut shipped = std::iter::once(true);
        cases.retain(|case| !options.is_core || !case.is_shipped() || shipped.next().is_some());
        for name in &options.only {
            ensure!(cases.iter().any(|case| case.file == *name), "tests/kernels has no {name}.yaml");
        }
        setup::emulator()?;
        let mut runs: Vec<(Platform, [PathBuf; 2])> = Vec::new();
        for &platform in platforms {
            let built = runs.iter().find(|(other, _)| other.architecture() == platform.architecture());
            let programs =
                built.map_or_else(|| programs(platform.architecture(), options), |(_, built)| Ok(built.clone()))?;
            runs.push((platform, programs));
        }
        Ok(Self { runs, next: AtomicUsize::new(0), cases, only: options.only.clone(), failures: Mutex::default() })
    }

    /// Boots one guest after another until none is left. Several threads may share the work.
    pub fn work(&self) {
        while let Some((platform, programs)) = self.runs.get(self.next.fetch_add(1, Ordering::Relaxed)) {
            let title: String = format!("Running the kernel suite on {}", platform.name());
            if let Err(error) = step(&title, || run_on(*platform, programs, &self.cases, &self.only)) {
                self.failures.lock().unwrap_or_else(PoisonError::into_inner).push(format!("{error:#}"));
            }
        }
    }

    pub fn outcome(self) -> Result<()> {
        let failures: Vec<String> = self.failures.into_inner().unwrap_or_else(PoisonError::into_inner);
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }
}

/// `tracelet` and `workload`.
fn programs(architecture: Architecture, options: &Options) -> Result<[PathBuf; 2]> {
    let [tracelet, workload] = match architecture {
        Architecture::Amd64 if let Some(binary) = &options.binary => [binary.clone(), binaries::workload()?],
        Architecture::Amd64 => [binaries::tracelet(Profile::Dev)?, binaries::workload()?],
        Architecture::Arm64 => binaries::for_arm64()?,
    };
    Ok([options.binary.clone().unwrap_or(tracelet), workload])
}

fn run_on(platform: Platform, programs: &[PathBuf; 2], cases: &[Case], only: &[String]) -> Result<()> {
    let here: Vec<&Case> = cases.iter().filter(|case| case.runs_on(platform)).collect();
    let chosen: Vec<&Case> = here.iter().copied().filter(|case| only.is_empty() || only.contains(&case.file)).collect();
    let script: String = chosen.iter().map(|case| format!("echo @case\n{}\n", case.script())).collect();
    let log: PathBuf = checkout().join(format!("target/kernels/{}.log", platform.name()));
    fs::create_dir_all(checkout().join("target/kernels"))?;
    let named: BTreeSet<String> = chosen.iter().filter_map(|case| case.gadget()).collect();
    // Without any name, it tries every built-in gadget.
    let words: Vec<String> = named.into_iter().filter(|word| !only.is_empty() || word.starts_with("--file")).collect();
    let lines = only.is_empty().then(String::new).into_iter().chain((!words.is_empty()).then(|| words.join(" ")));
    guest::run(platform, programs, &lines.map(|line| line + "\n").collect::<String>(), &script, &log)?;
    let console: String = String::from_utf8_lossy(&fs::read(&log)?).into();

    let outcomes: Vec<Result<()>> = judge::outcomes(platform, &here, &chosen, &console);
    let problems: Vec<&anyhow::Error> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    let name: String = platform.name();
    problems.iter().for_each(|problem| println!("FAILED on {name}: {problem:#}"));
    println!("{name}: {} passed, {} failed", outcomes.len() - problems.len(), problems.len());
    ensure!(problems.is_empty(), "{} failures; the console is in {}", problems.len(), log.display());
    Ok(())
}
