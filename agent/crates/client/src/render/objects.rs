//! Printing that is not a gadget's output: lists, reports and remarks.

use std::io;
use std::io::Write as _;

use anyhow::Context as _;
use serde::Serialize;

use super::escape_controls;
use super::terminal::escape_controls_in_lines;

/// The values of `--output` for what is not a gadget's result, such as a list of Traces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[expect(missing_docs, reason = "clap would spread each command's help over more lines")]
pub enum ObjectFormat {
    #[default]
    Table,
    Wide,
    Json,
    Yaml,
}

impl ObjectFormat {
    /// `table` is told whether to be wide.
    pub fn print(self, data: &impl Serialize, table: impl FnOnce(bool) -> String) -> anyhow::Result<()> {
        print(&match self {
            Self::Table | Self::Wide => table(self == Self::Wide),
            Self::Json => json(data)?,
            Self::Yaml => yaml(data)?,
        })
    }
}

/// Indented JSON, with control characters escaped.
pub fn json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(format!("{}\n", escape_controls_in_lines(&serde_json::to_string_pretty(value)?)))
}

/// YAML, or JSON if the value holds control characters.
pub fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // An escape means nothing in an unquoted scalar. JSON is YAML too, and quotes them all.
    if escape_controls_in_lines(&text) == text { Ok(text) } else { json(value) }
}

/// Unlike `print!`, it does not panic on a closed pipe.
pub fn print(text: &str) -> anyhow::Result<()> {
    io::stdout().write_all(text.as_bytes()).context("writing the output")
}

/// Prints one line on standard error, with control characters escaped. A closed pipe is ignored.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", escape_controls(text)).as_bytes());
}
