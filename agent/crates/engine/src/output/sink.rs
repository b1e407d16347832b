//! The destinations of a run's results. Text is made here, once, by the sinks that need it.

use std::io;
use std::path::PathBuf;

use anyhow::Context as _;
use tracelet_core::api::Counts;
use tracelet_core::event::{Event, Value};
use tracelet_core::output::Document;

use super::Source;
use super::encode::{Decode, write_line};
use super::file::RotatingFile;
use super::lines::{Batch, LineSink};
use super::recent::Form;
use super::status::StatusLines;
use super::values::{ValueBatch, ValueSink};

/// Where a run's results go.
#[non_exhaustive]
pub enum Destination {
    /// `status.output`, by way of the run's reports.
    Status,
    /// A file on the node, rotated by size.
    File(PathBuf),
    /// Kubernetes objects, which the controller creates.
    Resource,
    /// A stream, or standard output.
    Lines(Box<dyn LineSink>),
    /// A view in the same process, such as a table.
    Values(Box<dyn ValueSink>),
}

/// A method that gives `None` has not taken what it was given, which then counts as omitted.
pub(super) enum Sink {
    Status(StatusLines),
    Lines(Batch),
    Values(ValueBatch),
    Resource,
}

impl Sink {
    pub fn open(destination: Destination, budget: usize) -> anyhow::Result<Self> {
        Ok(match destination {
            Destination::Status => Self::Status(StatusLines::new(budget)),
            Destination::Resource => Self::Resource,
            Destination::Lines(sink) => Self::Lines(Batch::new(sink)),
            Destination::Values(sink) => Self::Values(ValueBatch::new(sink)),
            Destination::File(path) => {
                let file = RotatingFile::open(path.clone()).with_context(|| format!("opening {}", path.display()))?;
                Self::Lines(Batch::new(Box::new(file)))
            }
        })
    }

    #[inline]
    pub fn record(&mut self, source: &Source, time: u64, record: &[u8], decode: Decode) -> Option<()> {
        match self {
            Self::Lines(batch) => {
                batch.push(1, |buffer| write_line(buffer, source, time, |event| decode(record, event)))
            }
            Self::Status(lines) => {
                lines.push(source, time, record, Form::Record(decode));
                Some(())
            }
            Self::Values(batch) => push_value(batch, source, time, |event| decode(record, event)),
            Self::Resource => None,
        }
    }

    pub fn event(&mut self, source: &Source, time: u64, fill: impl FnOnce(&mut Event<'_>)) -> Option<()> {
        let whole = |event: &mut Event<'_>| {
            fill(event);
            Some(())
        };
        match self {
            Self::Lines(batch) => batch.push(1, |buffer| write_line(buffer, source, time, whole)),
            Self::Values(batch) => push_value(batch, source, time, whole),
            // It keeps records until they are published, and the encoded members can stand for one.
            _ => self.record(source, time, &Event::json_members(|event| _ = whole(event)), &|members, event| {
                event.serialised(members, |_| {});
                Some(())
            }),
        }
    }

    pub fn line(&mut self, line: Document, samples: u64) -> Option<()> {
        match self {
            Self::Status(lines) => lines.push_line(&line.text, samples),
            Self::Lines(batch) => batch.push(samples, |buffer| {
                buffer.extend(line.text.bytes().chain(*b"\n"));
                Some(())
            })?,
            Self::Values(batch) => batch.push(line.value.unwrap_or(Value::Text(line.text)), samples),
            Self::Resource => return None,
        }
        Some(())
    }

    /// Gives the cause of the latest failed write, once.
    pub fn flush(&mut self) -> Option<io::Error> {
        match self {
            Self::Lines(batch) => {
                batch.flush();
                batch.failure.take()
            }
            Self::Values(batch) => {
                batch.flush();
                batch.failure.take()
            }
            Self::Status(_) | Self::Resource => None,
        }
    }

    /// What has become of the events that it took.
    pub fn counts(&self) -> Counts {
        match self {
            Self::Status(lines) => lines.counts(),
            Self::Lines(batch) => batch.counts,
            Self::Values(batch) => batch.counts,
            Self::Resource => Counts::default(),
        }
    }
}

#[inline(never)]
fn push_value(
    batch: &mut ValueBatch,
    source: &Source,
    time: u64,
    fill: impl FnOnce(&mut Event<'_>) -> Option<()>,
) -> Option<()> {
    let mut filled: Option<()> = None;
    let value: Value = Event::value(|event| {
        source.write_at(time, event);
        filled = fill(event);
    });
    filled.map(|()| batch.push(value, 1))
}
