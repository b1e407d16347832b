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

pub struct Change {
    /// When the agent heard of it, on the probes' clock.
    pub time: u64,
    pub operation: &'static str,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub generation: i64,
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

pub trait ObjectSource: Send + Sync {
    /// Blocks until the watches are in place.
    fn subscribe(&self) -> anyhow::Result<Feed>;
}

/// Dropping it ends the watches.
pub struct Feed {
    pub changes: Receiver<Change>,
    pub health: Arc<FeedHealth>,
    pub watches: DropGuard,
}

#[derive(Default)]
pub struct FeedHealth {
    /// Changes that overflowed the queue, or could not be read.
    pub lost: AtomicU64,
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
