//! What a run's [`Query`] makes of each event and row: it is masked, tested, given its context, and grouped.

use tracelet_core::event::common::{GID, UID};
use tracelet_core::event::{Event, Field, Value};
use tracelet_core::gadgets::Query;
use tracelet_core::output::Document;
use tracelet_records::Header;

use super::Source;

/// Whose event it is, as far as the gadget says.
pub(crate) struct Subject<'a> {
    pub source: &'a Source,
    pub header: &'a Header,
    pub pid: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// Knows the fields that `ancestry` and `stack` add.
pub(crate) trait Enricher: Send {
    fn enrich(&mut self, subject: &Subject<'_>, event: &mut Event<'_>);

    /// Prepares for a container's events.
    fn meet(&mut self, source: &Source);

    /// Lets go of what it holds of a container.
    fn forget(&mut self, source: &Source);

    /// Called several times a second while events arrive, even if all of them are rejected.
    fn tick(&mut self);

    /// What it has had to leave out.
    fn shortfall(&self) -> Option<String>;
}

pub(super) enum Sifted {
    Rejected,
    Malformed,
    /// The event is kept as it is.
    Whole,
    /// It is kept with these fields as its own, which an Exporter needs too.
    Rewritten(Value),
    /// The fields that `by` reads.
    Grouped(Value),
}

#[derive(Default)]
pub(super) struct Sieve {
    pub query: Query,
    pub enricher: Option<Box<dyn Enricher>>,
    /// The only fields that are decoded for an event that is then rejected or grouped.
    wanted: Vec<Field>,
    /// False while events pass as they are, which is then all that they cost.
    pub is_active: bool,
}

impl Sieve {
    pub fn set_query(&mut self, query: Query) {
        let of_subject = query.ancestry.into_iter().flat_map(|process| [process, UID.field(), GID.field()]);
        self.wanted = query.fields().chain(of_subject).collect();
        self.is_active =
            !self.wanted.is_empty() || query.redactor.is_some() || query.has_stack || query.exporter.is_some();
        self.query = query;
    }

    /// `fill` gives `None` for a malformed record.
    pub fn sift(&mut self, source: &Source, header: &Header, fill: &dyn Fn(&mut Event<'_>) -> Option<()>) -> Sifted {
        let (query, mut filled): (&Query, Option<()>) = (&self.query, None);
        let mut picked: Value = Event::pick(&self.wanted, |event| {
            source.write_at(header.time, event);
            filled = fill(event);
        });
        if filled.is_none() {
            return Sifted::Malformed;
        }
        let holds = |event: &Value, is_context: bool| {
            query.conditions.iter().filter(|it| it.path.is_context() == is_context).all(|it| it.holds(event))
        };
        query.redact(&mut picked);
        // The context takes system calls, so an event that can be rejected without it does not get any.
        if !holds(&picked, false) {
            return Sifted::Rejected;
        }
        let number = |field: Option<Field>| picked.get(field?)?.as_integer();
        let [pid, uid, gid] = [query.ancestry, Some(UID.field()), Some(GID.field())].map(number);
        let subject = Subject { source, header, pid, uid, gid };
        let mut context: Value =
            Event::value(|event| self.enricher.iter_mut().for_each(|it| it.enrich(&subject, event)));
        query.redact(&mut context);
        if !holds(&context, true) {
            return Sifted::Rejected;
        }
        if query.grouping.is_some() {
            picked.append(context);
            return Sifted::Grouped(picked);
        }
        if query.redactor.is_none() && query.exporter.is_none() && context.members().is_empty() {
            return Sifted::Whole;
        }
        let mut own: Value = Event::value(|event| _ = fill(event));
        query.redact(&mut own);
        own.append(context);
        Sifted::Rewritten(own)
    }
}

/// The queries that apply to the rows of a top, a snapshot or a recording. All mask a row before any tests it.
#[derive(Clone, Copy)]
pub(crate) struct RowSieve<'a> {
    pub queries: &'a [Query],
    pub with_values: bool,
}

impl RowSieve<'_> {
    pub fn keeps(self, fill: impl FnOnce(&mut Event<'_>)) -> bool {
        let conditions = || self.queries.iter().flat_map(|query| &query.conditions);
        let wanted: Vec<Field> = conditions().map(|condition| condition.path.field).collect();
        wanted.is_empty() || {
            let row: Value = self.masked(Event::pick(&wanted, fill));
            conditions().all(|condition| condition.holds(&row))
        }
    }

    pub fn is_masking(self) -> bool {
        self.queries.iter().any(|query| query.redactor.is_some())
    }

    pub fn document(self, fill: impl Fn(&mut Event<'_>)) -> Document {
        if !self.is_masking() {
            return Document::of_event(self.with_values, fill);
        }
        let row: Value = self.masked(Event::value(fill));
        Document { text: row.to_json(), value: self.with_values.then_some(row) }
    }

    fn masked(self, mut row: Value) -> Value {
        self.queries.iter().for_each(|query| query.redact(&mut row));
        row
    }
}
