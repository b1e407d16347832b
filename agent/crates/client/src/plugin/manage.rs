//! `start`, `stop`, `show`, `collect` and `delete`, for Traces that outlast a command.

use anyhow::{Context as _, anyhow, bail, ensure};
use futures::StreamExt as _;
use kube::ResourceExt as _;
use kube::api::DeleteParams;
use tracelet_core::api::Trace;
use tracelet_core::gadgets::{self, Gadget, Operation, Shape, find_gadget};
use tracelet_core::stream::Start;

use super::cluster::{Cluster, is_not_found};
use super::list::Query;
use super::view::{RunParameters, View};
use super::watched::Watched;
use super::{agents, cluster, list};
use crate::arguments::final_operation;
use crate::render::{Extent, Renderer, note};
use crate::report::causes;
use crate::signals::{Interrupts, reader_gone};
use crate::{Exit, render};

const AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Names {
    /// The Traces
    #[arg(value_name = "NAME", value_parser = trace_name)]
    names: Vec<String>,
    /// The Traces with these labels
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Every Trace in the namespace
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub struct Collect {
    /// The Trace
    #[arg(value_parser = trace_name)]
    name: String,
    #[command(flatten)]
    rendering: render::Options,
}

#[derive(clap::Args)]
pub struct Show {
    /// Go on until the run ends; Ctrl-C leaves the Trace running
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    trace: Collect,
}

/// Also as `kubectl get -o name` prints it.
fn trace_name(text: &str) -> Result<String, String> {
    let prefixes = ["trace/", "traces/", "trace.gadget.kinvolk.io/"];
    cluster::name(prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text))
}

fn gadget_of(trace: &Trace) -> anyhow::Result<&'static Gadget> {
    gadgets::gadget_of(trace).map_err(|unknown| {
        let reported: Option<String> = trace.status.as_ref().and_then(|status| status.operation_error.clone());
        anyhow!(
            reported
                .unwrap_or_else(|| format!("{unknown}; a Trace of a CustomGadget has nothing to show before `start`"))
        )
    })
}

/// Prints the state that an operation has led to.
pub fn report(watched: &Watched) -> anyhow::Result<()> {
    let status = watched.status();
    if let Some(warning) = status.operation_warning.as_deref().filter(|warning| !warning.is_empty()) {
        note(&format!("warning: {warning}"));
    }
    let state = status.state.map_or("unchanged".into(), |state| format!("{state:?}").to_lowercase());
    render::print(&format!("trace/{} {state}\n", watched.trace.name_any()))?;
    watched.completeness()
}

pub async fn start(names: Names, cluster: &Cluster) -> anyhow::Result<()> {
    for_each(names, cluster, async |mut watched| {
        // Any other name is a CustomGadget's, or its agent says that it is none.
        let operation = find_gadget(&watched.trace.spec.gadget).map_or(Operation::Start, Gadget::first_operation);
        watched.operate(operation).await?;
        report(&watched)
    })
    .await
}

pub async fn stop(names: Names, cluster: &Cluster) -> anyhow::Result<()> {
    let by_name = !names.names.is_empty();
    for_each(names, cluster, async |mut watched| {
        // When Traces are chosen in bulk, stopping one that is not running is no error.
        if by_name || watched.trace.is_started() {
            watched.operate(Operation::Stop).await?;
            report(&watched)?;
        }
        Ok(())
    })
    .await
}

pub async fn delete(names: Names, cluster: &Cluster) -> anyhow::Result<()> {
    for_each(names, cluster, async |mut watched| {
        let name = watched.trace.name_any();
        match cluster.answer(watched.api.delete(&name, &DeleteParams::background())).await? {
            Err(error) if !is_not_found(&error) => return Err(error.into()),
            _ => {}
        }
        let gone = async { while watched.changed().await.is_ok() {} };
        cluster.within(|| "its agent has not let go of it".into(), gone).await?;
        render::print(&format!("trace/{name} deleted\n"))
    })
    .await
}

/// One Trace's failure does not keep the others from their turn.
async fn for_each(
    names: Names,
    cluster: &Cluster,
    act: impl AsyncFn(Watched) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut chosen = names.names;
    if chosen.is_empty() {
        let query =
            Query { namespace: Some(&cluster.namespace), labels: names.selector.as_deref(), ..Query::default() };
        let traces = list::traces(cluster, query).await?;
        chosen = traces.iter().map(Trace::name_any).collect();
    }
    if chosen.is_empty() {
        note(&format!("No Traces found in namespace {}.", cluster.namespace));
    }
    let act = &act;
    let turn = |name: String| async move { act(Watched::named(cluster, &name).await?).await.context(name) };
    let outcomes: Vec<_> = futures::stream::iter(chosen).map(turn).buffered(AT_ONCE).collect().await;
    let mut failures: Vec<anyhow::Error> = outcomes.into_iter().filter_map(Result::err).collect();
    // The last error sets the exit code, so they are ordered to keep a partial result from hiding a failure.
    failures.sort_by_key(|error| !error.is::<Exit>());
    let last = failures.pop();
    failures.iter().for_each(|error| note(&format!("tracelet: {}", causes(error))));
    last.map_or(Ok(()), Err)
}

async fn open(args: &Collect, cluster: &Cluster) -> anyhow::Result<(Watched, &'static Gadget, Renderer)> {
    let watched = Watched::named(cluster, &args.name).await?;
    let gadget = gadget_of(&watched.trace)?;
    let namespaces = watched.trace.spec.filter.as_ref().and_then(|filter| filter.namespace.as_deref());
    let is_one =
        namespaces.map_or(cluster.namespace != cluster.agent_namespace, |list| !list.is_empty() && !list.contains(','));
    let extent: Extent = if is_one { Extent::Namespace } else { Extent::Namespaces };
    let renderer = Renderer::new(gadget, &RunParameters::now(gadget, &watched).await, &args.rendering, extent)?;
    Ok((watched, gadget, renderer))
}

pub async fn show(args: Show, cluster: &Cluster) -> anyhow::Result<()> {
    let (mut watched, gadget, mut renderer) = open(&args.trace, cluster).await?;
    let name = &args.trace.name;
    let is_stream = watched.trace.spec.output_mode == "Stream";
    match watched.trace.spec.output_mode.as_str() {
        "File" => bail!("Trace {name} writes files on its nodes, below /var/log/tracelet/{}", cluster.namespace),
        "Stream" if watched.trace.is_started() && !args.follow => bail!("Trace {name} is streaming; add --follow"),
        "Stream" => ensure!(
            agents::may_exec(cluster).await?,
            "Trace {name} has a stream, and you may not list and exec into the pods of namespace {}",
            cluster.agent_namespace
        ),
        _ => {}
    }
    // A policy is indented, or a Kubernetes object on one line. An event is neither.
    let output = watched.status().output.as_deref().unwrap_or_default();
    if gadget.shape.is_lines() && ["{\n", "{\"apiVersion\""].iter().any(|start| output.starts_with(start)) {
        renderer.expect_policy();
    } else if renderer.shape() == Shape::Policy && gadget.shape != Shape::Policy {
        bail!("Trace {name} has no policy yet; `collect` makes one");
    }
    let mut view = View::new(gadget, &watched, renderer, Start::Recent);
    if args.follow {
        let mut interrupts = Interrupts::catch()?;
        tokio::select! {
            followed = view.follow(&mut watched, |trace| !trace.is_started(), std::future::pending()) => followed?,
            () = interrupts.next() => return view.leave(),
            () = reader_gone() => return Ok(()),
        }
    }
    if !is_stream && watched.status().output.as_deref().unwrap_or_default().is_empty() {
        note(&format!("Trace {name} has no output{}.", next_step(gadget, &watched.trace)));
    }
    view.conclude(&watched).await?;
    watched.outcome().and_then(|()| watched.completeness())
}

fn next_step(gadget: &Gadget, trace: &Trace) -> &'static str {
    match trace.status.as_ref().and_then(|status| status.state) {
        None => "; `start` runs it",
        Some(_) if !trace.is_started() => "",
        Some(_) if gadget.shape.completes() => " until `stop`",
        Some(_) if final_operation(gadget.shape).is_some() => " until `collect`",
        Some(_) => " yet",
    }
}

pub async fn collect(args: Collect, cluster: &Cluster) -> anyhow::Result<()> {
    let (mut watched, gadget, mut renderer) = open(&args, cluster).await?;
    if gadget.operations.contains(&Operation::Generate) {
        renderer.expect_policy();
    }
    let nothing = || format!("{} has nothing to collect; `show` prints its output", gadget.name);
    watched.operate(final_operation(renderer.shape()).with_context(nothing)?).await?;
    // An answer is in the status, whatever the output mode.
    watched.trace.spec.output_mode.clear();
    View::new(gadget, &watched, renderer, Start::Recent).conclude(&watched).await?;
    watched.completeness()
}
