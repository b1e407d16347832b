//! Why a pod is slow, and `diff`: each runs a few Traces side by side for a while, and makes one screen of their results.

use std::io::IsTerminal as _;
use std::time::Duration;

use anyhow::{Context as _, bail};
use futures::future::{join_all, try_join_all};
use tracelet_core::api::{Trace, TraceSpec};
use tracelet_core::event::Value;
use tracelet_core::gadgets::{Gadget, Operation, offcpu, profile, walltime};
use tracelet_core::output::profile::FORMAT;
use tracelet_core::output::top::{INTERVAL, MAX_ROWS, STATS};
use tracelet_core::query::WHERE;
use tracelet_core::units::{format_duration, parse_duration};

use super::cluster::{self, Cluster};
use super::lease::{self, Lease};
use super::run::{begin, clean_up, create, failure, new_trace};
use super::target::Target;
use super::watched::Watched;
use crate::render::{Observation, Subject, note, progress_bar};
use crate::signals::Interrupts;
use crate::{Exit, render};

/// How long the Traces outlast a command that is killed.
const KEEPALIVE: Duration = Duration::from_secs(120);
/// One line for the whole run, with a row for each container.
const WHOLE_RUN: [(&str, &str); 3] = [(INTERVAL, "86400"), (MAX_ROWS, "10000"), (WHERE, "level==container")];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    /// The two splits of time, and the stacks that differ the most
    Table,
    /// A differential flame graph
    Svg,
}

#[derive(clap::Args)]
pub struct Diff {
    /// The pod that is slow
    #[arg(value_name = "POD_A", value_parser = pod)]
    sick: String,
    /// A pod to compare it with
    #[arg(value_name = "POD_B", value_parser = pod)]
    healthy: String,
    /// The container to compare [default: the one that stands out in POD_A]
    #[arg(short, long, value_name = "NAME", value_parser = cluster::name)]
    container: Option<String>,
    /// How long to watch
    #[arg(short, long, default_value = "10s", value_parser = span)]
    duration: Duration,
    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Form,
}

pub fn span(text: &str) -> Result<Duration, String> {
    let span: Duration = parse_duration(text)?;
    if (1..=3600).contains(&span.as_secs()) { Ok(span) } else { Err("expected 1s to 1h".into()) }
}

fn pod(text: &str) -> Result<String, String> {
    match text.trim().split_once('/') {
        Some((kind, name)) if ["po", "pod", "pods"].contains(&kind.to_lowercase().as_str()) => cluster::name(name),
        Some(_) => Err("expected a pod's name".into()),
        None => cluster::name(text),
    }
}

pub async fn explain(target: &Target, duration: Duration, cluster: &Cluster) -> anyhow::Result<()> {
    target.check(&walltime::GADGET)?;
    if let Some(absence) = target.absence(cluster).await {
        bail!(absence);
    }
    let (mut observations, mut watcher) = ([Observation::default()], Watcher::new(cluster, duration)?);
    watcher.observe(&[target], &[&profile::GADGET, &offcpu::GADGET, &walltime::GADGET], &mut observations).await?;
    let name: String = target.description(cluster);
    let subject = Subject::of(&name, &observations[0], None).with_context(|| no_container(&name))?;
    render::print(&subject.explanation(duration.as_secs()))?;
    watcher.completeness
}

pub async fn diff(Diff { sick, healthy, container, duration, output }: Diff, cluster: &Cluster) -> anyhow::Result<()> {
    if output == Form::Svg && std::io::stdout().is_terminal() {
        bail!(Exit::Usage("-o svg writes a picture; send it to a file, with > diff.svg".into()));
    }
    let [own, other] = [&sick, &healthy].map(|pod| Target::of_pod(pod, container.clone()));
    let (mut observations, mut watcher) = (<[Observation; 2]>::default(), Watcher::new(cluster, duration)?);
    watcher.observe(&[&own, &other], &[&profile::GADGET, &walltime::GADGET], &mut observations).await?;
    let (first, second) = subjects([&sick, &healthy], &observations)?;
    // All six Traces at once could be more than a node grants a tenant.
    if first.is_more_blocked_than(&second) {
        watcher.observe(&[&own, &other], &[&offcpu::GADGET], &mut observations).await?;
    }
    let (first, second) = subjects([&sick, &healthy], &observations)?;
    render::print(&match output {
        Form::Table => first.comparison(&second, duration.as_secs()),
        Form::Svg => first.differential_flame_graph(&second)?,
    })?;
    watcher.completeness
}

fn subjects<'a>(names: [&'a str; 2], observations: &'a [Observation; 2]) -> anyhow::Result<(Subject<'a>, Subject<'a>)> {
    let first = Subject::of(names[0], &observations[0], None).with_context(|| no_container(names[0]))?;
    let alike = Subject::of(names[1], &observations[1], Some(first.container()));
    let second =
        alike.or_else(|| Subject::of(names[1], &observations[1], None)).with_context(|| no_container(names[1]))?;
    Ok((first, second))
}

fn no_container(name: &str) -> String {
    format!("{name} has no running container that matches")
}

struct Watcher<'a> {
    cluster: &'a Cluster,
    duration: Duration,
    interrupts: Interrupts,
    /// An error if some node is missing from a result.
    completeness: anyhow::Result<()>,
}

impl<'a> Watcher<'a> {
    fn new(cluster: &'a Cluster, duration: Duration) -> anyhow::Result<Self> {
        Ok(Self { cluster, duration, interrupts: Interrupts::catch()?, completeness: Ok(()) })
    }

    /// Runs each gadget on each target, and adds what it saw to that target's observation.
    async fn observe(
        &mut self,
        targets: &[&Target],
        gadgets: &[&Gadget],
        observations: &mut [Observation],
    ) -> anyhow::Result<()> {
        let mut traces: Vec<Trace> = Vec::new();
        for gadget in gadgets {
            for target in targets {
                traces.push(self.manifest(target, gadget).await?);
            }
        }
        let outcome: anyhow::Result<Vec<Watched>> = tokio::select! {
            outcome = record(self.cluster, &traces, self.duration) => outcome,
            () = self.interrupts.next() => Err(Exit::Interrupted.into()),
        };
        join_all(traces.into_iter().map(|trace| async { clean_up(&Watched::new(self.cluster, trace)).await })).await;
        for (index, watched) in outcome?.iter().enumerate() {
            take_in(watched, &mut observations[index % targets.len()])?;
            self.completeness = std::mem::replace(&mut self.completeness, Ok(())).and(watched.completeness());
        }
        Ok(())
    }

    async fn manifest(&self, target: &Target, gadget: &Gadget) -> anyhow::Result<Trace> {
        let mut spec: TraceSpec = target.spec(gadget, self.cluster).await?;
        // An admin's defaults must not change the form of the results.
        let parameters: &[(&str, &str)] = if *gadget == walltime::GADGET { &WHOLE_RUN } else { &[(FORMAT, "json")] };
        spec.parameters = Some(parameters.iter().map(|&(key, value)| (key.into(), value.to_owned().into())).collect());
        lease::make_expire(&mut spec, KEEPALIVE);
        Ok(new_trace(None, gadget, spec, target.trace_namespace(gadget, self.cluster)))
    }
}

/// Each gadget starts after those before it and stops before them, so the last does not measure the others' set-up.
async fn record(cluster: &Cluster, traces: &[Trace], duration: Duration) -> anyhow::Result<Vec<Watched>> {
    let (mut groups, mut leases): (Vec<Vec<Watched>>, Vec<Lease>) = Default::default();
    for alike in traces.chunk_by(|a, b| a.spec.gadget == b.spec.gadget) {
        let mut group: Vec<Watched> = try_join_all(alike.iter().map(|trace| create(cluster, trace))).await?;
        let own: Vec<Lease> = group.iter().map(|watched| Lease::hold(watched, KEEPALIVE)).collect();
        try_join_all(group.iter_mut().zip(&own).map(|(watched, lease)| begin(watched, lease))).await?;
        leases.extend(own);
        groups.push(group);
    }
    note(&format!("Watching for {}...", format_duration(duration)));
    let bar = progress_bar(duration);
    tokio::time::sleep(duration).await;
    drop(bar);
    for group in groups.iter_mut().rev() {
        try_join_all(group.iter_mut().map(stop)).await?;
    }
    Ok(groups.into_iter().flatten().collect())
}

/// An admin's limit on a run's length may have ended it already.
async fn stop(watched: &mut Watched) -> anyhow::Result<()> {
    let outcome: anyhow::Result<()> = watched.operate(Operation::Stop).await;
    outcome.or_else(|error| if watched.trace.is_started() { Err(error) } else { failure(watched) })
}

fn take_in(watched: &Watched, observation: &mut Observation) -> anyhow::Result<()> {
    let (gadget, status) = (watched.trace.spec.gadget.as_str(), watched.status());
    status
        .operation_warning
        .iter()
        .filter(|it| !it.is_empty())
        .for_each(|it| note(&format!("warning: {gadget}: {it}")));
    for line in status.output.as_deref().unwrap_or_default().lines() {
        let result = Value::from_json(line).with_context(|| format!("reading the result of {gadget}"))?;
        let stacks: &mut Vec<Value> =
            if gadget == offcpu::GADGET.name { &mut observation.blocked } else { &mut observation.running };
        stacks.extend_from_slice(result.items());
        observation.rows.extend_from_slice(result.list(STATS));
    }
    Ok(())
}
