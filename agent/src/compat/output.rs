//! Where a run's results go.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use json::Object;
use ref_cast::{RefCastCustom, ref_cast_custom};
pub use tracelet_core::api::Counts;
pub use tracelet_core::spec::file_path;
use tracelet_core::text::into_text;
use tracelet_engine::output as engine;
pub use tracelet_engine::output::{Earlier, LineSink, Report, Resource, SinkError, Source};

/// Fitting output into `status.output`.
pub mod budget {
    pub use tracelet_core::output::budget::{fit_array, stored_size};
    pub use tracelet_core::text::into_text;
}

/// Writes JSON straight into a buffer.
pub mod json {
    pub use tracelet_core::event::json::{Object, Value, Word};
}

/// Joins the outputs of several nodes.
pub mod merge {
    use tracelet_core::output::Merge as Rule;
    pub use tracelet_core::output::Merged;
    use tracelet_core::parameters::Params;

    pub type Merge = fn(outputs: &[&str], params: &Params, budget: usize) -> Merged;

    #[deprecated(note = "use `tracelet_core::output::Merge::Events`")]
    pub fn events_by_time(outputs: &[&str], params: &Params, budget: usize) -> Merged {
        Rule::Events.all(outputs, params, budget)
    }

    #[deprecated(note = "use `tracelet_core::output::Merge::Arrays`")]
    pub fn arrays_joined(outputs: &[&str], params: &Params, budget: usize) -> Merged {
        Rule::Arrays.all(outputs, params, budget)
    }
}

/// `outputMode: Stream`.
pub mod stream {
    pub use tracelet_core::stream::{Cursor, MISSED_MESSAGE, Request, Start};
    pub use tracelet_engine::output::stream::{SOCKET, Stream, Streams, client};
}

/// Writes a record's own members. `None` when the record is malformed.
pub type Format = fn(record: &[u8], object: &mut Object<'_>) -> Option<()>;

#[deprecated(note = "use `tracelet_engine::output::Destination`")]
pub enum Destination {
    Status,
    File(PathBuf),
    Resource,
    Lines(Box<dyn LineSink>),
}

impl Destination {
    pub(super) fn upgrade(self) -> engine::Destination {
        match self {
            Self::Status => engine::Destination::Status,
            Self::File(path) => engine::Destination::File(path),
            Self::Resource => engine::Destination::Resource,
            Self::Lines(sink) => engine::Destination::Lines(sink),
        }
    }
}

/// Takes JSON where the engine's takes typed events. That is sound because each [`Destination`] here writes JSON.
#[deprecated(note = "use `tracelet_engine::output::Output`")]
#[derive(RefCastCustom)]
#[repr(transparent)]
pub struct Output(engine::Output);

macro_rules! unchanged {
    ($($name:ident(&mut self $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {$(
        pub fn $name(&mut self $(, $argument: $type)*) $(-> $result)? {
            self.0.$name($($argument),*)
        }
    )*};
}

impl Output {
    #[ref_cast_custom]
    pub(super) fn wrap(output: &mut engine::Output) -> &mut Self;

    pub fn open(destination: Destination, budget: usize) -> anyhow::Result<Self> {
        engine::Output::open(destination.upgrade(), budget).map(Self)
    }

    pub fn record(&mut self, source: &Source, time: u64, record: &[u8], format: Format) {
        let mut formatted: Option<()> = None;
        let members: Vec<u8> = Object::members(|object| formatted = format(record, object));
        if formatted.is_some() { self.members(source, time, &members) } else { self.omit(1) }
    }

    pub fn event(&mut self, source: &Source, time: u64, fill: impl FnOnce(&mut Object<'_>)) {
        self.members(source, time, &Object::members(fill));
    }

    fn members(&mut self, source: &Source, time: u64, members: &[u8]) {
        self.0.event(source, time, |event| {
            event.serialised(members, |_| {});
        });
    }

    pub fn line(&mut self, line: &[u8], samples: u64) {
        self.0.line(into_text(line.into()).into(), samples);
    }

    pub fn document(&mut self, text: String) {
        self.0.document(text.into());
    }

    pub fn answer(&mut self, text: String) {
        self.0.answer(text.into());
    }

    pub fn snapshot(&mut self, items: &[Vec<u8>]) {
        self.0.snapshot(items.iter().map(|item| into_text(item.clone()).into()).collect());
    }

    pub fn is_status(&self) -> bool {
        self.0.is_status()
    }

    pub fn is_resource(&self) -> bool {
        self.0.is_resource()
    }

    pub fn budget(&self) -> usize {
        self.0.budget()
    }

    pub fn lost(&self) -> u64 {
        self.0.lost()
    }

    unchanged! {
        resume(&mut self, earlier: &Earlier, output_is_lines: bool);
        set_budget(&mut self, budget: usize);
        summarise(&mut self, kept: u64, omitted: u64);
        resource(&mut self, resource: Resource);
        omit(&mut self, count: u64);
        lose(&mut self, count: u64);
        leave_unattributed(&mut self, count: u64);
        warn(&mut self, topic: &'static str, message: String);
        clear_warning(&mut self, topic: &'static str);
        flush(&mut self);
        report(&mut self) -> Report;
    }
}

/// Lets it be passed to a re-exported function that takes the engine's, such as `Feed::drain`.
impl Deref for Output {
    type Target = engine::Output;
    fn deref(&self) -> &engine::Output {
        &self.0
    }
}

impl DerefMut for Output {
    fn deref_mut(&mut self) -> &mut engine::Output {
        &mut self.0
    }
}
