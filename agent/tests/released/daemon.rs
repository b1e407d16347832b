//! `tracelet::daemon` as it was released.

use clap::FromArgMatches;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::PathBuf;
use tracelet::daemon::Args;
use tracing::level_filters::LevelFilter;

fn args(it: Args) {
    let _: String = it.node_name;
    let _: String = it.namespace;
    let _: Option<PathBuf> = it.kubeconfig;
    let _: PathBuf = it.host_root;
    let _: Option<PathBuf> = it.cri_socket;
    let _: PathBuf = it.state_dir;
    let _: Option<SocketAddr> = it.listen;
    // Its type has no public path.
    let _: &dyn Debug = &it.log_format;
    let _: LevelFilter = it.log_level;
}
implements!(Args: Debug + FromArgMatches + Send + Sync + clap::Args);
fn run(args: Args) -> anyhow::Result<()> {
    tracelet::daemon::run(args)
}
