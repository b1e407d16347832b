//! Printing that is not a gadget's output: lists, reports and remarks.

use std::io;
use std::io::Write as _;

use anyhow::Context as _;
use serde::Serialize;

use super::harmless;
use super::terminal::harmless_lines;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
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

pub fn json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(format!("{}\n", harmless_lines(&serde_json::to_string_pretty(value)?)))
}

pub fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // An escape means nothing in an unquoted scalar. JSON is YAML too, and quotes them all.
    if harmless_lines(&text) == text { Ok(text) } else { json(value) }
}

/// Unlike `print!`, it does not panic on a closed pipe.
pub fn print(text: &str) -> anyhow::Result<()> {
    io::stdout().write_all(text.as_bytes()).context("writing the output")
}

/// One harmless line on standard error, which may be a closed pipe too.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", harmless(text)).as_bytes());
}
