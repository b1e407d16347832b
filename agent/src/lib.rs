//! Tracelet: an eBPF tracing agent for Kubernetes. `docs/architecture.md` shows how the parts fit.

pub mod api;
pub mod cli;
pub mod config;
pub mod containers;
pub mod controller;
pub mod coordinator;
pub mod daemon;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
pub mod gadgets;
pub mod kernel;
pub mod output;
pub mod peers;
pub mod text;
pub mod tracer;

/// The same cases on every run, so that a property test cannot be flaky.
#[cfg(test)]
pub(crate) fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
