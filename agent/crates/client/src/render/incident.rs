//! An incident of the black box, on one screen.

use std::fmt::Write as _;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracelet_core::event::identity::{CONTAINER_NAME, NODE, POD_NAME, TIMESTAMP};
use tracelet_core::event::{Field, Type, Value};
use tracelet_core::gadgets::blackbox::{
    CAUSE, COUNT, ENTRY_COMM, ENTRY_COUNT, ENTRY_KIND, ENTRY_RESULT, ENTRY_SUBJECT, ENTRY_TIME, EXIT_CODE,
    FIRST_TIMESTAMP, GUESS, INCOMPLETE, LIFETIME, PROCESS_COMM, PROCESS_PID, PROCESS_RSS, PROCESSES, SIGNAL, STACK,
    SUMMARY, TIMELINE, USAGE, USAGE_MEMORY, USAGE_THROTTLED, USAGE_TIME,
};

use super::cell::{Style, plain};
use super::{Listing, escape_controls};

/// `trace` is the one that has recorded it.
pub fn text(incident: &Value, trace: &str, now: Timestamp) -> String {
    let ended: i128 = incident.get(TIMESTAMP).and_then(Value::as_integer).unwrap_or_default();
    let page = Page { incident, ended, style: Style { zone: TimeZone::system(), for_people: true } };
    let mut text: String = page.heading(now).iter().map(|line| format!("{}\n", escape_controls(line))).collect();
    let frames: String =
        incident.list(STACK).iter().map(|frame| format!("{}\n", escape_controls(&plain(frame)))).collect();
    for (title, body) in [
        ("The thread that crashed, innermost function first", frames),
        ("Its processes as the memory ran out", page.processes()),
        ("Before the end", page.timeline()),
        ("Its memory, and how often its CPU limit stopped it", page.usage()),
    ] {
        if !body.is_empty() {
            let _ = write!(text, "\n{title}:\n");
            text.extend(body.lines().flat_map(|line| ["  ", line, "\n"]));
        }
    }
    let caveat: &str =
        if incident.get(INCOMPLETE).is_some() { ", which did not see all of the container's life" } else { "" };
    text + &format!("\nRecorded by Trace {}{caveat}.\n", escape_controls(trace))
}

struct Page<'a> {
    incident: &'a Value,
    /// Nanoseconds since the Unix epoch.
    ended: i128,
    style: Style,
}

impl Page<'_> {
    fn heading(&self, now: Timestamp) -> Vec<String> {
        let field = |field: Field| self.incident.get(field).map(|value| self.style.cell(field.kind, value));
        let [pod, container, node, signal, summary] =
            [POD_NAME, CONTAINER_NAME, NODE, SIGNAL, SUMMARY].map(|key| field(key.field()));
        let [pod, container, node, summary] = [pod, container, node, summary].map(Option::unwrap_or_default);
        let (code, ago) = (field(EXIT_CODE.field()).unwrap_or_default(), self.span(now.as_nanosecond() - self.ended));
        let signal: String = signal.map(|name| format!(" ({name})")).unwrap_or_default();
        let lifetime: String =
            field(LIFETIME.field()).map(|time| format!(", after running for {time}")).unwrap_or_default();
        let mut lines: Vec<String> = vec![format!(
            "{pod}, container {container}, on {node}: ended {ago} ago with code {code}{signal}{lifetime}."
        )];
        if let Some(count @ 2..) = self.incident.get(COUNT).and_then(Value::as_integer::<u64>) {
            let first: i128 = self.incident.get(FIRST_TIMESTAMP).and_then(Value::as_integer).unwrap_or(self.ended);
            lines.push(format!("It has ended so {count} times, first {} ago.", self.span(now.as_nanosecond() - first)));
        }
        let label: &str = if self.incident.get(GUESS).is_some() { "Likely cause (a guess)" } else { "Cause" };
        lines.extend([String::new(), format!("{label}: {summary}.")]);
        if self.incident.text(CAUSE) == Some("exit") {
            lines.push("Its log may say more (kubectl logs --previous), and traceloop shows its last syscalls.".into());
        }
        lines
    }

    fn span(&self, nanoseconds: i128) -> String {
        self.style.cell(Type::Nanoseconds, &Value::Integer(nanoseconds.max(0)))
    }

    /// How long before the end.
    fn offset(&self, time: Option<&Value>) -> String {
        match self.span(self.ended - time.and_then(Value::as_integer).unwrap_or(self.ended)) {
            span if span == "0" => span,
            span => format!("-{span}"),
        }
    }

    fn cell(&self, item: &Value, field: impl Into<Field>) -> String {
        let field: Field = field.into();
        item.get_in_item(field).map(|value| self.style.cell(field.kind, value)).unwrap_or_default()
    }

    fn processes(&self) -> String {
        let row = |process: &Value| {
            [self.cell(process, PROCESS_PID), self.cell(process, PROCESS_COMM), self.cell(process, PROCESS_RSS)]
        };
        table(["PID", "COMM", "RSS"], self.incident.list(PROCESSES).iter().map(row))
    }

    fn timeline(&self) -> String {
        let row = |entry: &Value| {
            let words = [self.cell(entry, ENTRY_SUBJECT), self.cell(entry, ENTRY_RESULT)]
                .into_iter()
                .filter(|word| !word.is_empty());
            let repeats: String =
                entry.get_in_item(ENTRY_COUNT).map(|count| format!(" ({} times)", plain(count))).unwrap_or_default();
            let what: String = words.collect::<Vec<String>>().join(": ") + &repeats;
            [
                self.offset(entry.get_in_item(ENTRY_TIME)),
                self.cell(entry, ENTRY_COMM),
                self.cell(entry, ENTRY_KIND),
                what,
            ]
        };
        table(["TIME", "COMM", "EVENT", ""], self.incident.list(TIMELINE).iter().map(row))
    }

    fn usage(&self) -> String {
        let row = |sample: &Value| {
            let throttled: String =
                sample.get_in_item(USAGE_THROTTLED).map_or("-".into(), |percent| plain(percent) + "%");
            [self.offset(sample.get_in_item(USAGE_TIME)), self.cell(sample, USAGE_MEMORY), throttled]
        };
        table(["TIME", "MEMORY", "THROTTLED"], self.incident.list(USAGE).iter().map(row))
    }
}

/// Empty without rows.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut listing = Listing::new(&headings);
    rows.for_each(|row| listing.row(row));
    if listing.is_empty() { String::new() } else { listing.text() }
}
