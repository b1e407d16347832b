//! `tracelet::config` as it was released.

use kube::Client;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch::Receiver;
use tracelet::api::GadgetConfigSpec;
use tracelet::config::Config;

async fn follow(client: Client, home: &str, state_folder: &Path) -> Receiver<Arc<Config>> {
    tracelet::config::follow(client, home, state_folder).await
}
fn config(
    disabled_gadgets: BTreeSet<&'static str>,
    admin_namespaces: BTreeSet<String>,
    default_parameters: BTreeMap<&'static str, BTreeMap<String, String>>,
    status_output_bytes: usize,
    traces_per_node: usize,
    traces_per_namespace: usize,
    max_duration: Option<Duration>,
    ring_buffer_bytes: u32,
    excluded_kinds: Vec<String>,
) -> Config {
    Config {
        disabled_gadgets,
        admin_namespaces,
        default_parameters,
        status_output_bytes,
        traces_per_node,
        traces_per_namespace,
        max_duration,
        ring_buffer_bytes,
        excluded_kinds,
    }
}
fn config_defaults(home: &str) -> Config {
    Config::defaults(home)
}
fn config_from_spec(spec: &GadgetConfigSpec, home: &str) -> Result<Config, String> {
    Config::from_spec(spec, home)
}
fn config_is_admin(this: &Config, namespace: &str) -> bool {
    Config::is_admin(this, namespace)
}
implements!(Config: Clone + Debug + PartialEq + Send + Sync);
const _: u64 = tracelet::config::MAX_RING_BYTES_PER_NODE;
const _: usize = tracelet::config::MAX_TRACES_PER_NODE;
const _: usize = tracelet::config::MIN_OUTPUT_BYTES;
