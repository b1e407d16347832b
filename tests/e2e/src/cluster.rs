//! The cluster that xtask started, as its state folder describes it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Once};
use std::{env, fs, thread};

use serde::Deserialize;

use crate::{ADMIN_NAMESPACE, Node, TEMPORARY_LABEL, api, run, try_run};

#[derive(Deserialize)]
pub struct Cluster {
    pub folder: PathBuf,
    pub port: u16,
    pub token: String,
    nodes: Vec<Node>,
}

pub fn get() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let folder = env::var_os("TRACELET_CLUSTER").expect("run this through `cargo xtask e2e`");
        serde_json::from_slice(&fs::read(Path::new(&folder).join("cluster.json")).unwrap()).unwrap()
    });
    &CLUSTER
}

/// Deletes, once, what an interrupted run left behind.
pub fn sweep() {
    static SWEPT: Once = Once::new();
    SWEPT.call_once(|| {
        for collection in
            [&api::traces(ADMIN_NAMESPACE), api::CUSTOM_GADGETS, api::EXPORTERS, "/api/v1/namespaces", "/api/v1/nodes"]
        {
            let url = format!("{collection}?labelSelector={TEMPORARY_LABEL}");
            let Ok(list) = api::admin().send("GET", &url, None) else { continue };
            for object in list["items"].as_array().into_iter().flatten() {
                let path = format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap());
                let _ = api::admin().send("DELETE", &path, None);
            }
        }
    });
}

/// The root of the source tree.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Every node, whatever `--node` says.
pub fn nodes() -> &'static [Node] {
    &get().nodes
}

fn chosen_nodes() -> Vec<&'static Node> {
    let wanted = env::var("TRACELET_NODE").ok();
    let chosen = nodes().iter().filter(|node| wanted.as_ref().is_none_or(|name| *name == node.name));
    let chosen: Vec<_> = chosen.collect();
    assert!(!chosen.is_empty(), "the cluster has no node {wanted:?}");
    chosen
}

/// The node for a test that does not depend on the kernel or the cgroup driver.
pub fn any_node() -> &'static Node {
    chosen_nodes()[0]
}

/// Runs `test` on all nodes at once, or on the one that `--node` names.
pub fn on_each_node(test: impl Fn(&'static Node) + Sync) {
    let name = thread::current().name().unwrap_or_default().to_owned();
    thread::scope(|scope| {
        for node in chosen_nodes() {
            let thread = thread::Builder::new().name(format!("{name} on {}", node.name));
            thread.spawn_scoped(scope, || test(node)).unwrap();
        }
    });
}

/// While this lives, the API server is not running. Dropping it waits until the server is ready.
#[must_use]
pub struct ApiOutage(());

pub fn stop_api_server() -> ApiOutage {
    run(&mut xtask("stop-api"));
    ApiOutage(())
}

impl Drop for ApiOutage {
    fn drop(&mut self) {
        let outcome = try_run(&mut xtask("start-api"), "");
        assert!(outcome.succeeded() || thread::panicking(), "{outcome:?}");
    }
}

fn xtask(task: &str) -> Command {
    let mut command = Command::new(env::var_os("TRACELET_XTASK").unwrap());
    command.args(["cluster", task]);
    command
}
