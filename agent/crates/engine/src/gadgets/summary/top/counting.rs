//! A top whose probe counts in a table.

use std::collections::BTreeMap;

use tracelet_core::api::total;
use tracelet_core::event::common::{COMM, MOUNT_NAMESPACE, PID};
use tracelet_core::event::{Event, Key, class};
use tracelet_core::output::Document;
use tracelet_core::output::top::{Columns, MAX_ROWS, Ranking};
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::summary::{Actor, Slot};
use zerocopy::IntoBytes as _;

use crate::gadgets::summary::draining;
use crate::gadgets::summary::draining::Summary;
use crate::gadgets::summary::table::{Row, Tally};
use crate::kernel::Probe;
use crate::output::{Intervals, Output, Raw, Restorer, RowSieve, Saver};
use crate::tracer::{Context, Handler, Setup};

/// At this many rows in one interval, the lower-ranked half is omitted.
const MAX_GATHERED: usize = 20_000;

pub trait Counted: Tally {
    const COLUMNS: &Columns;
    /// The field of each counter.
    const COUNTERS: &[Key<class::Integer>];

    fn counters(&self) -> &[u64];

    fn counters_mut(&mut self) -> &mut [u64];

    /// Writes every field but the counters and the container's.
    fn describe(&self, key: &Self::Key, event: &mut Event<'_>);

    /// Passes the gadget's own parameters to its probe.
    fn configure(_probe: &mut Probe, _params: &Params) -> anyhow::Result<()> {
        Ok(())
    }
}

pub fn write_actor(actor: &Actor, event: &mut Event<'_>) {
    event.put_some(MOUNT_NAMESPACE, actor.mount_namespace).put(PID, actor.pid).put_some(COMM, until_nul(&actor.comm));
}

pub fn handler<V: Counted>(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
    draining::handler(setup, Top::<V>::new())
}

/// An interval's rows so far: one for each key and container, whichever of its cgroups counted it.
struct Gathered<V: Counted>(BTreeMap<Vec<u8>, Row<V>>);

impl<V: Counted> Gathered<V> {
    fn add(&mut self, row: Row<V>) {
        let own_key = row.key.as_bytes().get(size_of::<Slot>()..).unwrap_or_default();
        let identity = [own_key, row.source.container().id.as_bytes()].concat();
        let Some(earlier) = self.0.get_mut(&identity) else {
            self.0.insert(identity, row);
            return;
        };
        for (sum, count) in earlier.value.counters_mut().iter_mut().zip(row.value.counters()) {
            *sum = sum.saturating_add(*count);
        }
    }

    /// The rows that `where` keeps, in order, and the others.
    fn take_ranked(&mut self, params: &Params, sieve: RowSieve<'_>) -> (Vec<Row<V>>, Vec<Row<V>>) {
        let mut rows: Vec<Row<V>> = std::mem::take(&mut self.0).into_values().collect();
        Ranking::of(V::COLUMNS, params).sort(&mut rows, write_row);
        let rejected: Vec<Row<V>> = rows.extract_if(.., |row| !sieve.keeps(|event| write_row(row, event))).collect();
        (rows, rejected)
    }

    /// Keeps the first `keep` rows in rank, and gives the samples of the others. A row that `where` rejects now may
    /// still grow into one that it keeps.
    fn trim(&mut self, keep: usize, params: &Params, sieve: RowSieve<'_>) -> u64 {
        let (kept, rejected) = self.take_ranked(params, sieve);
        let mut rows = kept.into_iter().chain(rejected);
        rows.by_ref().take(keep).for_each(|row| self.add(row));
        total(rows.map(|row| row.value.samples()))
    }
}

fn write_row<V: Counted>(row: &Row<V>, event: &mut Event<'_>) {
    row.value.describe(&row.key, row.source.write(event));
    for (key, count) in V::COUNTERS.iter().zip(row.value.counters()) {
        event.put(*key, count);
    }
}

struct Top<V: Counted> {
    gathered: Gathered<V>,
    /// The samples of the rows that were trimmed in this interval.
    trimmed: u64,
    intervals: Intervals,
}

impl<V: Counted> Top<V> {
    fn new() -> Self {
        Self { trimmed: 0, gathered: Gathered(BTreeMap::new()), intervals: Intervals::begin() }
    }

    fn write_interval(&mut self, params: &Params, output: &mut Output) {
        let samples = |rows: &[Row<V>]| total(rows.iter().map(|row| row.value.samples()));
        let sieve: RowSieve<'_> = output.row_sieve();
        let (rows, rejected) = self.gathered.take_ranked(params, sieve);
        let document = |row: &Row<V>| (sieve.document(|event| write_row(row, event)), row.value.samples());
        let documents: Vec<(Document, u64)> = rows.iter().take(params.number(MAX_ROWS)).map(document).collect();
        output.unsee(samples(&rejected));
        self.intervals.write(documents.into_iter(), samples(&rows), params, output);
        output.omit(std::mem::take(&mut self.trimmed));
    }
}

impl<V: Counted> Summary for Top<V> {
    type Value = V;

    const HAS_INTERVALS: bool = true;

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        V::configure(context.probe, context.params)
    }

    fn add(&mut self, rows: Vec<Row<V>>, context: &mut Context<'_>) {
        rows.into_iter().for_each(|row| self.gathered.add(row));
        if self.gathered.0.len() > MAX_GATHERED {
            let trimmed: u64 = self.gathered.trim(MAX_GATHERED / 2, context.params, context.output.row_sieve());
            self.trimmed = self.trimmed.saturating_add(trimmed);
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        Ok(self.intervals.has_ended(context.params))
    }

    fn end_interval(&mut self, context: &mut Context<'_>) {
        self.write_interval(context.params, context.output);
    }

    fn finish(&mut self, context: &mut Context<'_>) {
        if !self.gathered.0.is_empty() || !self.intervals.has_written {
            self.end_interval(context);
        }
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&(self.trimmed, self.intervals.has_written))?;
        saver.put_by_source(self.gathered.0.values().map(|row| (&row.source, (Raw(row.key), Raw(row.value)))))
    }

    /// The interval that the restart fell into goes on, and so is longer than the others.
    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.trimmed, self.intervals.has_written) = restorer.take()?;
        for (source, (Raw(key), Raw(value))) in restorer.take_by_source()? {
            self.gathered.add(Row { source, key, value });
        }
        Ok(())
    }
}

/// Each record is a key and its value.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay<V: Counted>(records: &[&[u8]], params: &Params, source: &crate::output::Source, output: &mut Output) {
    use zerocopy::FromBytes as _;

    let mut top = Top::<V>::new();
    for record in records {
        if let Ok((key, rest)) = V::Key::read_from_prefix(record)
            && let Ok((value, _)) = V::read_from_prefix(rest)
        {
            top.gathered.add(Row { source: source.clone(), key, value });
        }
    }
    top.write_interval(params, output);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tracelet_core::containers::Container;
    use tracelet_core::gadgets::biotop;
    use tracelet_records::summary::{DiskKey, DiskUse};

    use super::*;
    use crate::gadgets::summary::params;
    use crate::output::Source;

    fn row(container: &str, slot: Slot, pid: u32, requests: u64) -> Row<DiskUse> {
        Row {
            source: Source::new(Arc::new(Container { id: container.into(), ..Container::default() })),
            key: DiskKey { slot, pid, major: 8, minor: 0, write: 1 },
            value: DiskUse { counters: [requests, 512, u64::MAX], actor: Actor::default(), disk: [0; 32] },
        }
    }

    const ALL: RowSieve<'_> = RowSieve { queries: &[], with_values: false };

    #[test]
    fn a_containers_epochs_and_nested_cgroups_make_one_row() {
        let mut gathered = Gathered(BTreeMap::new());
        gathered.add(row("a", Slot { cgroup: 1, epoch: 1 }, 7, 1));
        gathered.add(row("a", Slot { cgroup: 2, epoch: 2 }, 7, 2));
        gathered.add(row("b", Slot { cgroup: 3, epoch: 2 }, 7, 4));
        let rows = gathered.take_ranked(&params(&biotop::GADGET, &[]).unwrap(), ALL).0;
        let counters: Vec<_> = rows.iter().map(|row| row.value.counters).collect();
        assert_eq!(counters, [[4, 512, u64::MAX], [3, 1024, u64::MAX]]);
    }

    #[test]
    fn trimming_keeps_the_highest_ranked_and_counts_the_rest() {
        let (mut gathered, params) = (Gathered(BTreeMap::new()), params(&biotop::GADGET, &[]).unwrap());
        (1..=4).for_each(|pid| gathered.add(row("a", Slot::default(), pid, pid.into())));
        assert_eq!(gathered.trim(2, &params, ALL), 1 + 2);
        assert_eq!(gathered.take_ranked(&params, ALL).0.iter().map(|row| row.key.pid).collect::<Vec<_>>(), [4, 3]);
    }

    #[test]
    fn where_chooses_the_rows_before_max_rows_does() {
        let params = params(&biotop::GADGET, &[("where", "ops<3"), ("max_rows", "1")]).unwrap();
        let (mut top, mut output) = (Top::new(), Output::open(crate::output::Destination::Status, 4096).unwrap());
        output.ask(biotop::GADGET.query(&params).unwrap());
        output.leave_counting_to_source();
        output.see(1 + 2 + 3 + 4);
        (1..=4).for_each(|pid| top.gathered.add(row("a", Slot::default(), pid, pid.into())));
        top.write_interval(&params, &mut output);
        let report = output.report();
        assert_eq!(report.events, tracelet_core::api::Counts::new(2, 1, 0));
        assert!(report.output.unwrap().contains(r#""ops":2"#));
    }
}
