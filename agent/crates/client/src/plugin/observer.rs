//! Runs a few Traces side by side for a while, and gathers their results.

use std::time::Duration;

use anyhow::Context as _;
use futures::future::{join_all, try_join_all};
use tracelet_core::api::{Trace, TraceSpec};
use tracelet_core::event::Value;
use tracelet_core::gadgets::{Gadget, Operation, offcpu, walltime};
use tracelet_core::messages::NO_ROOM;
use tracelet_core::output::profile::FORMAT;
use tracelet_core::output::top::{INTERVAL, MAX_ROWS, STATS};
use tracelet_core::query::WHERE;
use tracelet_core::units::format_duration;

use super::cluster::Cluster;
use super::lease::{self, Lease};
use super::run::{begin, clean_up, create, failure, new_trace};
use super::target::Target;
use super::watched::Watched;
use crate::Exit;
use crate::render::{Observation, note, progress_bar};
use crate::signals::Interrupts;

/// How long the Traces outlast a command that is killed.
const KEEPALIVE: Duration = Duration::from_secs(120);
/// One line for the whole run, with a row for each container.
const WHOLE_RUN: [(&str, &str); 3] = [(INTERVAL, "86400"), (MAX_ROWS, "10000"), (WHERE, "level==container")];

pub struct Observer<'a> {
    cluster: &'a Cluster,
    duration: Duration,
    interrupts: Interrupts,
    /// The most Traces to run together. It is halved each time that a node has no room for them.
    at_once: usize,
    /// An error if some node is missing from a result.
    pub completeness: anyhow::Result<()>,
}

impl<'a> Observer<'a> {
    pub fn new(cluster: &'a Cluster, duration: Duration) -> anyhow::Result<Self> {
        Ok(Self { cluster, duration, interrupts: Interrupts::catch()?, at_once: usize::MAX, completeness: Ok(()) })
    }

    /// Runs each gadget on each target, and adds what it saw to that target's observation.
    pub async fn observe(
        &mut self,
        targets: &[&Target],
        gadgets: &[&Gadget],
        observations: &mut [Observation],
    ) -> anyhow::Result<()> {
        let (mut done, all): (usize, usize) = (0, gadgets.len() * targets.len());
        while done < all {
            let mut traces: Vec<Trace> = Vec::new();
            for index in (done..all).take(self.at_once) {
                traces.push(self.manifest(targets[index % targets.len()], gadgets[index / targets.len()]).await?);
            }
            let Some(results) = self.watch(&traces).await? else {
                self.at_once = traces.len().div_ceil(2);
                note(&format!("A node has no room for {} Traces at once, so they take turns.", traces.len()));
                continue;
            };
            for watched in &results {
                take_in(watched, &mut observations[done % targets.len()])?;
                self.completeness = std::mem::replace(&mut self.completeness, Ok(())).and(watched.completeness());
                done += 1;
            }
        }
        Ok(())
    }

    async fn watch(&mut self, traces: &[Trace]) -> anyhow::Result<Option<Vec<Watched>>> {
        let outcome: anyhow::Result<Option<Vec<Watched>>> = tokio::select! {
            outcome = record(self.cluster, traces, self.duration) => outcome,
            () = self.interrupts.next() => Err(Exit::Interrupted.into()),
        };
        join_all(traces.iter().map(|trace| async { clean_up(&Watched::new(self.cluster, trace.clone())).await })).await;
        outcome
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
/// Gives `None` if a node has no room for them all, and fewer might fit.
async fn record(cluster: &Cluster, traces: &[Trace], duration: Duration) -> anyhow::Result<Option<Vec<Watched>>> {
    let (mut groups, mut leases): (Vec<Vec<Watched>>, Vec<Lease>) = Default::default();
    for alike in traces.chunk_by(|a, b| a.spec.gadget == b.spec.gadget) {
        let mut group: Vec<Watched> = try_join_all(alike.iter().map(|trace| create(cluster, trace))).await?;
        let own: Vec<Lease> = group.iter().map(|watched| Lease::hold(watched, KEEPALIVE)).collect();
        let starts: Vec<anyhow::Result<()>> =
            join_all(group.iter_mut().zip(&own).map(|(watched, lease)| begin(watched, lease))).await;
        let is_crowded: bool = traces.len() > 1 && group.iter().any(lacks_room);
        leases.extend(own);
        groups.push(group);
        if is_crowded {
            // A deletion is not answered, so only a stop tells when the room is free again.
            try_join_all(groups.iter_mut().flatten().filter(|watched| watched.trace.is_started()).map(stop)).await?;
            return Ok(None);
        }
        starts.into_iter().collect::<anyhow::Result<()>>()?;
    }
    note(&format!("Watching for {}...", format_duration(duration)));
    let bar = progress_bar(duration);
    tokio::time::sleep(duration).await;
    drop(bar);
    for group in groups.iter_mut().rev() {
        try_join_all(group.iter_mut().map(stop)).await?;
    }
    Ok(Some(groups.into_iter().flatten().collect()))
}

fn lacks_room(watched: &Watched) -> bool {
    let of_nodes = watched.status().nodes.iter().flat_map(|nodes| &nodes.failed).map(|node| &node.error);
    watched.status().operation_error.iter().chain(of_nodes).any(|error| error.contains(NO_ROOM))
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
