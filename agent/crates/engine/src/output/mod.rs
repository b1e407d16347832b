//! Where a run's results go, and the account of its events.
//!
//! A gadget hands events and documents to an [`Output`], which counts them and passes them to the sink of the run's
//! [`Destination`]. Only `seccomp` and `traceloop` ask which sink that is, because the Trace API gives their
//! operations another meaning in each output mode.

mod account;
mod asking;
mod checkpoint;
mod encode;
mod export;
mod file;
mod intervals;
mod lines;
mod recent;
mod report;
mod saving;
mod sieve;
mod sink;
mod source;
mod status;
pub mod stream;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use account::Account;
pub use encode::Decode;
pub use export::{Exports, Outlet};
pub(crate) use intervals::Intervals;
pub use lines::{Extent, LineSink, SinkError};
pub use report::{Earlier, Report, Resource};
pub use saving::{Raw, Restorer, Saver};
use sieve::Sieve;
pub(crate) use sieve::{Enricher, RowSieve, Subject};
pub use sink::Destination;
use sink::Sink;
pub use source::Source;
use tracelet_core::api::Counts;
use tracelet_core::event::Event;
use tracelet_core::output::Document;
use tracelet_core::output::budget::fit_array;
use tracelet_core::output::groups::Groups;
use tracelet_records::Header;
pub use values::ValueSink;
use zerocopy::{FromBytes as _, FromZeros as _};

use crate::kernel::clock;

/// How many objects may wait for the controller to create them.
const WAITING_RESOURCES: usize = 256;

/// What a running gadget writes to.
pub struct Output {
    sink: Sink,
    account: Account,
    sieve: Sieve,
    /// With `by`: the events of the current interval.
    groups: Groups,
    intervals: Intervals,
    /// `None` without a cluster.
    exports: Option<Arc<dyn Exports>>,
    outlet: Option<Box<dyn Outlet>>,
    budget: usize,
    /// How often the kernel has skipped the run's probes.
    skipped: u64,
    /// An answer that has not been reported yet.
    answer: Option<String>,
    /// Once there has been an answer, it takes the place of the lines in the status.
    has_answer: bool,
    warnings: BTreeMap<String, String>,
    resources: Vec<Resource>,
    /// How many bytes of lines are worth a checkpoint at once.
    full_bytes: usize,
}

impl Output {
    /// `budget` is the cap on `status.output`, in stored bytes.
    pub fn open(destination: Destination, budget: usize) -> anyhow::Result<Self> {
        clock::synchronise();
        Ok(Self {
            sink: Sink::open(destination, budget)?,
            account: Account::default(),
            sieve: Sieve::default(),
            groups: Groups::default(),
            intervals: Intervals::begin(),
            exports: None,
            outlet: None,
            budget,
            skipped: 0,
            answer: None,
            has_answer: false,
            warnings: BTreeMap::new(),
            resources: Vec::new(),
            full_bytes: usize::MAX,
        })
    }

    /// Makes the parameter `export` work.
    pub(crate) fn exporting_by(self, exports: Option<Arc<dyn Exports>>) -> Self {
        Self { exports, ..self }
    }

    /// Goes on from an earlier agent's counts, and from its output where that is lines.
    pub fn resume(&mut self, earlier: &Earlier, output_is_lines: bool) {
        let kept: u64 = earlier.events.kept;
        self.account = Account::resumed(earlier.events);
        if !output_is_lines {
            // A summary's samples were in the earlier agent's maps and memory only.
            return self.count_lost(kept);
        }
        let is_taken_over: bool = match &mut self.sink {
            Sink::Status(lines) => lines.resume(earlier.output.as_deref().unwrap_or_default(), kept),
            _ => false,
        };
        if !is_taken_over {
            self.account.add(Counts::new(kept, 0, 0));
        }
    }

    /// Whether results go to `status.output`.
    pub fn is_status(&self) -> bool {
        matches!(self.sink, Sink::Status(_))
    }

    /// Whether results become Kubernetes objects.
    pub fn is_resource(&self) -> bool {
        matches!(self.sink, Sink::Resource)
    }

    /// Whether documents should carry their values.
    pub fn wants_values(&self) -> bool {
        matches!(self.sink, Sink::Values(_))
    }

    /// How many stored bytes a document may take.
    pub fn budget(&self) -> usize {
        if self.is_status() { self.budget } else { usize::MAX }
    }

    /// Changes the cap on `status.output`.
    pub fn set_budget(&mut self, budget: usize) {
        if let Sink::Status(lines) = &mut self.sink
            && budget != self.budget
        {
            lines.set_budget(budget);
        }
        self.budget = budget;
    }

    /// An event, as the probe's record. In Status mode it is decoded only if it gets published.
    #[inline]
    pub fn record(&mut self, source: &Source, time: u64, record: &[u8], decode: Decode) {
        self.offer_record(source, time, record, decode);
    }

    /// The same, and says whether `where` has kept it.
    #[inline]
    pub(crate) fn offer_record(&mut self, source: &Source, time: u64, record: &[u8], decode: Decode) -> bool {
        if self.sieve.is_active {
            let header: Header = Header::read_from_prefix(record).map_or(Header::new_zeroed(), |(header, _)| header);
            let pass = |sink: &mut Sink| sink.record(source, time, record, decode);
            return self.sift(source, &Header { time, ..header }, &|event| decode(record, event), &pass);
        }
        let taken: Option<()> = self.sink.record(source, time, record, decode);
        self.count(taken);
        true
    }

    /// An event that a gadget put together; `fill` puts its own fields. `time` is a probe's.
    pub fn event(&mut self, source: &Source, time: u64, fill: impl Fn(&mut Event<'_>)) {
        self.offer_event(source, &Header { time, ..Header::new_zeroed() }, fill);
    }

    /// The same for an event with the time, cgroup and stack of `header`. It says whether `where` has kept it.
    pub(crate) fn offer_event(&mut self, source: &Source, header: &Header, fill: impl Fn(&mut Event<'_>)) -> bool {
        let pass = |sink: &mut Sink| sink.event(source, header.time, &fill);
        if self.sieve.is_active {
            let always = |event: &mut Event<'_>| {
                fill(event);
                Some(())
            };
            return self.sift(source, header, &always, &pass);
        }
        let taken: Option<()> = pass(&mut self.sink);
        self.count(taken);
        true
    }

    /// Counts an event that the sink has taken, or not.
    #[inline]
    fn count(&mut self, taken: Option<()>) {
        self.account.see(1);
        if taken.is_none() {
            self.count_omitted(1);
        }
    }

    /// A whole line without its newline, such as one interval of a top. It stands for `samples` events.
    pub fn line(&mut self, line: Document, samples: u64) {
        // Its groups are exported event by event.
        if self.query().grouping.is_none() {
            self.outlet.iter_mut().for_each(|outlet| outlet.document(&line));
        }
        self.account.see_unless_counted(samples);
        if self.sink.line(line, samples).is_none() {
            self.count_omitted(samples);
        }
    }

    /// Counts events as they arise.
    #[inline]
    pub(crate) fn see(&mut self, events: u64) {
        self.account.see(events);
    }

    /// From now on the caller counts samples with `see`, and lines and summaries only say what became of them.
    pub(crate) fn leave_counting_to_source(&mut self) {
        self.account.source_counts = true;
    }

    /// A whole result, which replaces `status.output` or is written to the sink. The gadget keeps it
    /// within [`Self::budget`], and accounts for it with [`Self::summarise`].
    pub fn document(&mut self, document: Document) {
        if let Sink::Lines(_) = self.sink {
            self.line(document, 0);
        } else {
            self.answer(document);
        }
    }

    /// Like [`Self::document`], but for `status.output` even where events go to a file or a stream:
    /// the answer to an operation.
    pub fn answer(&mut self, document: Document) {
        if self.wants_values() {
            return self.line(document, 0);
        }
        self.outlet.iter_mut().for_each(|outlet| outlet.document(&document));
        (self.answer, self.has_answer) = (Some(document.text), true);
    }

    /// Takes the lines that `keeps` rejects out of the status, and counts them as omitted. It sees the newest first.
    pub(crate) fn retain_lines(&mut self, keeps: impl FnMut(&[u8]) -> bool) {
        if let Sink::Status(lines) = &mut self.sink {
            lines.retain(keeps);
        }
    }

    /// A JSON array of as many `items` as fit, accounted for.
    pub fn snapshot(&mut self, items: Vec<Document>) {
        let (text, kept) = fit_array(&items, self.budget());
        self.summarise(kept as u64, (items.len() - kept) as u64);
        self.document(Document::of_list(text, items.into_iter().take(kept)));
    }

    /// The samples in, and left out of, the current summary. Replaces the previous figures.
    pub fn summarise(&mut self, kept: u64, omitted: u64) {
        self.account.summarise(kept, omitted);
    }

    /// Asks the controller to create an object.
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
        self.account.see_unless_counted(count);
        self.count_omitted(count);
    }

    fn count_omitted(&mut self, count: u64) {
        self.account.add(Counts::new(0, count, 0));
    }

    /// Counts events that overflowed a buffer.
    pub fn lose(&mut self, count: u64) {
        self.see(count);
        self.count_lost(count);
    }

    /// For events that were counted as seen already.
    pub(crate) fn count_lost(&mut self, count: u64) {
        self.account.add(Counts::new(0, 0, count));
        if let (Sink::Lines(batch), 1..) = (&mut self.sink, count) {
            batch.note_loss(count);
        }
    }

    /// How many events this Trace has lost so far.
    pub fn lost(&self) -> u64 {
        self.account.lost()
    }

    /// Counts events whose container was never identified.
    pub fn leave_unattributed(&mut self, count: u64) {
        self.account.add(Counts { unattributed: count, ..Counts::default() });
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

    /// The account without the sink's part. It is cheap to take, and changes whenever events arrive or are lost.
    pub(crate) fn arrivals(&self) -> Counts {
        self.account.total_with(Counts::default())
    }

    pub(crate) fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Sets the warning on a topic, which stays until it is replaced or cleared.
    pub fn warn(&mut self, topic: &'static str, message: String) {
        self.warnings.insert(topic.into(), message);
    }

    /// Withdraws the warning on a topic.
    pub fn clear_warning(&mut self, topic: &'static str) {
        self.warnings.remove(topic);
    }

    /// Hands buffered lines to the sink.
    pub fn flush(&mut self) {
        if let Some(cause) = self.sink.flush() {
            self.warn("write", format!("Events were lost because they could not be written: {cause}"));
        }
    }

    /// What has become of the run so far, with its output if that has changed.
    pub fn report(&mut self) -> Report {
        let output: Option<String> = match &mut self.sink {
            Sink::Status(lines) if !self.has_answer => lines.publish(),
            _ => self.answer.take(),
        };
        Report {
            output,
            events: self.account.total_with(self.sink.counts()),
            containers: 0,
            warnings: self.warnings.values().cloned().chain(self.outlet.as_ref().and_then(|it| it.warning())).collect(),
            resources: std::mem::take(&mut self.resources),
        }
    }
}

#[cfg(test)]
mod tests;
