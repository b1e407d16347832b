//! A gadget's rows as a table: one that grows, for events, and one that is drawn whole, for the rest.

use jiff::tz::TimeZone;
use tracelet_core::event::{Field, Type, Value};
use tracelet_core::gadgets::{Gadget, capabilities, dns, traceloop};

use super::cell::Style;
use super::columns::Column;
use super::terminal::{Colour, Terminal};
use super::{Listing, terminal};

pub struct Table {
    columns: Vec<Column>,
    listing: Listing,
    style: Style,
    /// The fields whose value tells that a call failed.
    errnos: Vec<Field>,
    terminal: Terminal,
    with_heading: bool,
    printed_heading: Option<String>,
    /// How many lines above the cursor the next frame may overwrite.
    drawn: usize,
}

impl Table {
    pub fn new(gadget: &Gadget, columns: Vec<Column>, terminal: Terminal, with_heading: bool) -> Self {
        let listing = Listing::new(&columns.iter().map(Column::heading).collect::<Vec<_>>());
        let style = Style { zone: TimeZone::system(), for_people: terminal.interactive };
        let errnos: Vec<Field> = gadget.fields.iter().filter(|field| field.kind == Type::Errno).copied().collect();
        Self { columns, listing, style, errnos, terminal, with_heading, printed_heading: None, drawn: 0 }
    }

    fn lines(&mut self, rows: &[Value]) -> Vec<String> {
        for row in rows {
            self.listing.row(self.columns.iter().map(|column| column.cell(row, &self.style)));
        }
        self.listing.take_lines()
    }

    fn heading(&self) -> Option<String> {
        self.with_heading.then(|| self.listing.heading())
    }

    /// More rows. A terminal gets the heading again when a column had to grow.
    pub fn append(&mut self, rows: &[Value]) -> String {
        self.listing.widen(self.columns.iter().map(|column| column.width));
        let lines = self.lines(rows);
        let is_due = |heading: &String| {
            self.printed_heading.as_ref().is_none_or(|printed| self.terminal.interactive && printed != heading)
        };
        let heading = self.heading().filter(is_due);
        self.printed_heading = heading.clone().or(self.printed_heading.take());
        let heading = heading.map(|heading| self.terminal.paint(Colour::Bold, &heading));
        let paint = |(line, row): (String, &Value)| {
            if has_failed(row, &self.errnos) { self.terminal.paint(Colour::Red, &line) } else { line }
        };
        heading.into_iter().chain(lines.into_iter().zip(rows).map(paint)).map(|line| line + "\n").collect()
    }

    pub fn whole(&mut self, rows: &[Value]) -> String {
        let lines = self.lines(rows);
        let heading = self.heading().map(|heading| self.terminal.paint(Colour::Bold, &heading));
        heading.into_iter().chain(lines).map(|line| line + "\n").collect()
    }

    /// One interval of a top. On a terminal it takes the place of the one before.
    pub fn frame(&mut self, rows: &[Value]) -> String {
        if !self.terminal.interactive {
            let gap = if std::mem::replace(&mut self.drawn, 1) > 0 && self.with_heading { "\n" } else { "" };
            return format!("{gap}{}", self.whole(rows));
        }
        // A line that wrapped or scrolled away could not be overwritten. Two rows are for the progress bar.
        let (width, height) = terminal::size();
        let lines = self.lines(rows);
        let heading = self.heading().map(|line| self.terminal.paint(Colour::Bold, terminal::clipped(&line, width)));
        let lines = heading.into_iter().chain(lines.iter().map(|line| terminal::clipped(line, width).into()));
        let lines: Vec<String> = lines.take(height.saturating_sub(2).max(1)).collect();
        let back = match std::mem::replace(&mut self.drawn, lines.len()) {
            0 => String::new(),
            drawn => format!("\r\x1b[{drawn}A\x1b[J"),
        };
        lines.iter().fold(back, |text, line| text + line + "\n")
    }

    /// Something else was printed below the frame, so it must not be overwritten.
    pub fn keep_frame(&mut self) {
        if self.terminal.interactive {
            self.drawn = 0;
        }
    }
}

fn has_failed(row: &Value, errnos: &[Field]) -> bool {
    errnos.iter().any(|field| row.get(*field).is_some_and(|errno| *errno != Value::Integer(0)))
        || row.text(traceloop::RET).is_some_and(|result| result.starts_with("-1 "))
        || row.text(capabilities::VERDICT) == Some("Deny")
        || row.text(dns::RCODE).is_some_and(|code| code != "No Error")
}
