//! Prints a run's lines as JSON or as a table.

use std::fs::File;
use std::io::{self, Write as _};
use std::os::fd::AsFd as _;
use std::sync::Arc;

use serde_json::Value;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use crate::gadgets::{Field, Gadget};
use crate::output::{LineSink, SinkError};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    #[default]
    Table,
    Json,
}

pub struct Printer {
    /// Standard output without its line buffer.
    out: File,
    columns: Vec<&'static Field>,
    has_heading: bool,
    closed: Arc<Notify>,
}

impl Printer {
    /// `closed` is notified when the reader has gone.
    pub fn new(gadget: &'static Gadget, style: Style, closed: Arc<Notify>) -> io::Result<Self> {
        let columns =
            gadget.fields.iter().filter(|field| style == Style::Table && field.column_width.is_some()).collect();
        Ok(Self { out: io::stdout().as_fd().try_clone_to_owned()?.into(), columns, has_heading: false, closed })
    }

    pub fn print_document(&mut self, text: &str) {
        let _ = self.write(format!("{}\n", text.trim_end()).as_bytes());
    }

    fn table(&mut self, lines: &[u8]) -> Option<String> {
        let mut text = String::new();
        for value in serde_json::Deserializer::from_slice(lines).into_iter::<Value>() {
            let value = value.ok()?;
            let rows =
                value.get("stats").unwrap_or(&value).as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            if !std::mem::replace(&mut self.has_heading, true) {
                text += &self.row(|field| field.key.to_uppercase());
            }
            for row in rows {
                text += &self.row(|field| field.key.split('.').try_fold(row, Value::get).map(cell).unwrap_or_default());
            }
        }
        Some(text)
    }

    fn row(&self, text: impl Fn(&Field) -> String) -> String {
        let padded = |field: &&Field| format!("{:1$} ", text(field), usize::from(field.column_width.unwrap_or(0)));
        format!("{}\n", self.columns.iter().map(padded).collect::<String>().trim_end())
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => {
            text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
        }
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

impl LineSink for Printer {
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError> {
        let table = if self.columns.is_empty() { None } else { self.table(lines) };
        self.out.write_all(table.as_ref().map_or(lines, |table| table.as_bytes())).map_err(|cause| {
            self.closed.notify_one();
            SinkError { written: 0, cause }
        })
    }
}

/// Resolves when standard output is a pipe whose reader has gone, even while there is nothing to write.
pub async fn reader_gone() {
    // SAFETY: standard output stays open for the life of the process.
    let watched = unsafe { AsyncFd::register_with_interest(io::stdout(), Interest::ERROR) };
    match watched {
        Ok(stdout) if stdout.ready(Interest::ERROR).await.is_ok() => {}
        // A file, which cannot be watched and has no reader to lose.
        _ => std::future::pending().await,
    }
}
