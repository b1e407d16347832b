//! `objectsnoop`: what changed in the cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use crate::gadgets::{Field, Gadget, Scope};
use crate::output::json::{Object, Word};
use crate::output::{Output, Source};

pub const GADGET: Gadget = Gadget {
    name: "objectsnoop",
    summary: "Kubernetes objects as they are created, changed and deleted.",
    notes: "It reads metadata only, and never shows labels or annotations. It watches every kind that the agent may \
        list and watch, but for the GadgetConfig's `excludedKinds`, and names the others in a warning. Apply \
        `deploy/objectsnoop-rbac.yaml` to let it see more. New kinds are found within 10 s.",
    scope: Scope::Cluster,
    uses_ring: false,
    // A connection for each kind, and the queue.
    recorder_bytes: 32 << 20,
    fields: &[
        Field::new("operation", "`created`, `changed` or `deleted`").column(9),
        Field::new("apiVersion", "The kind's group and preferred version"),
        Field::new("kind", "The object's kind").column(20),
        Field::new("namespace", "The object's namespace").column(16),
        Field::new("name", "The object's name").column(32),
        Field::new("generation", "`metadata.generation`, for kinds that have one").column(10),
        Field::new("manager", "The field manager that wrote last; several, with commas, if in the same second")
            .column(24),
    ],
    ..Gadget::EVENTS
};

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
    fn write(&self, object: &mut Object<'_>) {
        object
            .put("operation", Word(self.operation))
            .put("apiVersion", &self.api_version)
            .put("kind", &self.kind)
            .put_some("namespace", &self.namespace)
            .put("name", &self.name)
            .put_some("generation", self.generation)
            .put_some("manager", &self.manager);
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
            output.event(source, change.time, |object| change.write(object));
        }
        output.lose(self.health.lost.swap(0, Ordering::Relaxed));
        match self.health.warning.lock().clone() {
            Some(warning) => output.warn("kinds", warning),
            None => output.clear_warning("kinds"),
        }
        output.flush();
    }
}

/// Each record is a change's API version, kind, namespace, name, generation and manager, between spaces.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    for record in records {
        let text = String::from_utf8_lossy(record);
        let mut words = text.split(' ');
        let [api_version, kind, namespace, name, generation, manager] =
            [(); 6].map(|()| words.next().unwrap_or_default().to_owned());
        let generation: i64 = generation.parse().unwrap_or_default();
        let change = Change { time: 0, operation: "changed", api_version, kind, namespace, name, generation, manager };
        output.event(source, change.time, |object| change.write(object));
    }
}
