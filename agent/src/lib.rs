//! Tracelet: an eBPF tracing agent for Kubernetes.
//!
//! This crate is the `tracelet` program. It joins [`tracelet_engine`], which traces a node, and
//! [`tracelet_client`], which shows the results, and adds what makes them a Kubernetes agent.
//! `docs/internals/architecture.md` shows how the parts fit.
//!
//! Its public modules are the library as it was first released. They keep working, and gain nothing new.

mod commands;
mod compat;
mod manager;

pub use commands::main;
pub use compat::*;

/// The same cases on every run, so that a property test cannot be flaky.
#[cfg(test)]
pub(crate) fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
