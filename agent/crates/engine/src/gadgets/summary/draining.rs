//! The handler of every gadget whose probe counts in a table: it decides when the table is emptied.

use std::time::{Duration, Instant};

use tracelet_core::api::total;

use super::table::{Row, Table, Tally};
use crate::output::{Restorer, Saver, Source};
use crate::tracer::{Context, Departure, Handler, Setup};

/// What a gadget makes of its table's rows.
pub trait Summary: 'static {
    type Value: Tally;

    /// How often the table is emptied. It only has to hold the rows of this much time.
    const DRAIN_PERIOD: Duration = Duration::from_secs(1);

    /// Whether it accounts for rows only as an interval ends, rather than as they are added.
    const HAS_INTERVALS: bool = false;

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()>;

    /// See [`Handler::begin`].
    fn begin(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn add(&mut self, rows: Vec<Row<Self::Value>>, context: &mut Context<'_>);

    /// True when an interval is over. Its last rows are then added, and [`Self::end_interval`] follows.
    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool>;

    fn end_interval(&mut self, _context: &mut Context<'_>) {}

    fn container_joined(&mut self, _source: &Source) {}

    /// The container's last rows have been added.
    fn container_left(&mut self, _source: &Source) {}

    /// The last moment at which the probe records.
    fn stop(&mut self) {}

    fn finish(&mut self, context: &mut Context<'_>);

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()>;

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()>;
}

pub fn handler(setup: &mut Setup<'_>, summary: impl Summary) -> anyhow::Result<Box<dyn Handler>> {
    let table = Table::open(setup.probe)?;
    Ok(Box::new(Draining { table, summary, drained: None, has_seen_departure: false, samples: 0 }))
}

struct Draining<S: Summary> {
    table: Table<S::Value>,
    summary: S,
    drained: Option<Instant>,
    /// Since the last tick.
    has_seen_departure: bool,
    /// Taken from the table, and not yet counted as seen.
    samples: u64,
}

impl<S: Summary> Draining<S> {
    fn drain(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.table.drain(context, |rows, context| {
            self.samples = self.samples.saturating_add(total(rows.iter().map(|row| row.value.samples())));
            self.summary.add(rows, context);
        })?;
        if !S::HAS_INTERVALS {
            self.count_as_seen(context);
        }
        self.drained = Some(Instant::now());
        Ok(())
    }

    fn count_as_seen(&mut self, context: &mut Context<'_>) {
        context.output.see(std::mem::take(&mut self.samples));
    }
}

impl<S: Summary> Handler for Draining<S> {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        context.output.leave_counting_to_source();
        self.summary.configure(context)
    }

    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.summary.begin(context)
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.has_seen_departure = false;
        let interval_is_over = self.summary.tick(context)?;
        if interval_is_over || self.drained.is_none_or(|drained| drained.elapsed() >= S::DRAIN_PERIOD) {
            self.drain(context)?;
        }
        if interval_is_over {
            self.count_as_seen(context);
            self.summary.end_interval(context);
        }
        Ok(())
    }

    fn container_joined(&mut self, source: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.summary.container_joined(source);
        Ok(())
    }

    /// A container's rows must be taken while they are still attributed to it. Those that leave together need one drain.
    fn container_left(&mut self, source: &Source, _: Departure, context: &mut Context<'_>) -> anyhow::Result<()> {
        if !std::mem::replace(&mut self.has_seen_departure, true) {
            self.drain(context)?;
        }
        self.summary.container_left(source);
        Ok(())
    }

    fn stop(&mut self, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.summary.stop();
        Ok(())
    }

    fn is_waiting(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        self.drain(context).map(|()| self.table.is_waiting())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.drain(context)?;
        self.table.give_up(context);
        self.count_as_seen(context);
        self.summary.finish(context);
        Ok(())
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&self.samples)?;
        self.table.save(saver)?;
        self.summary.save(saver)
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        self.samples = restorer.take()?;
        self.table.restore(restorer)?;
        self.summary.restore(restorer)
    }

    fn unreleased(&self) -> usize {
        self.table.unreleased()
    }

    fn release(&mut self) -> anyhow::Result<()> {
        self.table.release()
    }
}
