//! `tracelet run`: the agent's gadgets and pipeline on one machine, with no Kubernetes.

mod cgroups;
mod stdout;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use stdout::Printer;
use tracelet_client::arguments::{GadgetArgs, GadgetName, final_operation};
use tracelet_client::render::{Extent, Renderer, note};
use tracelet_client::signals::{Interrupts, reader_gone};
use tracelet_client::{Exit, render};
use tracelet_core::api::Counts;
use tracelet_core::config::DEFAULT_RING_BYTES;
use tracelet_core::gadgets::{Gadget, Operation, Scope};
use tracelet_core::messages::NO_MATCH;
use tracelet_engine::gadgets::{declared, implementation};
use tracelet_engine::kernel::Kernel;
use tracelet_engine::output::Report;
use tracelet_engine::tracer::{NodeContext, Population, RunSpec, Settings, Tracer};

const CGROUP_ROOT: &str = "/sys/fs/cgroup";

#[derive(clap::Args)]
pub struct Args {
    /// The gadget, such as execsnoop; `gadgets` lists them
    #[arg(value_parser = GadgetName, hide_possible_values = true, required_unless_present = "file")]
    gadget: Option<&'static Gadget>,
    /// Run the CustomGadget of this manifest instead; - is standard input
    #[arg(short, long, value_name = "FILE", conflicts_with = "gadget")]
    file: Option<PathBuf>,
    #[command(flatten)]
    what: GadgetArgs,
    /// Trace this cgroup and those below it, instead of the whole host; may be repeated
    #[arg(long, value_name = "PATH")]
    cgroup: Vec<PathBuf>,
    #[command(flatten)]
    rendering: render::Options,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let level = std::env::var("RUST_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::WARN);
    tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(trace(args))
}

async fn trace(args: Args) -> anyhow::Result<()> {
    let gadget: &Gadget = match (args.gadget, &args.file) {
        (_, Some(path)) => {
            declared::install(&super::declared::read(path)?).map_err(|cause| anyhow!("{}: {cause}", path.display()))?
        }
        (gadget, None) => gadget.context("no gadget is named")?,
    };
    if gadget.scope == Scope::Cluster {
        bail!(Exit::Usage(format!("{} watches a cluster, so it runs only as a Trace", gadget.name)));
    }
    let params = args.what.complete(gadget)?;
    if gadget.query(&params).is_ok_and(|query| query.exporter.is_some()) {
        bail!(Exit::Usage("export names an Exporter, so it needs a cluster".into()));
    }
    let mut renderer = Renderer::new(gadget, &params, &args.rendering, Extent::Host)?;
    if renderer.shape() != gadget.shape_with(&params) {
        bail!(Exit::Usage("that policy is about pods, so it needs a cluster".into()));
    }
    renderer.begin()?;
    let result: &str = if renderer.sums_intervals() { " and shows the result" } else { "" };
    let printer = Printer::new(renderer);
    // Signals are caught before anything is attached, so that an early Ctrl-C ends the run cleanly too.
    let mut interrupts = Interrupts::catch()?;

    let tracer = tracer(&args.cgroup)?;
    let spec = RunSpec {
        implementation: implementation(gadget).map_err(anyhow::Error::msg)?,
        settings: Settings { params: params.clone(), ..Settings::default() },
        destination: printer.destination(),
        ring_bytes: DEFAULT_RING_BYTES,
        tenant: None,
        earlier: None,
        kept_as: None,
        exports: None,
    };
    if !gadget.operations.contains(&Operation::Start) {
        return conclude(&tracer.collect(spec).await?, &printer);
    }

    let run = tracer.start(spec).await?;
    note(&format!("Tracing with {}; Ctrl-C ends it{result}.", gadget.name));
    if let Some(duration) = args.what.duration {
        printer.count_down(duration);
    }
    tokio::select! {
        () = interrupts.next() => {}
        () = printer.failed() => {}
        () = reader_gone() => {}
        () = tokio::time::sleep(args.what.duration.unwrap_or(Duration::MAX)) => {}
        error = run.failure() => return Err(error.into()),
    }
    let finish = async {
        if let Some(operation) = final_operation(gadget.shape)
            && let Some(answer) = run.operate(operation, params).await?.output
        {
            printer.print(&answer)?;
        }
        run.stop().await.context("stopping")
    };
    tokio::select! {
        report = finish => conclude(&report?, &printer),
        () = interrupts.next() => bail!(Exit::Interrupted),
    }
}

fn tracer(cgroups: &[PathBuf]) -> anyhow::Result<Tracer> {
    let root = Path::new(CGROUP_ROOT);
    let kernel = Kernel::open(root)?;
    let population = match cgroups {
        [] => Population::Host,
        folders => Population::Cgroups(cgroups::follow(&kernel, root, folders)?),
    };
    Ok(Tracer::of(kernel, population, NodeContext { cgroup_root: root.into(), ..NodeContext::default() }))
}

fn conclude(report: &Report, printer: &Printer) -> anyhow::Result<()> {
    let written = printer.finish(report.events.seen);
    for warning in report.warnings.iter().filter(|warning| *warning != NO_MATCH) {
        note(&format!("warning: {warning}"));
    }
    let Counts { seen, kept, omitted, lost, unattributed } = report.events;
    note(&format!("seen={seen} kept={kept} omitted={omitted} lost={lost} unattributed={unattributed}"));
    written.context("writing the output")
}
