//! Where a run's results go, and the account of its events. Gadgets write to an [`Output`] and know
//! nothing of the destination.

mod file;
mod lines;
mod recent;
mod report;
mod source;
pub mod stream;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use lines::Batch;
pub use lines::{LineSink, SinkError};
use recent::{Form, Recent};
pub use report::{Earlier, Report, Resource};
pub use source::Source;
use tracelet_core::api::Counts;
use tracelet_core::event::json::Object;
use tracelet_core::output::budget::fit_array;

use crate::kernel::clock;

/// How many objects may wait for the controller to create them.
const WAITING_RESOURCES: usize = 256;

/// Writes a record's own members. `None` when the record is malformed.
pub type Format = fn(record: &[u8], object: &mut Object<'_>) -> Option<()>;

pub enum Destination {
    Status,
    File(PathBuf),
    /// Kubernetes objects, which the controller creates.
    Resource,
    /// A stream, or standard output.
    Lines(Box<dyn LineSink>),
}

enum Sink {
    Status(Recent),
    Lines(Batch),
    Resource,
}

pub struct Output {
    sink: Sink,
    budget: usize,
    /// Stands for lines that belong to no container.
    nobody: Source,
    /// Counted as events arise and never from their outcomes, so that one that goes astray breaks the sum.
    seen: u64,
    /// Set once a table counts its own samples, which reach this output only in sums.
    source_counts: bool,
    /// The outcomes that the sink and `summary` do not account for. Their `seen` is not used.
    counts: Counts,
    /// How many events a status sink last published.
    published: u64,
    skipped: u64,
    lines_changed: bool,
    summary: Counts,
    document: Option<String>,
    /// Once there is a document, it takes the place of the lines in the status.
    has_document: bool,
    warnings: BTreeMap<&'static str, String>,
    resources: Vec<Resource>,
}

/// Appends one event's line, or nothing.
#[inline]
fn write_event(
    buffer: &mut Vec<u8>,
    source: &Source,
    time: u64,
    fill: impl FnOnce(&mut Object<'_>) -> Option<()>,
) -> Option<()> {
    let start = buffer.len();
    let mut filled = None;
    Object::write(buffer, |object| {
        source.write_common(time, object);
        filled = fill(object);
    });
    buffer.push(b'\n');
    filled.or_else(|| {
        buffer.truncate(start);
        None
    })
}

impl Output {
    /// `budget` is the cap on `status.output`, in stored bytes.
    pub fn open(destination: Destination, budget: usize) -> anyhow::Result<Self> {
        clock::synchronise();
        let sink = match destination {
            Destination::Status => Sink::Status(Recent::new(budget)),
            Destination::Resource => Sink::Resource,
            Destination::Lines(sink) => Sink::Lines(Batch::new(sink)),
            Destination::File(path) => {
                let file =
                    file::RotatingFile::open(path.clone()).with_context(|| format!("opening {}", path.display()))?;
                Sink::Lines(Batch::new(Box::new(file)))
            }
        };
        Ok(Self {
            sink,
            budget,
            nobody: Source::new(Arc::default()),
            seen: 0,
            source_counts: false,
            counts: Counts::default(),
            published: 0,
            skipped: 0,
            lines_changed: false,
            summary: Counts::default(),
            document: None,
            has_document: false,
            warnings: BTreeMap::new(),
            resources: Vec::new(),
        })
    }

    /// Goes on from an earlier agent's counts, and from its output where that is lines.
    pub fn resume(&mut self, earlier: &Earlier, output_is_lines: bool) {
        let Counts { seen, kept, omitted, lost, unattributed } = earlier.events;
        self.seen = seen;
        self.counts = Counts { unattributed, ..Counts::new(0, omitted, lost) };
        if !output_is_lines {
            // A summary's samples were in the earlier agent's maps and memory only.
            return self.count_lost(kept);
        }
        let lines: Vec<&str> = earlier.output.iter().flat_map(|output| output.lines()).collect();
        // A document that an operation wrote is not lines to go on from.
        let is_json = |line: &&str| serde_json::from_str::<&serde_json::value::RawValue>(line).is_ok();
        match &mut self.sink {
            Sink::Status(recent) if !lines.is_empty() && lines.iter().all(is_json) => {
                // A line of a top stands for many samples, and which line for how many is not stored.
                let (each, extra) = (kept / lines.len() as u64, kept % lines.len() as u64);
                for (index, line) in (0..).zip(lines) {
                    recent.push(&self.nobody, 0, line.as_bytes(), Form::Line(each + u64::from(index < extra)));
                }
                self.lines_changed = true;
            }
            _ => self.counts = self.counts + Counts::new(kept, 0, 0),
        }
    }

    pub fn is_status(&self) -> bool {
        matches!(self.sink, Sink::Status(_))
    }

    pub fn is_resource(&self) -> bool {
        matches!(self.sink, Sink::Resource)
    }

    /// How many stored bytes a document may take.
    pub fn budget(&self) -> usize {
        if self.is_status() { self.budget } else { usize::MAX }
    }

    pub fn set_budget(&mut self, budget: usize) {
        if let Sink::Status(recent) = &mut self.sink
            && budget != self.budget
        {
            recent.set_budget(budget);
            self.lines_changed |= !recent.is_empty();
        }
        self.budget = budget;
    }

    /// An event, as the probe's record. In Status mode it is formatted only if it gets published.
    #[inline]
    pub fn record(&mut self, source: &Source, time: u64, record: &[u8], format: Format) {
        self.see(1);
        match &mut self.sink {
            Sink::Status(recent) => {
                recent.push(source, time, record, Form::Record(format));
                self.lines_changed = true;
            }
            Sink::Lines(batch) => {
                if batch.push(1, |buffer| write_event(buffer, source, time, |object| format(record, object))).is_none()
                {
                    self.count_omitted(1);
                }
            }
            Sink::Resource => self.count_omitted(1),
        }
    }

    /// An event that a gadget put together; `fill` adds its own members. `time` is a probe's.
    pub fn event(&mut self, source: &Source, time: u64, fill: impl FnOnce(&mut Object<'_>)) {
        self.record(source, time, &Object::members(fill), |members, object| {
            object.splice(members);
            Some(())
        });
    }

    /// A whole line without its newline, such as one interval of a top. It stands for `samples` events.
    pub fn line(&mut self, line: &[u8], samples: u64) {
        self.see_unless_counted(samples);
        match &mut self.sink {
            Sink::Status(recent) => {
                recent.push(&self.nobody, clock::since_boot(), line, Form::Line(samples));
                self.lines_changed = true;
            }
            Sink::Lines(batch) => {
                batch.push(samples, |buffer| {
                    buffer.extend(line.iter().chain(b"\n"));
                    Some(())
                });
            }
            Sink::Resource => self.count_omitted(samples),
        }
    }

    /// Counts events as they arise.
    #[inline]
    pub(crate) fn see(&mut self, events: u64) {
        self.seen = self.seen.saturating_add(events);
    }

    /// From now on the caller counts samples with [`Self::see`], and lines and summaries only say what became of them.
    pub(crate) fn leave_counting_to_source(&mut self) {
        self.source_counts = true;
    }

    fn see_unless_counted(&mut self, samples: u64) {
        if !self.source_counts {
            self.see(samples);
        }
    }

    /// A whole result, which replaces `status.output` or is written to the sink. The gadget keeps it
    /// within [`Self::budget`], and accounts for it with [`Self::summarise`].
    pub fn document(&mut self, text: String) {
        if let Sink::Lines(_) = self.sink {
            self.line(text.as_bytes(), 0);
        } else {
            self.answer(text);
        }
    }

    /// Like [`Self::document`], but always for `status.output`: the answer to an operation.
    pub fn answer(&mut self, text: String) {
        self.document = Some(text);
        self.has_document = true;
    }

    /// A JSON array of as many `items` as fit, accounted for.
    pub fn snapshot(&mut self, items: &[Vec<u8>]) {
        let (text, kept) = fit_array(items, self.budget());
        self.summarise(kept as u64, (items.len() - kept) as u64);
        self.document(text);
    }

    /// The samples in, and left out of, the current summary. Replaces the previous figures.
    pub fn summarise(&mut self, kept: u64, omitted: u64) {
        let seen: u64 = if self.source_counts { 0 } else { kept.saturating_add(omitted) };
        self.summary = Counts { seen, kept, omitted, ..Counts::default() };
    }

    pub fn resource(&mut self, resource: Resource) {
        if self.resources.len() < WAITING_RESOURCES {
            self.resources.push(resource);
        } else {
            self.warn(
                "resources",
                format!("A {} was dropped: {WAITING_RESOURCES} were waiting to be created", resource.kind),
            );
        }
    }

    /// Counts events that arrived but are not shown.
    pub fn omit(&mut self, count: u64) {
        self.see_unless_counted(count);
        self.count_omitted(count);
    }

    fn count_omitted(&mut self, count: u64) {
        self.counts = self.counts + Counts::new(0, count, 0);
    }

    /// Counts events that overflowed a buffer.
    pub fn lose(&mut self, count: u64) {
        self.see(count);
        self.count_lost(count);
    }

    /// For events that were counted as seen already.
    pub(crate) fn count_lost(&mut self, count: u64) {
        self.counts = self.counts + Counts::new(0, 0, count);
        if let (Sink::Lines(batch), 1..) = (&mut self.sink, count) {
            batch.note_loss(count);
        }
    }

    /// How many events this Trace has lost so far.
    pub fn lost(&self) -> u64 {
        self.counts.lost
    }

    /// Counts events whose container was never identified.
    pub fn leave_unattributed(&mut self, count: u64) {
        self.counts.unattributed = self.counts.unattributed.saturating_add(count);
    }

    /// Takes up how often the kernel has skipped this run's probes. It does not say whose events those were.
    pub(crate) fn note_skipped(&mut self, total: u64) {
        if total > self.skipped {
            self.leave_unattributed(total - self.skipped);
            self.skipped = total;
            self.warn(
                "skipped",
                format!("Events may be missing: the kernel skipped this Trace's probes {total} times"),
            );
        }
    }

    pub(crate) fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Sets the warning on a topic, which stays until it is replaced or cleared.
    pub fn warn(&mut self, topic: &'static str, message: String) {
        self.warnings.insert(topic, message);
    }

    pub fn clear_warning(&mut self, topic: &'static str) {
        self.warnings.remove(topic);
    }

    /// Hands buffered lines to the sink.
    pub fn flush(&mut self) {
        let Sink::Lines(batch) = &mut self.sink else { return };
        batch.flush();
        if let Some(cause) = batch.failure.take() {
            self.warn("write", format!("Events were lost because they could not be written: {cause}"));
        }
    }

    pub fn report(&mut self) -> Report {
        let mut output = self.document.take();
        let sink_counts = match &self.sink {
            Sink::Status(recent) => {
                if std::mem::take(&mut self.lines_changed) && !self.has_document {
                    let (text, kept) = recent.publish();
                    (output, self.published) = (Some(text), kept);
                }
                Counts::new(self.published, recent.omitted_beside(self.published), 0)
            }
            Sink::Lines(batch) => batch.counts,
            Sink::Resource => Counts::default(),
        };
        let seen: u64 = self.seen.saturating_add(self.summary.seen);
        Report {
            output,
            events: Counts { seen, ..self.counts + self.summary + sink_counts },
            containers: 0,
            warnings: self.warnings.values().cloned().collect(),
            resources: std::mem::take(&mut self.resources),
        }
    }
}

#[cfg(test)]
mod tests;
