//! The harness of the end-to-end tests, which `cargo xtask e2e` and `cargo xtask test` run.
//!
//! Helpers panic on failure, unless their name begins with `try_`. What they create is deleted
//! when its handle is dropped. A [`Trace`] dropped by a failing test prints its status and the agent's log.

mod admin;
mod agent;
pub mod api;
mod cluster;
mod command;
mod config;
mod namespace;
mod node;
mod numbered;
pub mod plugin;
mod pod;
pub mod simulated;
mod trace;
mod values;
mod wait;

pub use admin::{Declared, Exporter};
pub use agent::{Agent, Frozen, roll_out};
pub use cluster::{ApiOutage, any_node, checkout, nodes, on_each_node, stop_api_server};
pub use command::{Outcome, kubectl, run, try_kubectl, try_run};
pub use config::{CONFIG, ConfigChange};
pub use namespace::Namespace;
pub use node::{Node, PINS};
pub use numbered::{Numbered, Results, numbers_in};
pub use pod::{Pod, PodBuilder};
pub use serde_json::{Value, json};
pub use trace::{Trace, TraceBuilder};
pub use values::{assert_includes, includes, json_lines, merge, unique};
pub use wait::{eventually, eventually_within};

/// Busybox with `/bin/workload`. No other image exists on the nodes, but for the agent's.
pub const IMAGE: &str = "localhost/busybox:test";
/// The agent's namespace, whose Traces see every pod.
pub const ADMIN_NAMESPACE: &str = "gadget";
/// Holds the long-lived pods, such as [`Node::target`].
pub const SHARED_NAMESPACE: &str = "shared";
/// Namespaces, Nodes, CustomGadgets, Exporters and admin Traces with this label are deleted when the next suite starts.
pub const TEMPORARY_LABEL: &str = "tracelet-test";
