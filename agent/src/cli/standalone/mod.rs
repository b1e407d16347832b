//! `tracelet run`: the agent's gadgets and pipeline on one machine, with no Kubernetes.

mod cgroups;
mod stdout;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use stdout::{Printer, Style};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::gadgets::{self, Gadget, Operation, Scope};
use crate::kernel::Kernel;
use crate::text::{nearest, quoted};
use crate::tracer::{
    DEFAULT_RING_BYTES, Destination, NO_MATCH, NodeContext, Population, Report, Run, RunSpec, Settings, Tracer,
};

const CGROUP_ROOT: &str = "/sys/fs/cgroup";
/// How soon a run that has failed is noticed.
const HEALTH_CHECK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The gadget, such as execsnoop
    gadget: String,
    /// Trace this cgroup and those below it, instead of the whole host; may be repeated
    #[arg(long, value_name = "PATH")]
    cgroup: Vec<PathBuf>,
    /// A parameter of the gadget; may be repeated
    #[arg(short, long = "param", value_name = "KEY=VALUE", value_parser = key_and_value)]
    params: Vec<(String, String)>,
    /// Stop after this long, such as 10s or 5m
    #[arg(short, long, value_parser = duration)]
    duration: Option<Duration>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t, ignore_case = true)]
    output: Style,
}

fn key_and_value(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "expected KEY=VALUE".into())
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed: jiff::SignedDuration = text.parse().map_err(|_| "expected a duration such as 10s")?;
    Duration::try_from(parsed).map_err(|error| error.to_string())
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let level = std::env::var("RUST_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::WARN);
    tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(trace(args))
}

fn gadget_called(name: &str) -> anyhow::Result<&'static Gadget> {
    let Some(gadget) = gadgets::find(&name.trim().to_lowercase()) else {
        let nearest = nearest(name, gadgets::all().map(|gadget| gadget.name)).unwrap_or_default();
        bail!("Unknown gadget {}; did you mean \"{nearest}\"?", quoted(name));
    };
    if gadget.scope == Scope::Cluster {
        bail!("{} watches a cluster, so it runs only as a Trace", gadget.name);
    }
    Ok(gadget)
}

async fn trace(args: Args) -> anyhow::Result<()> {
    let gadget = gadget_called(&args.gadget)?;
    let given: BTreeMap<String, String> = args.params.into_iter().collect();
    let params = gadget.parse_parameters(Some(&given)).map_err(|message| anyhow!(message))?;
    params.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    // Before anything is attached, so that an early Ctrl-C ends it cleanly too.
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    let root = Path::new(CGROUP_ROOT);
    let kernel = Kernel::open(root)?;
    let population = match args.cgroup.as_slice() {
        [] => Population::Host,
        folders => Population::Cgroups(cgroups::follow(&kernel, root, folders)?),
    };
    let tracer = Tracer::of(kernel, population, NodeContext { cgroup_root: root.into(), ..NodeContext::default() });
    let closed = Arc::new(Notify::new());
    let printer = || Printer::new(gadget, args.output, Arc::clone(&closed));
    let spec = RunSpec {
        gadget,
        settings: Settings { params: params.clone(), ..Settings::default() },
        destination: Destination::Lines(Box::new(printer()?)),
        ring_bytes: DEFAULT_RING_BYTES,
        tenant: None,
        earlier: None,
    };
    if !gadget.operations.contains(&Operation::Start) {
        summarise(&tracer.collect(spec).await?);
        return Ok(());
    }

    let run = tracer.start(spec).await?;
    eprintln!("Tracing with {}; Ctrl-C ends it.", gadget.name);
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        () = closed.notified() => {}
        () = stdout::reader_gone() => {}
        () = tokio::time::sleep(args.duration.unwrap_or(Duration::MAX)) => {}
        error = failure(&run) => return Err(error),
    }
    let finish = async {
        // What an operation would give a Trace is this command's result.
        let last_word = [Operation::Generate, Operation::Collect]
            .into_iter()
            .find(|operation| gadget.operations.contains(operation));
        if let Some(operation) = last_word.filter(|_| !gadget.shape.is_lines())
            && let Some(answer) = run.operate(operation, params).await?.output
        {
            printer()?.print_document(&answer);
        }
        run.stop().await.context("stopping")
    };
    tokio::select! {
        report = finish => summarise(&report?),
        _ = interrupt.recv() => bail!("interrupted again; the rest of the output is dropped"),
    }
    Ok(())
}

async fn failure(run: &Run) -> anyhow::Error {
    loop {
        tokio::time::sleep(HEALTH_CHECK).await;
        if let Err(error) = run.report().await {
            return error.into();
        }
    }
}

fn summarise(report: &Report) {
    use std::io::Write as _;
    // Standard error may be the closed pipe too, where `eprintln!` would panic.
    let mut stderr = std::io::stderr();
    for warning in report.warnings.iter().filter(|warning| *warning != NO_MATCH) {
        let _ = writeln!(stderr, "warning: {warning}");
    }
    let crate::tracer::Counts { seen, kept, omitted, lost, unattributed } = report.events;
    let _ = writeln!(stderr, "seen={seen} kept={kept} omitted={omitted} lost={lost} unattributed={unattributed}");
}
