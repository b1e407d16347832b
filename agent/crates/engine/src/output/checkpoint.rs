//! An [`Output`]'s part in its run's checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracelet_core::api::Counts;
use tracelet_core::containers::Container;
use tracelet_core::event::Value;

use super::account::Account;
use super::lines::{BATCH_BYTES, Batch};
use super::sink::Sink;
use super::{Extent, Output, Resource, Restorer, Saver};

#[derive(Serialize, Deserialize)]
struct Saved {
    account: Account,
    skipped: u64,
    answer: Option<String>,
    has_answer: bool,
    warnings: BTreeMap<String, String>,
    resources: Vec<SavedResource>,
    has_status_lines: bool,
    /// The current interval of a run with `by`.
    #[serde(default)]
    groups: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedResource {
    /// The group, the kind and the annotations' prefix.
    names: [String; 3],
    container: Arc<Container>,
    spec: serde_json::Value,
}

impl Output {
    /// From now on lines wait for [`Self::flush`], so that each write can go with a checkpoint. A checkpoint of
    /// `checkpoint_bytes` is made for no fewer bytes of lines, unless it is due anyway.
    pub(crate) fn hold_lines(&mut self, checkpoint_bytes: usize) {
        self.full_bytes = checkpoint_bytes.max(BATCH_BYTES);
        if let Sink::Lines(batch) = &mut self.sink {
            batch.is_held = true;
        }
    }

    #[inline]
    fn batch(&self) -> Option<&Batch> {
        if let Sink::Lines(batch) = &self.sink { Some(batch) } else { None }
    }

    pub(crate) fn has_waiting_lines(&self) -> bool {
        self.batch().is_some_and(|batch| batch.waiting_bytes() > 0)
    }

    /// Whether the caller should flush before it hands over more.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.batch().is_some_and(|batch| batch.waiting_bytes() >= self.full_bytes)
    }

    /// See [`LineSink::has_room`](super::LineSink::has_room).
    pub(crate) fn has_room(&self) -> bool {
        self.batch().is_none_or(|batch| batch.sink.has_room())
    }

    /// Where the next flush will write.
    pub(crate) fn next_write(&mut self) -> Option<Extent> {
        let Sink::Lines(batch) = &mut self.sink else { return None };
        let bytes: usize = batch.waiting_bytes();
        if bytes > 0 { batch.sink.extent_of_next(bytes) } else { None }
    }

    /// See [`LineSink::settle`](super::LineSink::settle).
    pub(crate) fn settle(&mut self, write: Extent) -> bool {
        if let Sink::Lines(batch) = &mut self.sink { batch.sink.settle(write) } else { true }
    }

    /// What the sink has lost by failed writes.
    pub(crate) fn lost_in_writing(&self) -> u64 {
        self.batch().map_or(0, |batch| batch.counts.lost)
    }

    /// Saves it as it will be after the next flush.
    pub(crate) fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        let mut account: Account = self.account.clone();
        account.add(self.batch().map_or(Counts::default(), Batch::counts_after_flush));
        let resource = |resource: &Resource| SavedResource {
            names: [resource.group, resource.kind, resource.annotation_prefix].map(String::from),
            container: Arc::clone(&resource.container),
            spec: resource.spec.clone(),
        };
        saver.put(&Saved {
            account,
            skipped: self.skipped,
            answer: self.answer.clone(),
            has_answer: self.has_answer,
            warnings: self.warnings.clone(),
            resources: self.resources.iter().map(resource).collect(),
            has_status_lines: self.is_status(),
            groups: self.query().grouping.as_ref().map(|grouping| self.groups.saved(grouping)),
        })?;
        if let Sink::Status(lines) = &self.sink { lines.save(saver) } else { Ok(()) }
    }

    /// After an error it is as it was.
    pub(crate) fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        let Saved { account, skipped, answer, has_answer, warnings, resources, has_status_lines, groups } =
            restorer.take()?;
        anyhow::ensure!(has_status_lines == self.is_status(), "it is of another output mode");
        if let Sink::Status(lines) = &mut self.sink {
            lines.restore(restorer)?;
        }
        let resource = |SavedResource { names, container, spec }| {
            // The released type wants static names. This happens once for each restart, to a bounded list.
            let [group, kind, annotation_prefix] = names.map(|name| &*name.leak());
            Resource { group, kind, container, annotation_prefix, spec }
        };
        self.resources = resources.into_iter().map(resource).collect();
        (self.account, self.skipped, self.warnings) = (account, skipped, warnings);
        (self.answer, self.has_answer) = (answer, has_answer);
        groups.iter().flat_map(|line| Value::from_json(line)).for_each(|line| self.groups.add_line(&line));
        Ok(())
    }

    /// For a restored run whose handler could not be restored.
    pub(crate) fn lose_summary(&mut self) {
        self.account.lose_summary();
    }
}
