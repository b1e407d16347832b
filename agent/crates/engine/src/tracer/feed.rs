//! Changes to Kubernetes objects, for a gadget that has no probe.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;
use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::objectsnoop::{API_VERSION, GENERATION, KIND, MANAGER, NAME, NAMESPACE, OPERATION};

use crate::output::{Output, Source};

/// One change to a Kubernetes object.
pub struct Change {
    /// When the agent heard of it, on the probes' clock.
    pub time: u64,
    /// Whether the object was created, updated or deleted.
    pub operation: &'static str,
    /// The object's group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, which is empty for a cluster-scoped object.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its `metadata.generation`, or 0 if it has none.
    pub generation: i64,
    /// The field manager that wrote to it last, or empty if that is not known.
    pub manager: String,
}

impl Change {
    pub(crate) fn write(&self, event: &mut Event<'_>) {
        event
            .put(OPERATION, Word(self.operation))
            .put(API_VERSION, &self.api_version)
            .put(KIND, &self.kind)
            .put_some(NAMESPACE, &self.namespace)
            .put(NAME, &self.name)
            .put_some(GENERATION, self.generation)
            .put_some(MANAGER, &self.manager);
    }
}

/// Watches the cluster's objects for a run.
pub trait ObjectSource: Send + Sync {
    /// Blocks until the watches are in place.
    fn subscribe(&self) -> anyhow::Result<Feed>;
}

/// Dropping it ends the watches.
pub struct Feed {
    /// The changes, in a bounded queue.
    pub changes: Receiver<Change>,
    /// What the watches could not deliver.
    pub health: Arc<FeedHealth>,
    /// Cancels the watches when it is dropped.
    pub watches: DropGuard,
}

/// What a feed's watches report about themselves.
#[derive(Default)]
pub struct FeedHealth {
    /// Changes that overflowed the queue, or could not be read.
    pub lost: AtomicU64,
    /// Becomes the run's warning, such as for kinds that cannot be watched.
    pub warning: Mutex<Option<String>>,
}

impl Feed {
    /// Moves up to `limit` changes to `output`.
    pub fn drain(&self, source: &Source, output: &mut Output, limit: usize) {
        for change in self.changes.try_iter().take(limit) {
            output.event(source, change.time, |event| change.write(event));
        }
        output.lose(self.health.lost.swap(0, Ordering::Relaxed));
        match self.health.warning.lock().clone() {
            Some(warning) => output.warn("kinds", warning),
            None => output.clear_warning("kinds"),
        }
        output.flush();
    }
}
