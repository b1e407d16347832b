//! What Tracelet's agent and its kubectl plugin must agree on. It builds on any operating system, and does no
//! I/O outside the optional module `apiserver`.
//!
//! | To | Use |
//! |---|---|
//! | Read or write a Trace or the GadgetConfig | [`api`] |
//! | Check one, as the agent would | [`spec::ValidSpec`], [`config::Config`] |
//! | Know what an operation, an edit or `runMode: Auto` leads to | [`lifecycle`] |
//! | Learn what a gadget takes and writes | [`gadgets`], [`parameters`] |
//! | Check a CustomGadget | [`declaration`] |
//! | Write or read an event's fields | [`event`] |
//! | Merge the outputs of several nodes, or draw a profile | [`output`] |
//! | Tell whether a filter selects a container | [`containers`] |
//!
//! ```
//! use tracelet_core::api::{Trace, TraceSpec};
//! use tracelet_core::config::Config;
//! use tracelet_core::spec::ValidSpec;
//!
//! let mut trace = Trace::new("opens", TraceSpec { gadget: "opensnoop".into(), ..TraceSpec::default() });
//! trace.metadata.namespace = Some("shop".into());
//!
//! // `shop` is not an admin namespace, so its Trace is confined to it.
//! let spec = ValidSpec::new(&trace, &Config::defaults("gadget"))?;
//! assert_eq!(spec.selector.namespaces, ["shop"]);
//! # Ok::<(), String>(())
//! ```

#![warn(missing_docs)]

pub mod api;
#[cfg(feature = "client")]
pub mod apiserver;
pub mod backoff;
pub mod check;
pub mod config;
pub mod containers;
pub mod declaration;
pub mod event;
pub mod gadgets;
pub mod lifecycle;
pub mod messages;
pub mod output;
pub mod parameters;
pub mod query;
pub mod spec;
pub mod stream;
pub mod text;
pub mod units;

/// The same cases on every run, so that a property test cannot be flaky.
#[cfg(test)]
pub(crate) fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
