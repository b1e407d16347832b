//! Tracelet's Linux side: it loads probes, learns which container each cgroup is, and turns records into output.
//!
//! Each module uses only those above it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | [`kernel`] | Checks the kernel, reads its types, and loads, shares and pins the build of a probe that suits it |
//! | [`containers`] | Names each cgroup's container, pod and workload |
//! | `symbols` | Reads the kernel's functions, and containers' files: their functions, and how to unwind them |
//! | `stacks` | Unwinds and names the stacks that probes note |
//! | `protocols` | Turns the bytes of a connection into its requests and responses |
//! | [`output`] | The sinks (status, file, stream), and the account of events |
//! | [`tracer`] | Runs a gadget on a thread of its own, with its selection, its rings and its checkpoints |
//! | [`gadgets`] | Each gadget's probe, hooks and decoder |
//!
//! Building it needs bpf-linker, and running it needs root. This traces every open on the machine for a second:
//!
//! ```no_run
//! use std::path::Path;
//! use std::time::Duration;
//!
//! use tracelet_core::config::DEFAULT_RING_BYTES;
//! use tracelet_core::gadgets::opensnoop;
//! use tracelet_engine::gadgets::implementation;
//! use tracelet_engine::kernel::Kernel;
//! use tracelet_engine::output::Destination;
//! use tracelet_engine::tracer::{NodeContext, Population, RunSpec, Settings, Tracer};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let kernel = Kernel::open(Path::new("/sys/fs/cgroup"))?;
//! let spec = RunSpec {
//!     implementation: implementation(&opensnoop::GADGET)?,
//!     settings: Settings { output_bytes: 1 << 20, ..Settings::default() },
//!     destination: Destination::Status,
//!     ring_bytes: DEFAULT_RING_BYTES,
//!     tenant: None,
//!     earlier: None,
//!     kept_as: None,
//!     exports: None,
//! };
//! let run = Tracer::of(kernel, Population::Host, NodeContext::default()).start(spec).await?;
//! tokio::time::sleep(Duration::from_secs(1)).await;
//! print!("{}", run.stop().await?.output.unwrap_or_default());
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

pub mod containers;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
pub mod gadgets;
pub mod kernel;
pub mod output;
mod protocols;
mod stacks;
mod symbols;
pub mod tracer;

/// The same cases on every run, so that a property test cannot be flaky.
#[cfg(test)]
pub(crate) fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
