//! Keeps a run's selection in step with the census, and tells its handler which containers come and go.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Worker;
use crate::containers::CgroupId;
use crate::output::Source;
use crate::tracer::selection::Criteria;
use crate::tracer::{Departure, Selection};

impl Worker {
    pub(super) fn follow_census(&mut self) -> anyhow::Result<()> {
        let changed = self.census.as_ref().is_some_and(|census| census.has_changed().unwrap_or(false));
        if changed { self.reselect() } else { Ok(()) }
    }

    /// `None` for a run without a census.
    fn next_selection(&mut self, also: FxHashSet<CgroupId>) -> Option<Selection> {
        let census = Arc::clone(&self.census.as_mut()?.borrow_and_update());
        let by_filter = Criteria::new(&self.settings.selector, self.implementation.gadget.scope);
        let host =
            if self.output.query().has_host { self.tracer.details.0.read().host.clone() } else { by_filter.host };
        let (room, details) = (self.reader.room(), self.tracer.details.clone());
        Some(self.selection.next(census, &Criteria { also, room, host, details, ..by_filter }))
    }

    /// The selection of a probe that does not record yet. Containers that have ended already have nothing for it.
    pub(super) fn select_first(&mut self) -> anyhow::Result<()> {
        if let Some(first) = self.next_selection(FxHashSet::default()) {
            let ended = first.containers().filter(|(_, ended)| *ended);
            self.members.extend(ended.map(|(source, _)| (source.container().id.clone(), true)));
            self.reader.widen(&first)?;
            self.selection = first;
        }
        self.announce_arrivals()
    }

    /// Reads what an adopted probe recorded while no agent ran. A container that has left the filter meanwhile counts as
    /// selected until now, since nothing tells when it left.
    pub(super) fn catch_up(&mut self) -> anyhow::Result<()> {
        if let Some(earlier) = self.next_selection(self.reader.selected()) {
            self.selection = earlier;
            self.announce_changes()?;
        }
        self.reselect()
    }

    pub(super) fn reselect(&mut self) -> anyhow::Result<()> {
        let Some(next) = self.next_selection(FxHashSet::default()) else { return Ok(()) };
        self.has_reselected = true;
        // What a departing container did while it was selected is still shown.
        self.reader.narrow(&next)?;
        self.drain()?;
        for (source, _) in
            self.selection.containers().filter(|(source, ended)| !ended && next.has_ended(source).is_none())
        {
            self.handler.container_left(source, Departure::Deselected, context!(self))?;
            self.output.container_left(source);
            self.checkpoints.iter_mut().for_each(|checkpoints| checkpoints.is_stale = true);
        }
        self.reader.widen(&next)?;
        self.selection = next;
        self.announce_changes()
    }

    fn announce_arrivals(&mut self) -> anyhow::Result<()> {
        self.members.retain(|id, _| self.selection.source_of(id).is_some());
        for (source, _) in self.selection.containers() {
            if !self.members.contains_key(&source.container().id) {
                self.members.insert(source.container().id.clone(), false);
                self.handler.container_joined(source, context!(self))?;
                self.output.container_joined(source);
            }
        }
        Ok(())
    }

    fn announce_changes(&mut self) -> anyhow::Result<()> {
        self.announce_arrivals()?;
        self.deliver(|reader, delivery| reader.deliver_held(delivery, false))?;
        self.drain()?;
        let is_news = |source: &Source| self.members.get(&source.container().id) == Some(&false);
        let ended = self.selection.containers().filter(|(source, ended)| *ended && is_news(source));
        let ended: Vec<Source> = ended.map(|(source, _)| source.clone()).collect();
        if !ended.is_empty() {
            // What is written of a container now must say whether it may be incomplete.
            self.count_skipped_runs();
            self.checkpoints.iter_mut().for_each(|checkpoints| checkpoints.is_stale = true);
        }
        for source in ended {
            self.handler.container_left(&source, Departure::Ended, context!(self))?;
            self.output.container_left(&source);
            self.members.insert(source.container().id.clone(), true);
        }
        Ok(())
    }
}
