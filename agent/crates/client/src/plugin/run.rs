//! `run`: creates a Trace, shows what it sees, and deletes it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, bail};
use kube::ResourceExt as _;
use kube::api::{DeleteParams, PostParams};
use tokio_util::sync::CancellationToken;
use tracelet_core::api::{OPERATION_ANNOTATION, Stored, Trace, TraceSpec};
use tracelet_core::gadgets::{Gadget, Operation, OutputMode, Shape, gadget_of};
use tracelet_core::messages::NOT_STARTED;
use tracelet_core::parameters::Params;
use tracelet_core::stream::Start;
use tracelet_core::units::{format_duration, parse_duration};

use super::cluster::{Cluster, FIELD_MANAGER, is_not_found};
use super::lease::Lease;
use super::target::Target;
use super::view::{RunParameters, View};
use super::watched::{Ticket, Watched, unanswered};
use super::{Connection, agents, cluster, custom, lease, manage};
use crate::arguments::{AnyGadgetName, GadgetArgs, Named, final_operation, unknown_gadget, with_defaults};
use crate::render::{Renderer, note};
use crate::signals::{Interrupts, reader_gone};
use crate::{Exit, render};

/// Each stream is a connection through the API server. Beyond this many nodes, reading the status puts less load on it.
const MOST_STREAMS: u32 = 100;
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Route {
    /// Streams where you may exec in the agents' pods, and else the status
    Auto,
    /// Every event, at once
    Stream,
    /// The events that fit in status.output, every few seconds
    Status,
}

#[derive(clap::Args)]
pub struct Args {
    /// The gadget, such as execsnoop; `gadgets` lists them
    #[arg(value_parser = AnyGadgetName, hide_possible_values = true)]
    gadget: Named,
    #[command(flatten)]
    what: GadgetArgs,
    /// Leave a lasting Trace of this name, to be read with `show`
    #[arg(long, value_name = "NAME", value_parser = cluster::name, conflicts_with_all = ["rendering", "via", "keepalive"])]
    detach: Option<String>,
    /// Print the Trace instead of creating it
    #[arg(long)]
    dry_run: bool,
    /// How events get here
    #[arg(long, value_enum, value_name = "ROUTE", default_value = "auto", ignore_case = true)]
    via: Route,
    /// How long the run goes on if this command is killed; its Trace is deleted as long after that
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = keepalive)]
    keepalive: Duration,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    rendering: render::Options,
}

fn keepalive(text: &str) -> Result<Duration, String> {
    let term = parse_duration(text)?;
    if term < Duration::from_secs(5) { Err("expected 5s or more".into()) } else { Ok(term) }
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<()> {
    let known: Option<&Gadget> = custom::find(&args.gadget, connection).await?;
    let (given, name) = (args.what.given(known)?, args.gadget.name().to_owned());
    // All CustomGadgets report events, and the run's status will tell their fields.
    let stand_in = Gadget { name: name.leak(), ..Gadget::EVENTS };
    let gadget: &Gadget = known.unwrap_or(&stand_in);
    args.target.check(gadget)?;
    let shape: Shape = known.map_or(Ok(gadget.shape), |gadget| shape_of(gadget, &given, &args))?;
    let cluster = Cluster::connect(connection).await?;
    let trace = manifest(&args, gadget, given, shape, &cluster).await?;
    let outcome = carry_out(&args, trace, &cluster).await;
    let is_unknown = |error: &anyhow::Error| known.is_none() && error.to_string().starts_with("Unknown gadget");
    outcome
        .map_err(|error| if is_unknown(&error) { Exit::Usage(unknown_gadget(gadget.name, &[])).into() } else { error })
}

/// It also checks the flags of the output.
fn shape_of(gadget: &Gadget, given: &BTreeMap<String, String>, args: &Args) -> anyhow::Result<Shape> {
    // The GadgetConfig may have what is required, so its absence is no mistake yet.
    let typed = with_defaults(gadget, given).and_then(|all| gadget.parse_some_parameters(&all));
    Ok(Renderer::new(gadget, &typed.map_err(Exit::Usage)?, &args.rendering, args.target.extent())?.shape())
}

async fn carry_out(args: &Args, trace: Trace, cluster: &Cluster) -> anyhow::Result<()> {
    if args.dry_run {
        return render::print(&render::yaml(&trace)?);
    }
    let absence: Option<String> = args.target.absence(cluster).await;
    absence.iter().for_each(|absence| note(&format!("warning: {absence}")));
    if args.detach.is_some() {
        let mut watched = create(cluster, &trace).await?;
        let ticket = Ticket::of(&watched.trace);
        let outcome = watched.answer(ticket).await;
        match (&outcome, ticket.is_answered(&watched.trace)) {
            (Ok(()), _) => {}
            (Err(_), true) => clean_up(&watched).await,
            (Err(_), false) => note(&format!("Trace {} is kept, and starts once an agent takes it.", trace.name_any())),
        }
        return outcome.and_then(|()| manage::report(&watched));
    }

    // From here on, there is something to clean up.
    let mut interrupts = Interrupts::catch()?;
    let mut watched = tokio::select! {
        created = create(cluster, &trace) => created?,
        () = interrupts.next() => {
            clean_up(&Watched::new(cluster, trace.clone())).await;
            bail!(Exit::Interrupted);
        }
    };
    let ending = CancellationToken::new();
    let impatience = async {
        interrupts.next().await;
        ending.cancel();
        interrupts.next().await;
    };
    let outcome = tokio::select! {
        outcome = attend(args, &mut watched, &ending) => outcome,
        () = impatience => Err(Exit::Interrupted.into()),
        () = reader_gone() => Ok(()),
    };
    clean_up(&watched).await;
    outcome?;
    // It may have been created while the Trace ran.
    if absence.is_some()
        && watched.status().events.is_none_or(|events| events.seen == 0)
        && let Some(absence) = args.target.absence(cluster).await
    {
        bail!(absence);
    }
    Ok(())
}

async fn manifest(
    args: &Args,
    gadget: &Gadget,
    given: BTreeMap<String, String>,
    shape: Shape,
    cluster: &Cluster,
) -> anyhow::Result<Trace> {
    let mut spec = args.target.spec(gadget, cluster).await?;
    spec.parameters = (!given.is_empty()).then(|| given.into_iter().map(|(key, value)| (key, value.into())).collect());
    if args.detach.is_some() {
        spec.duration = args.what.duration.map(|duration| format_duration(duration).into());
    } else {
        lease::make_expire(&mut spec, args.keepalive);
        if shape.is_lines() && streams(gadget, args.via, spec.node.is_empty() && !names_a_pod(&spec), cluster).await? {
            spec.output_mode = OutputMode::Stream.to_string();
        }
    }
    Ok(new_trace(args.detach.clone(), gadget, spec, args.target.trace_namespace(gadget, cluster)))
}

/// One that starts as soon as it is created. Without a name, it gets a new one.
pub(super) fn new_trace(name: Option<String>, gadget: &Gadget, spec: TraceSpec, namespace: &str) -> Trace {
    let name = name.unwrap_or_else(|| format!("{}-{:08x}", gadget.name, fastrand::u32(..)));
    let mut trace = Trace::new(&name, spec);
    trace.metadata.namespace = Some(namespace.into());
    trace.labels_mut().insert("app.kubernetes.io/managed-by".into(), FIELD_MANAGER.into());
    trace.annotations_mut().insert(OPERATION_ANNOTATION.into(), gadget.first_operation().to_string());
    trace
}

fn names_a_pod(spec: &TraceSpec) -> bool {
    spec.filter.as_ref().is_some_and(|filter| filter.namespace.is_some() && filter.podname.is_some())
}

async fn streams(gadget: &Gadget, route: Route, on_every_node: bool, cluster: &Cluster) -> anyhow::Result<bool> {
    if route == Route::Status || !gadget.output_modes.contains(&OutputMode::Stream) {
        return Ok(false);
    }
    let obstacle = if !agents::may_exec(cluster).await? {
        format!("you may not list and exec into the pods of namespace {}", cluster.agent_namespace)
    } else if route == Route::Auto && on_every_node && agents::outnumber(cluster, MOST_STREAMS).await? {
        format!("there are over {MOST_STREAMS} nodes")
    } else {
        return Ok(true);
    };
    if route == Route::Stream {
        bail!("cannot read streams: {obstacle}");
    }
    note(&format!("Events come from the Trace's status, every few seconds, because {obstacle}."));
    Ok(false)
}

pub(super) async fn create(cluster: &Cluster, trace: &Trace) -> anyhow::Result<Watched> {
    let api = kube::Api::<Trace>::namespaced(cluster.client.clone(), &trace.namespace().unwrap_or_default());
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
    Ok(Watched::new(cluster, cluster.ask_traces(api.create(&params, trace)).await?))
}

async fn attend(args: &Args, watched: &mut Watched, ending: &CancellationToken) -> anyhow::Result<()> {
    let lease = Lease::hold(watched, args.keepalive);
    ending.run_until_cancelled(begin(watched, &lease)).await.ok_or(Exit::Interrupted)??;
    let gadget: &Gadget = gadget_of(&watched.trace).map_err(anyhow::Error::msg)?;
    let params: Params = RunParameters::now(gadget, watched).await;
    let mut renderer = Renderer::new(gadget, &params, &args.rendering, args.target.extent())?;
    renderer.begin()?;
    let mut view = View::new(gadget, watched, renderer, Start::Run);
    if gadget.operations.contains(&Operation::Start) {
        note(&announcement(gadget, view.is_live(), watched));
        view.count_down(args.what.duration);
        let time_is_up = tokio::time::sleep(args.what.duration.unwrap_or(Duration::MAX));
        let asked_to_end = async { ending.run_until_cancelled(time_is_up).await.unwrap_or_default() };
        let is_over = |trace: &Trace| {
            lease.give_way(trace.status.as_ref().and_then(|status| status.operation_error.as_deref()));
            !trace.is_started()
        };
        view.follow(watched, is_over, asked_to_end).await?;
        end(watched, &mut view).await?;
    }
    view.conclude(watched).await?;
    failure(watched).and_then(|()| watched.completeness())
}

pub(super) async fn begin(watched: &mut Watched, lease: &Lease) -> anyhow::Result<()> {
    let mut ticket = Ticket::of(&watched.trace);
    loop {
        let outcome = watched.answer(ticket).await;
        let Some(limit) = lease.give_way(watched.status().operation_error.as_deref()) else { return outcome };
        note(&format!("The GadgetConfig ends each run after {}.", format_duration(limit)));
        ticket.generation = watched.status().observed_generation.map(|refused| refused + 1);
    }
}

fn announcement(gadget: &Gadget, is_live: bool, watched: &Watched) -> String {
    let nodes = match watched.status().nodes.as_ref().map(|nodes| nodes.started) {
        None => format!("node {}", watched.trace.spec.node),
        Some(1) => "1 node".into(),
        Some(count) => format!("{count} nodes"),
    };
    let result = if is_live { "" } else { " and shows the result" };
    format!("Tracing with {} on {nodes}; Ctrl-C ends it{result}.", gadget.name)
}

/// Gets the run's result into the status, while its last events are still shown.
async fn end(watched: &mut Watched, view: &mut View) -> anyhow::Result<()> {
    let final_operation = final_operation(view.shape);
    if !watched.trace.is_started() {
        note("The run has ended by itself: it failed, was stopped, or reached the longest duration allowed.");
        return final_operation.map_or(Ok(()), |operation| bail!("there is no run left to {operation} a result from"));
    }
    view.expect_stop();
    let ticket = watched.ask(final_operation.unwrap_or(Operation::Stop)).await?;
    let (cluster, name) = (watched.cluster.clone(), watched.trace.name_any());
    // The limit is on the agents, and not on a slow reader of the output.
    view.follow(watched, |trace| ticket.is_answered(trace), tokio::time::sleep(cluster.timeout)).await?;
    if !ticket.is_answered(&watched.trace) {
        let Stored(trace) = cluster.ask_traces(watched.api.get(&name)).await?;
        watched.trace = Some(trace).filter(|trace| ticket.is_answered(trace)).with_context(|| unanswered(&name))?;
    }
    final_operation.map_or(Ok(()), |_| failure(watched))
}

/// The Trace's error, unless it only comes of this command's renewing or stopping a run that was ending.
pub(super) fn failure(watched: &Watched) -> anyhow::Result<()> {
    match watched.status().operation_error.as_deref() {
        Some(error) if lease::limit_in(error).is_some() || (error == NOT_STARTED && !watched.trace.is_started()) => {
            Ok(())
        }
        _ => watched.outcome(),
    }
}

pub(super) async fn clean_up(watched: &Watched) {
    let (name, params) = (watched.trace.name_any(), DeleteParams::background());
    match tokio::time::timeout(CLEANUP_TIMEOUT, watched.api.delete(&name, &params)).await {
        Ok(Ok(_)) => {}
        Ok(Err(error)) if is_not_found(&error) => {}
        _ => note(&format!(
            "warning: Trace {}/{name} could not be deleted",
            watched.trace.namespace().unwrap_or_default()
        )),
    }
}
