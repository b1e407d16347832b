//! An [`Output`]'s part in `where`, `by`, `redact`, `ancestry`, `stack` and `export`.

use tracelet_core::event::{Event, Value};
use tracelet_core::gadgets::Query;
use tracelet_core::output::groups::Grouping;
use tracelet_core::output::top::STATS;
use tracelet_core::parameters::Params;
use tracelet_records::Header;

use super::sieve::Sifted;
use super::sink::Sink;
use super::{Enricher, Intervals, Output, RowSieve, Source};
use crate::kernel::clock;

/// The topic of a warning.
const CONTEXT: &str = "context";

impl Output {
    /// Applies to all events from now on. What the status still holds is masked too.
    pub(crate) fn ask(&mut self, query: Query) {
        let names = |query: &Query| {
            let grouping: &Grouping = query.grouping.as_ref()?;
            Some((Vec::from_iter(grouping.keys().iter().map(|key| key.name())), grouping.measured().map(|it| it.key)))
        };
        let is_regrouped: bool = names(&query) != names(self.query());
        if is_regrouped || query.exporter != self.query().exporter {
            let route = self.exports.as_ref().zip(query.exporter.as_ref());
            self.outlet = route.map(|(exports, exporter)| exports.open(exporter, &query));
        }
        if is_regrouped {
            // Groups that a checkpoint has restored wait for their grouping.
            if self.query().grouping.is_some() && self.groups.events() > 0 {
                self.write_groups();
            }
            self.intervals = Intervals::begin();
        }
        if query.grouping.is_none() {
            let ungrouped: u64 = std::mem::take(&mut self.groups).events();
            self.omit(ungrouped);
        }
        if let (Sink::Status(lines), Some(_)) = (&mut self.sink, &query.redactor) {
            lines.rewrite(|line| masked_line(line, &query));
        }
        self.sieve.set_query(query);
    }

    pub(crate) fn query(&self) -> &Query {
        &self.sieve.query
    }

    pub(crate) fn set_enricher(&mut self, enricher: Option<Box<dyn Enricher>>) {
        self.sieve.enricher = enricher;
    }

    pub(crate) fn container_joined(&mut self, source: &Source) {
        self.sieve.enricher.iter_mut().for_each(|enricher| enricher.meet(source));
    }

    pub(crate) fn container_left(&mut self, source: &Source) {
        self.sieve.enricher.iter_mut().for_each(|enricher| enricher.forget(source));
        self.outlet.iter_mut().for_each(|outlet| outlet.container_left(source.container()));
    }

    /// The run's own query, for rows.
    pub(crate) fn row_sieve(&self) -> RowSieve<'_> {
        RowSieve { queries: std::slice::from_ref(self.query()), with_values: self.wants_values() }
    }

    /// For samples that were counted as seen, and whose row `where` has then rejected.
    pub(crate) fn unsee(&mut self, samples: u64) {
        self.account.unsee(samples);
    }

    /// Says whether `where` keeps the event. `pass` gives it to the sink as it is.
    #[inline(never)]
    pub(super) fn sift(
        &mut self,
        source: &Source,
        header: &Header,
        fill: &dyn Fn(&mut Event<'_>) -> Option<()>,
        pass: &dyn Fn(&mut Sink) -> Option<()>,
    ) -> bool {
        let taken: Option<()> = match self.sieve.sift(source, header, fill) {
            Sifted::Rejected => return false,
            // It counts as seen with its interval's line.
            Sifted::Grouped(event) => {
                self.sieve.query.grouping.iter().for_each(|grouping| self.groups.add(grouping, &event));
                self.outlet.iter_mut().for_each(|outlet| outlet.grouped(source.container(), &event));
                return true;
            }
            Sifted::Malformed => None,
            Sifted::Whole => pass(&mut self.sink),
            Sifted::Rewritten(own) => {
                let time: i64 = clock::wall_time(header.time);
                self.outlet.iter_mut().for_each(|outlet| outlet.event(source.container(), time, &own));
                self.sink.event(source, header.time, |event| _ = event.extend(&own))
            }
        };
        self.count(taken);
        true
    }

    /// With `by`, it must be called several times in each interval.
    pub(crate) fn tick(&mut self, params: &Params) {
        if self.query().grouping.is_some() && self.intervals.has_ended(params) {
            self.write_groups();
        }
        self.sieve.enricher.iter_mut().for_each(|enricher| enricher.tick());
        if let Some(shortfall) = self.sieve.enricher.as_ref().and_then(|enricher| enricher.shortfall()) {
            self.warn(CONTEXT, shortfall);
        }
    }

    /// Writes the last interval.
    pub(crate) fn finish(&mut self) {
        if self.groups.events() > 0 || !self.intervals.has_written {
            self.write_groups();
        }
    }

    fn write_groups(&mut self) {
        let (Some(grouping), budget) = (&self.sieve.query.grouping, self.budget()) else { return };
        let timestamp: i64 = clock::wall_time(clock::since_boot());
        let all: u64 = self.groups.events();
        let (line, events) = std::mem::take(&mut self.groups).line(grouping, timestamp, budget);
        self.line(line, events);
        self.omit(all.saturating_sub(events));
        self.intervals.has_written = true;
    }
}

/// An event's line or a top's, if there is anything to mask in it.
fn masked_line(line: &[u8], query: &Query) -> Option<String> {
    let before = Value::from(serde_json::from_slice::<serde_json::Value>(line).ok()?);
    let mut after: Value = before.clone();
    query.redact(&mut after);
    if let Value::Object(members) = &mut after
        && let Some((_, Value::List(rows))) = members.iter_mut().find(|(name, _)| name == STATS.field().key)
    {
        rows.iter_mut().for_each(|row| query.redact(row));
    }
    (after != before).then(|| after.to_json())
}
