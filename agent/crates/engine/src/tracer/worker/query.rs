//! Puts the parameters that gadgets have in common into effect: in the probe, and in the output.

use anyhow::Context as _;
use tracelet_core::gadgets::Query;
use tracelet_core::parameters::Params;
use tracelet_records::seats::Mark;

use super::Worker;
use crate::kernel::{Pins, Probe};
use crate::tracer::context::{Ancestry, EventContext, Stacks, follow_lineage, needs_lineage};
use crate::tracer::{Implementation, Population, Tracer};

pub(super) fn query_of(implementation: &Implementation, params: &Params) -> anyhow::Result<Query> {
    implementation.gadget.query(params).map_err(anyhow::Error::msg)
}

/// The lineage probe, if the query needs it. `left` is the one that the run has had so far.
pub(super) fn lineage_for(query: &Query, tracer: &Tracer, left: Option<Probe>) -> anyhow::Result<Option<Probe>> {
    let is_shared: bool = matches!(tracer.population, Population::Containers(_));
    let probe = needs_lineage(query).then(|| follow_lineage(&tracer.kernel, is_shared, left));
    probe.transpose().context("following processes")
}

impl Worker {
    /// All but the selection and the context, which follow the output's query.
    pub(super) fn ask(&mut self, query: Query) -> anyhow::Result<()> {
        let (prefilter, mut marks) = self.implementation.testable.prefilter(&query);
        if let Some(seat) = self.probe.seat().cloned() {
            // The probe must not go by tests that are half written.
            [Mark::Values, Mark::Process, Mark::Text].into_iter().for_each(|mark| seat.set_mark(mark, false));
            if !marks.is_empty() {
                self.probe.write_prefilter(prefilter)?;
            }
            let wants_stacks: bool = query.has_stack || self.implementation.always_unwinds;
            marks.extend((wants_stacks && self.probe.add_stack_maps()?).then_some(Mark::Stacks));
            marks.extend(query.has_host.then_some(Mark::Host));
            Mark::ALL.into_iter().for_each(|mark| seat.set_mark(mark, marks.contains(&mark)));
        }
        self.output.ask(query);
        Ok(())
    }

    /// The same after an edit, with the context.
    pub(super) fn ask_anew(&mut self, params: &Params) -> anyhow::Result<()> {
        let query: Query = query_of(self.implementation, params)?;
        let context_of = |query: &Query| (query.ancestry.is_some(), query.has_stack);
        if context_of(&query) == context_of(self.output.query()) {
            return self.ask(query);
        }
        if self.lineage.is_some() != needs_lineage(&query) {
            self.lineage = lineage_for(&query, &self.tracer, None)?;
            self.keep_lineage();
        }
        self.ask(query)?;
        self.give_context()
    }

    pub(super) fn give_context(&mut self) -> anyhow::Result<()> {
        self.output.set_enricher(None);
        let (Some(lineage), query) = (&mut self.lineage, self.output.query()) else { return Ok(()) };
        let ancestry = query.ancestry.map(|_| Ancestry::new(lineage, self.census.clone(), self.tracer.details.clone()));
        let has_stacks: bool = query.has_stack && self.probe.add_stack_maps()?;
        let stacks: Option<Stacks> = has_stacks.then(|| Stacks::new(&mut self.probe, lineage)).transpose()?;
        self.output.set_enricher(Some(Box::new(EventContext { ancestry: ancestry.transpose()?, stacks })));
        self.selection.running().for_each(|source| self.output.container_joined(source));
        Ok(())
    }

    /// Lets it outlive the agent along with the run's own probe.
    pub(super) fn keep_lineage(&mut self) {
        if let (Ok(pins), Some(run), Some(lineage)) = (self.tracer.kernel.pins(), &self.kept_as, &mut self.lineage)
            && let Err(error) = pins.keep(&Pins::second_of(run), lineage)
        {
            tracing::warn!("processes that end while the agent is away will have no ancestors: {error:#}");
        }
    }
}
