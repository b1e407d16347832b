//! The agent's flags, and its log.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use tracelet_core::units::parse_duration;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// This node's name, as in `kubectl get nodes`
    #[arg(long, env = "NODE_NAME", value_parser = NonEmptyStringValueParser::new())]
    pub node_name: String,

    /// The agent's own namespace, which is the default admin namespace
    #[arg(long, env = "POD_NAMESPACE", default_value = "gadget")]
    pub namespace: String,

    /// The agent's own pod, by which it finds its DaemonSet
    #[arg(long, env = "POD_NAME")]
    pub pod_name: Option<String>,

    /// A kubeconfig to use in place of the pod's ServiceAccount
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The folder below which the node's /run and /sys/fs/cgroup are mounted
    #[arg(long, env = "TRACELET_HOST_ROOT", value_name = "DIR", default_value = "/")]
    pub host_root: PathBuf,

    /// The container runtime's socket, where it is not found by itself
    #[arg(long, env = "TRACELET_CRI_SOCKET", value_name = "PATH")]
    pub cri_socket: Option<PathBuf>,

    /// Where the agent keeps what must outlive it
    #[arg(long, value_name = "DIR", default_value = "/var/lib/tracelet")]
    pub state_dir: PathBuf,

    /// How long probes go on recording while no agent runs; with 0 they end with the agent
    #[arg(long, env = "TRACELET_PROBE_LEASE", value_name = "DURATION", default_value = "30m", value_parser = lease)]
    pub probe_lease: Duration,

    /// Keep a cluster-wide Trace of the gadget blackbox in the agent's namespace
    #[arg(long, env = "TRACELET_BLACKBOX", value_parser = BoolishValueParser::new())]
    pub blackbox: bool,

    /// The address of /healthz, /readyz and /metrics [default: port 9464 of every interface]
    #[arg(long, env = "TRACELET_LISTEN", value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,

    /// How log lines are written
    #[arg(long, env = "TRACELET_LOG_FORMAT", value_enum, ignore_case = true, default_value = "text")]
    pub log_format: LogFormat,

    /// error, warn, info, debug or trace
    #[arg(long, env = "TRACELET_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum LogFormat {
    Text,
    Json,
}

fn lease(text: &str) -> Result<Duration, String> {
    if matches!(text.trim(), "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) }
}

impl Args {
    pub(super) fn start_logging(&self) {
        // Below `warn`, the libraries log each request and frame. The client's failures come back as errors.
        let filter = Targets::new()
            .with_default(self.log_level.min(LevelFilter::WARN))
            .with_target("kube_client", LevelFilter::OFF)
            .with_target("kube_runtime", LevelFilter::OFF)
            .with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}
