//! One Trace as it changes, and asking it for operations.

use std::time::Duration;

use anyhow::{Context as _, bail};
use futures::StreamExt as _;
use futures::stream::BoxStream;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt as _};
use serde_json::{Value, json};
use tracelet_core::api::{NodeSummary, OPERATION_ANNOTATION, Stored, Trace, TraceStatus, VALID};
use tracelet_core::apiserver::watch_objects;
use tracelet_core::gadgets::{Operation, find_gadget};

use super::cluster::{Cluster, FIELD_MANAGER};
use crate::Exit;
use crate::arguments::with_hint;
use crate::render::note;

/// After this long without an answer, the user is told what is being waited for.
const SUSPENSE: Duration = Duration::from_secs(20);

pub struct Watched {
    pub cluster: Cluster,
    pub api: Api<Stored<Trace>>,
    /// The newest version, which always has a status.
    pub trace: Trace,
    events: BoxStream<'static, Event<Stored<Trace>>>,
    /// Whether the listing that is under way has had the Trace.
    listed: bool,
}

/// An operation that was asked for.
#[derive(Clone, Copy)]
pub struct Ticket {
    count: u64,
    /// The spec's generation at that time. An error about an earlier spec does not answer the operation.
    pub generation: Option<i64>,
}

impl Ticket {
    /// For the operation in this Trace's annotation.
    pub fn of(trace: &Trace) -> Self {
        let done = trace.status.as_ref().map_or(0, TraceStatus::acknowledged);
        let count = done.saturating_add(1 + u64::from(trace.pending_operation().is_some()));
        Self { count, generation: trace.metadata.generation }
    }

    /// Whether the operation has been carried out, or cannot be until someone mends the Trace or its node.
    pub fn is_answered(self, trace: &Trace) -> bool {
        let Some(status) = &trace.status else { return false };
        let refusal = status.conditions.get(VALID).filter(|valid| valid.status == "False");
        let is_current = status.observed_generation >= self.generation && !trace.is_started();
        // The leader gives up on a busy node sooner than `--timeout` may, and takes in its answer when it comes.
        let is_awaited = |nodes: &NodeSummary| nodes.ready == 0 && nodes.failed.is_empty() && !nodes.silent.is_empty();
        let is_done: bool = status.acknowledged() >= self.count && !status.nodes.as_ref().is_some_and(is_awaited);
        is_done || refusal.is_some_and(|why| is_current || why.reason == "NoAgent")
    }
}

pub async fn merge(api: &Api<Stored<Trace>>, name: &str, patch: Value) -> kube::Result<Trace> {
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    Ok(api.patch(name, &params, &Patch::Merge(patch)).await?.0)
}

impl Watched {
    pub fn new(cluster: &Cluster, trace: Trace) -> Self {
        let api = cluster.traces(&trace.namespace().unwrap_or_default());
        let only_it = watcher::Config::default().fields(&format!("metadata.name={}", trace.name_any()));
        let events = watch_objects(api.clone(), only_it).boxed();
        Self { cluster: cluster.clone(), api, trace, events, listed: false }
    }

    pub async fn named(cluster: &Cluster, name: &str) -> anyhow::Result<Self> {
        let found = cluster.ask_traces(cluster.traces(&cluster.namespace).get(name)).await;
        Ok(Self::new(cluster, found.with_context(|| format!("in namespace {}", cluster.namespace))?.0))
    }

    pub fn status(&self) -> &TraceStatus {
        static NONE: std::sync::LazyLock<TraceStatus> = std::sync::LazyLock::new(TraceStatus::default);
        self.trace.status.as_ref().unwrap_or(&NONE)
    }

    /// Waits for a newer version, and fails once the Trace is gone. Nothing is lost if it is cancelled.
    pub async fn changed(&mut self) -> anyhow::Result<()> {
        loop {
            match self.events.next().await {
                Some(Event::Init) => self.listed = false,
                Some(Event::InitDone) if self.listed => {}
                Some(Event::InitApply(Stored(trace)) | Event::Apply(Stored(trace)))
                    if trace.uid() == self.trace.uid() =>
                {
                    (self.trace, self.listed) = (trace, true);
                    return Ok(());
                }
                _ => bail!("Trace {} was deleted", self.trace.name_any()),
            }
        }
    }

    pub async fn ask(&self, operation: Operation) -> anyhow::Result<Ticket> {
        let annotations = json!({ OPERATION_ANNOTATION: operation.as_str() });
        let patch = json!({ "metadata": { "uid": self.trace.uid(), "annotations": annotations } });
        Ok(Ticket::of(&self.cluster.ask_traces(merge(&self.api, &self.trace.name_any(), patch)).await?))
    }

    /// Fails if the operation did.
    pub async fn answer(&mut self, ticket: Ticket) -> anyhow::Result<()> {
        let (cluster, name) = (self.cluster.clone(), self.trace.name_any());
        let answered = async {
            while !ticket.is_answered(&self.trace) {
                self.changed().await?;
            }
            anyhow::Ok(())
        };
        let remind = async {
            tokio::time::sleep(SUSPENSE).await;
            note("Waiting for the agents to answer...");
            std::future::pending().await
        };
        let either = async {
            tokio::select! { outcome = answered => outcome, never = remind => never }
        };
        cluster.within(|| unanswered(&name), either).await??;
        self.outcome()
    }

    pub async fn operate(&mut self, operation: Operation) -> anyhow::Result<()> {
        let ticket = self.ask(operation).await?;
        self.answer(ticket).await
    }

    /// The error that the Trace reports, if any.
    pub fn outcome(&self) -> anyhow::Result<()> {
        match self.status().operation_error.as_deref() {
            Some(error) if !error.is_empty() => {
                bail!(find_gadget(&self.trace.spec.gadget).map_or_else(|_| error.into(), |it| with_hint(it, error)))
            }
            _ => Ok(()),
        }
    }

    /// Fails, with an exit code of its own, if some nodes are missing from the result.
    pub fn completeness(&self) -> anyhow::Result<()> {
        let Some(nodes) = &self.status().nodes else { return Ok(()) };
        let failed = nodes.failed.iter().map(|node| format!("{}: {}", node.name, node.error));
        let missing: Vec<String> = failed.chain(nodes.silent.iter().map(|node| format!("{node}: no answer"))).collect();
        match missing.as_slice() {
            [] => Ok(()),
            [only] => bail!(Exit::Partial(only.clone())),
            [first, others @ ..] => bail!(Exit::Partial(format!("{first}; and {} more nodes", others.len()))),
        }
    }
}

pub fn unanswered(name: &str) -> String {
    format!("no agent answered for Trace {name}; `kubectl tracelet doctor` may say why")
}
