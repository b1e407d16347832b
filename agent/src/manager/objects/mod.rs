//! Watches every kind for `objectsnoop`, on whichever node runs it.
//!
//! Discovery is repeated, and each wanted kind has one task. No object is remembered.

mod kind;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use anyhow::Context as _;
use jiff::Timestamp;
use kind::{KindWatch, Outlet, Progress};
use kube::Client;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracelet_core::config::Config;
use tracelet_engine::containers::{Catalog, Discovery, Kind};
use tracelet_engine::tracer::{Feed, FeedHealth, ObjectSource};

const QUEUED_CHANGES: usize = 4096;
const DISCOVER_EVERY: Duration = Duration::from_secs(10);
/// A kind that takes longer to answer does not hold up the start.
const START_WITHIN: Duration = Duration::from_secs(15);
const MAX_KINDS: usize = 512;
const NAMED_KINDS: usize = 100;
/// This group serves the same Events as the core group, so watching it would report each twice.
const EVENTS_GROUP: &str = "events.k8s.io";

#[derive(Clone)]
pub struct ObjectWatcher {
    client: Client,
    discovery: Discovery,
    config: watch::Receiver<Arc<Config>>,
    runtime: Handle,
}

impl ObjectWatcher {
    /// The watches will run on the current runtime.
    pub fn new(client: Client, discovery: Discovery, config: watch::Receiver<Arc<Config>>) -> Self {
        Self { client, discovery, config, runtime: Handle::current() }
    }
}

impl ObjectSource for ObjectWatcher {
    fn subscribe(&self) -> anyhow::Result<Feed> {
        let (sender, changes) = sync_channel(QUEUED_CHANGES);
        let (health, cancel) = (Arc::<FeedHealth>::default(), CancellationToken::new());
        let (send_started, started) = oneshot::channel();
        let outlet = Outlet { changes: sender, health: health.clone(), progress_made: Arc::default() };
        let watches = Watches { source: self.clone(), outlet, tasks: JoinSet::new(), kinds: BTreeMap::new() };
        self.runtime.spawn(cancel.clone().run_until_cancelled_owned(watches.run(send_started)));
        let feed = Feed { changes, health, watches: cancel.drop_guard() };
        started.blocking_recv()?.context("API discovery failed")?;
        Ok(feed)
    }
}

struct Watches {
    source: ObjectWatcher,
    outlet: Outlet,
    tasks: JoinSet<()>,
    /// By group and plural.
    kinds: BTreeMap<(String, String), Watched>,
}

struct Watched {
    kind: Kind,
    task: AbortHandle,
    progress: Arc<parking_lot::Mutex<Progress>>,
}

fn key(kind: &Kind) -> (String, String) {
    (kind.resource.group.clone(), kind.resource.plural.clone())
}

impl Watches {
    async fn run(mut self, started: oneshot::Sender<kube::Result<()>>) {
        let mut discovered_at = Timestamp::now();
        let mut catalog = match self.source.discovery.refresh().await {
            Ok(catalog) => catalog,
            Err(error) => return drop(started.send(Err(error))),
        };
        let mut left_out = self.adjust(&catalog, &catalog, discovered_at);
        let mut started = Some(started);
        let mut wake = Instant::now() + START_WITHIN;
        loop {
            *self.outlet.health.warning.lock() = self.warning(&catalog, left_out);
            let opening = self.kinds.values().any(|watched| *watched.progress.lock() == Progress::Opening);
            if let Some(started) = started.take_if(|_| !opening || Instant::now() >= wake) {
                drop(started.send(Ok(())));
                wake = Instant::now() + DISCOVER_EVERY;
            }
            tokio::select! {
                () = self.outlet.progress_made.notified() => continue,
                Some(_) = self.tasks.join_next() => continue,
                Ok(()) = self.source.config.changed() => {}
                () = sleep_until(wake) => if started.is_some() { continue },
            }
            let asked_at = Timestamp::now();
            let latest = self.source.discovery.refresh().await;
            left_out = self.adjust(&catalog, latest.as_ref().unwrap_or(&catalog), discovered_at);
            if let Ok(latest) = latest {
                (catalog, discovered_at) = (latest, asked_at);
            }
            wake = Instant::now() + DISCOVER_EVERY;
        }
    }

    /// Starts and stops watches. Returns how many kinds are over the limit.
    fn adjust(&mut self, earlier: &Catalog, latest: &Catalog, earlier_at: Timestamp) -> usize {
        let config = self.source.config.borrow().clone();
        let is_wanted = |kind: &Kind| {
            let excluded = config.excluded_kinds.iter().any(|name| kind.is_called(name));
            kind.watchable && !excluded && kind.resource.group != EVENTS_GROUP
        };
        self.kinds.retain(|(group, _), Watched { kind, task, .. }| {
            let stays = is_wanted(kind) && (latest.kinds.contains(kind) || latest.failed_groups.contains(group));
            if !stays {
                task.abort();
            }
            stays
        });
        let mut left_out = 0;
        for kind in latest.kinds.iter().filter(|kind| is_wanted(kind)) {
            if self.kinds.contains_key(&key(kind)) {
                continue;
            }
            if self.kinds.len() >= MAX_KINDS {
                left_out += 1;
                continue;
            }
            let is_new = !earlier.kinds.iter().any(|known| key(known) == key(kind));
            let watch = KindWatch::new(self.source.client.clone(), kind, self.outlet.clone());
            let progress = watch.progress.clone();
            let task = self.tasks.spawn(watch.run(is_new.then_some(earlier_at)));
            self.kinds.insert(key(kind), Watched { kind: kind.clone(), task, progress });
        }
        left_out
    }

    fn warning(&self, catalog: &Catalog, left_out: usize) -> Option<String> {
        let kinds = |wanted: &[Progress]| -> BTreeSet<&str> {
            let matching = self.kinds.values().filter(|watched| wanted.contains(&watched.progress.lock()));
            matching.map(|watched| watched.kind.resource.kind.as_str()).collect()
        };
        let topics = [
            ("May not read these kinds (see deploy/objectsnoop-rbac.yaml)", kinds(&[Progress::Forbidden])),
            ("Cannot watch these kinds yet", kinds(&[Progress::Opening, Progress::Failing])),
            ("Missed some changes of these kinds", kinds(&[Progress::WatchingAfterGap])),
            ("These API groups do not answer", catalog.failed_groups.iter().map(String::as_str).collect()),
        ];
        let sentence = |(text, names): &(&str, BTreeSet<&str>)| {
            let more = if names.len() > NAMED_KINDS { " and more" } else { "" };
            format!("{text}: {}{more}", names.iter().take(NAMED_KINDS).copied().collect::<Vec<_>>().join(", "))
        };
        let mut sentences: Vec<_> = topics.iter().filter(|(_, names)| !names.is_empty()).map(sentence).collect();
        if left_out > 0 {
            sentences.push(format!("{left_out} kinds are over the limit of {MAX_KINDS}"));
        }
        Some(sentences.join("; ")).filter(|text| !text.is_empty())
    }
}
