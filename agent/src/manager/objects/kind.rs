//! Watches the metadata of one kind, from now on.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, PartialObjectMeta, WatchEvent, WatchParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracelet_core::backoff::Backoff;
use tracelet_engine::containers::Kind;
use tracelet_engine::kernel::clock;
use tracelet_engine::tracer::{Change, FeedHealth};

const OBJECTS_PER_PAGE: u32 = 200;
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Opening,
    Watching,
    WatchingAfterGap,
    Forbidden,
    Failing,
}

#[derive(Clone)]
pub struct Outlet {
    pub changes: SyncSender<Change>,
    pub health: Arc<FeedHealth>,
    pub progress_made: Arc<Notify>,
}

pub struct KindWatch {
    api: Api<PartialObjectMeta<DynamicObject>>,
    resource: ApiResource,
    outlet: Outlet,
    pub progress: Arc<Mutex<Progress>>,
    /// Every change up to this version has been reported.
    version: Option<String>,
    had_gap: bool,
}

impl KindWatch {
    pub fn new(client: Client, kind: &Kind, outlet: Outlet) -> Self {
        Self {
            api: Api::all_with(client, &kind.resource),
            resource: kind.resource.clone(),
            outlet,
            progress: Arc::new(Mutex::new(Progress::Opening)),
            version: None,
            had_gap: false,
        }
    }

    /// For a kind that did not exist at `new_since`, objects made since then are reported as created.
    pub async fn run(mut self, mut new_since: Option<Timestamp>) {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
        loop {
            match self.follow(&mut new_since).await {
                Ok(()) => backoff.reset(),
                // The server no longer has the history from `version` on.
                Err(kube::Error::Api(status)) if status.code == 410 => (self.version, self.had_gap) = (None, true),
                Err(kube::Error::Api(status)) if status.code == 403 => {
                    // An API server that has just started may say this too, and changes are then missed.
                    self.had_gap |= self.version.take().is_some();
                    self.report(Progress::Forbidden);
                    tokio::time::sleep(FORBIDDEN_PAUSE).await;
                }
                Err(error) => {
                    tracing::debug!(kind = self.resource.kind, %error, "cannot watch a kind; retrying");
                    self.report(Progress::Failing);
                }
            }
            tokio::time::sleep(backoff.fail()).await;
        }
    }

    async fn follow(&mut self, new_since: &mut Option<Timestamp>) -> kube::Result<()> {
        if self.version.is_none() {
            self.version = self.catch_up(*new_since).await?;
            *new_since = None;
        }
        let version = self.version.as_deref().unwrap_or_default();
        let mut events = self.api.watch(&WatchParams::default(), version).await?.boxed();
        self.report(if self.had_gap { Progress::WatchingAfterGap } else { Progress::Watching });
        while let Some(event) = events.next().await {
            let (operation, object) = match event {
                Ok(WatchEvent::Added(object)) => ("created", object),
                Ok(WatchEvent::Modified(object)) => ("changed", object),
                Ok(WatchEvent::Deleted(object)) => ("deleted", object),
                Ok(WatchEvent::Bookmark(bookmark)) => {
                    self.version = Some(bookmark.metadata.resource_version);
                    continue;
                }
                Ok(WatchEvent::Error(status)) => return Err(kube::Error::Api(status.boxed())),
                Err(kube::Error::SerdeError(_)) => {
                    self.outlet.health.lost.fetch_add(1, Ordering::Relaxed);
                    continue;
                }
                Err(error) => return Err(error),
            };
            self.version.clone_from(&object.metadata.resource_version);
            self.emit(operation, object.metadata);
        }
        Ok(())
    }

    /// Returns the version to watch from. For a known kind, one object's page tells it.
    async fn catch_up(&self, new_since: Option<Timestamp>) -> kube::Result<Option<String>> {
        let mut params = ListParams::default().limit(if new_since.is_some() { OBJECTS_PER_PAGE } else { 1 });
        loop {
            let page = self.api.list(&params).await?;
            for object in page.items {
                let created = object.metadata.creation_timestamp.as_ref();
                if new_since.zip(created).is_some_and(|(since, created)| created.0.as_second() >= since.as_second()) {
                    self.emit("created", object.metadata);
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| new_since.is_some() && !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    fn emit(&self, operation: &'static str, metadata: ObjectMeta) {
        let change = Change {
            time: clock::since_boot(),
            operation,
            api_version: self.resource.api_version.clone(),
            kind: self.resource.kind.clone(),
            // Nothing records who deleted an object.
            manager: if operation == "deleted" { String::new() } else { last_managers(&metadata) },
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
        };
        if self.outlet.changes.try_send(change).is_err() {
            self.outlet.health.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn report(&self, progress: Progress) {
        if std::mem::replace(&mut *self.progress.lock(), progress) != progress {
            self.outlet.progress_made.notify_one();
        }
    }
}

/// Entries are timed to the second, so there may be a tie.
fn last_managers(metadata: &ObjectMeta) -> String {
    let entries = metadata.managed_fields.as_deref().unwrap_or_default();
    let latest = entries.iter().map(|entry| &entry.time).max();
    let last = entries.iter().filter(|entry| Some(&entry.time) == latest);
    let mut managers: Vec<&str> = last.filter_map(|entry| entry.manager.as_deref()).collect();
    managers.sort_unstable();
    managers.dedup();
    managers.join(",")
}
