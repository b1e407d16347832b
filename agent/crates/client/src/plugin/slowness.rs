//! Why a pod is slow, and `diff`: each makes one screen of what a few gadgets saw.

use std::io::IsTerminal as _;
use std::time::Duration;

use anyhow::{Context as _, bail};
use tracelet_core::gadgets::{offcpu, profile, walltime};
use tracelet_core::units::parse_duration;

use super::cluster::{self, Cluster};
use super::observer::Observer;
use super::target::Target;
use crate::render::{Observation, Subject};
use crate::{Exit, render};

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
    let (mut observations, mut observer) = ([Observation::default()], Observer::new(cluster, duration)?);
    observer.observe(&[target], &[&profile::GADGET, &offcpu::GADGET, &walltime::GADGET], &mut observations).await?;
    let name: String = target.description(cluster);
    let subject = Subject::of(&name, &observations[0], None).with_context(|| no_container(&name))?;
    render::print(&subject.explanation(duration.as_secs()))?;
    observer.completeness
}

pub async fn diff(Diff { sick, healthy, container, duration, output }: Diff, cluster: &Cluster) -> anyhow::Result<()> {
    if output == Form::Svg && std::io::stdout().is_terminal() {
        bail!(Exit::Usage("-o svg writes a picture; send it to a file, with > diff.svg".into()));
    }
    let [own, other] = [&sick, &healthy].map(|pod| Target::of_pod(pod, container.clone()));
    let (mut observations, mut observer) = (<[Observation; 2]>::default(), Observer::new(cluster, duration)?);
    observer.observe(&[&own, &other], &[&profile::GADGET, &walltime::GADGET], &mut observations).await?;
    let (first, second) = subjects([&sick, &healthy], &observations)?;
    // All six Traces at once could be more than a node grants a tenant.
    if first.is_more_blocked_than(&second) {
        observer.observe(&[&own, &other], &[&offcpu::GADGET], &mut observations).await?;
    }
    let (first, second) = subjects([&sick, &healthy], &observations)?;
    render::print(&match output {
        Form::Table => first.comparison(&second, duration.as_secs()),
        Form::Svg => first.differential_flame_graph(&second)?,
    })?;
    observer.completeness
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
