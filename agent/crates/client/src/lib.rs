//! `kubectl tracelet`, and the views that it shares with `tracelet run`. It builds on Linux, macOS and Windows,
//! and needs no LLVM:
//!
//! ```sh
//! cargo install --locked --path agent/crates/client
//! kubectl tracelet run execsnoop deploy/web -n shop
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | [`plugin`] | The commands. They write Traces, and read their status or their streams |
//! | [`render`] | Tables, graphs and the other forms of `--output`, drawn from a gadget's description |
//! | [`arguments`] | The gadget, its parameters and the duration, as every `run` takes them |
//! | [`probes`] | The list of a kernel's hooks |
//! | [`signals`] | The ways in which a user ends a command |
//!
//! Every text that a pod or a cluster chose is escaped in [`render`] before it reaches a terminal.

#![warn(missing_docs)]

pub mod arguments;
mod catalogue;
mod completion;
mod exit;
pub mod plugin;
pub mod probes;
pub mod render;
mod report;
pub mod signals;

pub use exit::Exit;
pub use report::report;

/// The same cases on every run, so that a property test cannot be flaky.
#[cfg(test)]
pub(crate) fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
