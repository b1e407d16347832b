//! Watches this node's Traces, and gives each one a task.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracelet_core::api::{Stored, Trace};
use tracelet_core::apiserver::watch_objects;
use tracelet_engine::{containers, kernel};
use tracing::Instrument;

use super::node::Node;
use super::reconciler::take_output;
use super::{Options, task};

/// Each Trace may carry a mebibyte of output.
const PAGE_SIZE: u32 = 32;
/// Within the 30 s that the kubelet allows by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);
/// The memory that outputs went through is given back after each of these pauses in which no Trace has changed. Some
/// of it is in connections' buffers, until the client has found them idle.
const CALM_SECONDS: [u64; 4] = [5, 60, 60, 60];

/// Serves this node's Traces until `shutdown`, and then stores their results so far. `synced` is
/// called each time the Traces have been listed, and those whose status says `Started` record again.
pub async fn run(options: Options, synced: impl Fn(), shutdown: CancellationToken) {
    let api = Api::<Stored<Trace>>::all(options.client.clone());
    let selection = watcher::Config::default().fields(&format!("spec.node={}", options.node)).page_size(PAGE_SIZE);
    let mut events = std::pin::pin!(watch_objects(api, selection));
    let mut tasks = Tasks {
        node: Node::new(options),
        served: HashMap::new(),
        leaving: HashMap::new(),
        resuming: watch::Sender::new(()),
        has_listed: false,
        shutdown: shutdown.clone(),
    };
    let mut unlisted = HashSet::new();
    let mut listed = false;
    let mut calm: &[u64] = &[];
    loop {
        let pause: u64 = calm.first().copied().unwrap_or_default();
        let event = tokio::select! {
            biased;
            () = shutdown.cancelled() => break,
            () = tasks.resuming.closed(), if listed => {
                listed = false;
                synced();
                continue;
            }
            Some(event) = events.next() => event,
            () = tokio::time::sleep(Duration::from_secs(pause)), if !calm.is_empty() => {
                calm.split_off_first();
                kernel::release_free_memory();
                continue;
            }
        };
        calm = &CALM_SECONDS;
        match event {
            Event::Init => unlisted = tasks.served.keys().cloned().collect(),
            Event::InitApply(Stored(trace)) | Event::Apply(Stored(trace)) => {
                unlisted.remove(&key(&trace));
                tasks.route(trace);
            }
            Event::InitDone => {
                unlisted.drain().for_each(|key| tasks.remove(&key));
                tasks.forget_the_deleted().await;
                listed = true;
            }
            Event::Delete(Stored(trace)) => tasks.remove(&key(&trace)),
        }
        tasks.leaving.retain(|_, task| !task.is_finished());
        tasks.node.options.metrics.traces.set(tasks.served.len() as i64);
    }
    let Tasks { served, leaving, .. } = &mut tasks;
    let all = served.values_mut().map(|served| &mut served.task).chain(leaving.values_mut());
    if tokio::time::timeout(SHUTDOWN_GRACE, futures::future::join_all(all)).await.is_err() {
        tracing::warn!("some Traces' final results could not be written in time");
    }
}

struct Tasks {
    node: Arc<Node>,
    served: HashMap<String, Served>,
    /// Tasks that are detaching. A new Trace of the same name waits for them.
    leaving: HashMap<String, JoinHandle<()>>,
    /// Each task holds a receiver until it has no run left to resume.
    resuming: watch::Sender<()>,
    has_listed: bool,
    shutdown: CancellationToken,
}

struct Served {
    observed: watch::Sender<Trace>,
    task: JoinHandle<()>,
}

impl Tasks {
    fn route(&mut self, mut trace: Trace) {
        let key = key(&trace);
        if trace.spec.node != self.node.options.node {
            return self.remove(&key);
        }
        take_output(&mut trace);
        if let Some(served) = self.served.get(&key)
            && served.observed.borrow().uid() == trace.uid()
            && !served.task.is_finished()
        {
            served.observed.send_replace(trace);
            return;
        }
        self.remove(&key);
        let predecessor = self.leaving.remove(&key);
        let (observed, receiver) = watch::channel(trace);
        let (node, resuming, shutdown) = (self.node.clone(), self.resuming.subscribe(), self.shutdown.clone());
        let serve = async move {
            let stale = predecessor.is_some();
            if let Some(predecessor) = predecessor {
                let _ = predecessor.await;
            }
            task::serve(node, receiver, stale, resuming, shutdown).await;
        };
        let task = tokio::spawn(serve.instrument(tracing::info_span!("trace", name = key)));
        self.served.insert(key, Served { observed, task });
    }

    /// Removes what an earlier agent kept for Traces that were deleted, or moved to another node, while none ran.
    async fn forget_the_deleted(&mut self) {
        let Some(pins) = self.node.options.tracer.pins().filter(|_| !std::mem::replace(&mut self.has_listed, true))
        else {
            return;
        };
        let uids: HashSet<String> = self.served.values().filter_map(|served| served.observed.borrow().uid()).collect();
        for run in pins.runs().into_iter().filter(|run| run != containers::KEPT_AS && !uids.contains(run)) {
            self.node.forget(run).await;
        }
    }

    fn remove(&mut self, key: &str) {
        if let Some((key, served)) = self.served.remove_entry(key) {
            self.leaving.insert(key, served.task);
        }
    }
}

fn key(trace: &Trace) -> String {
    format!("{}/{}", trace.namespace().unwrap_or_default(), trace.name_any())
}
