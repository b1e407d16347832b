//! `tracelet agent`: starts the parts of the node's agent in order, and stops them on SIGTERM.
//!
//! They share one thread. Ring reading and loading run elsewhere, so nothing here waits on the kernel.

mod api_client;
mod args;
pub mod config;
pub mod controller;
pub mod coordinator;
mod declarations;
mod endpoints;
pub mod export;
mod metrics;
pub mod objects;
pub mod peers;
mod reporting;
mod standing;
mod succession;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use args::Args;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracelet_engine::containers;
use tracelet_engine::containers::Index;
use tracelet_engine::kernel::{Kernel, use_small_pages};
use tracelet_engine::output::stream;
use tracelet_engine::output::stream::Streams;
use tracelet_engine::tracer::{NodeContext, Tracer};

/// The node's own mount, as the agent reaches it in the host's PID namespace.
const BPFFS: &str = "/proc/1/root/sys/fs/bpf";
const CGROUPS: &str = "sys/fs/cgroup";

pub fn run(args: Args) -> anyhow::Result<()> {
    use_small_pages();
    args.start_logging();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(args));
    // Every result is written by now; a load that is still under way is not worth waiting for.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let terminated = on_termination()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node = args.node_name, "starting");
    let metrics = metrics::AgentMetrics::new();
    let ready = Arc::new(AtomicBool::new(false));
    let listener = endpoints::bind(args.listen).await?;
    tokio::spawn(endpoints::serve(listener, ready.clone(), metrics.clone()));

    let kernel = Kernel::open(&args.host_root.join(CGROUPS))?;
    let client = api_client::connect(args.kubeconfig.as_deref()).await?;
    let (pinning, lease): (Arc<Kernel>, Duration) = (Arc::clone(&kernel), args.probe_lease);
    tokio::task::spawn_blocking(move || pinning.use_pins(Path::new(BPFFS), lease)).await?;
    if let Err(cause) = kernel.pins() {
        tracing::warn!("a restart of the agent will leave a gap in running Traces: {cause}");
    }

    let shutdown = CancellationToken::new();
    let decide_on_pins = async {
        terminated.cancelled().await;
        if let Ok(pins) = kernel.pins()
            && succession::is_expected(client.clone(), &args.namespace, args.pod_name.as_deref(), &args.node_name).await
        {
            pins.hand_over();
        }
        shutdown.cancel();
        std::future::pending().await
    };
    tokio::select! {
        () = decide_on_pins => {}
        served = serve_node(&args, (&kernel, &client), &metrics, &ready, &shutdown) => served?,
    }
    if let Ok(pins) = kernel.pins()
        && !(pins.is_handing_over() && pins.runs().iter().any(|run| run != containers::KEPT_AS))
    {
        pins.clear();
    }
    tracing::info!("stopped");
    Ok(())
}

async fn serve_node(
    args: &Args,
    (kernel, client): (&Arc<Kernel>, &Client),
    metrics: &metrics::AgentMetrics,
    ready: &AtomicBool,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    let Some(parts) = shutdown.run_until_cancelled(start(args, kernel.clone(), client.clone(), metrics)).await else {
        return Ok(());
    };
    let (_index, options) = parts?;
    let coordinator = coordinator::Options {
        client: options.client.clone(),
        node: args.node_name.clone(),
        namespace: args.namespace.clone(),
        config: options.config.clone(),
        discovery: options.discovery.clone(),
    };
    let synced = || {
        if !ready.swap(true, Ordering::Relaxed) {
            tracing::info!("ready");
        }
    };
    let (catalogue, exports) = (options.catalogue.clone(), Arc::clone(&options.exports));
    tokio::spawn(standing::settle(client.clone(), args.namespace.clone(), args.blackbox));
    tokio::join!(
        controller::run(options, synced, shutdown.clone()),
        coordinator::run_with(coordinator, catalogue, shutdown.cancelled())
    );
    exports.flush().await;
    Ok(())
}

async fn start(
    args: &Args,
    kernel: Arc<Kernel>,
    client: Client,
    metrics: &metrics::AgentMetrics,
) -> anyhow::Result<(Index, controller::Options)> {
    let cgroup_root = args.host_root.join(CGROUPS);
    let index = Index::start(containers::Options {
        client: client.clone(),
        node: args.node_name.clone(),
        host_root: args.host_root.clone(),
        cri_socket: args.cri_socket.clone(),
        kernel: kernel.clone(),
    })
    .await?;
    let exports = export::Hub::start(client.clone(), &args.namespace, metrics.exported.clone());
    metrics.follow(index.census(), Arc::clone(&exports));
    let config = config::follow(client.clone(), &args.namespace, &args.state_dir).await;
    let objects = objects::ObjectWatcher::new(client.clone(), index.discovery(), config.clone());
    let peers = Some(peers::start(client.clone(), index.census()));
    let context = NodeContext { name: args.node_name.clone(), cgroup_root, peers, objects: Some(Arc::new(objects)) };
    let options = controller::Options {
        config,
        catalogue: declarations::follow(client.clone()).await,
        client,
        node: args.node_name.clone(),
        tracer: Tracer::new(kernel, index.census(), context).with_details(index.details()),
        discovery: index.discovery(),
        streams: Streams::serve(Path::new(stream::SOCKET), &args.node_name)?,
        metrics: metrics.controller.clone(),
        exports,
    };
    Ok((index, options))
}

fn on_termination() -> anyhow::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let cancel = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        cancel.cancel();
    });
    Ok(shutdown)
}
