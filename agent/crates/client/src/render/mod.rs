//! Turns a gadget's output into what the user asked to see. Standalone mode and the plugin share it.
//!
//! A [`Renderer`] is fed JSON as the agent writes it, and knows a gadget only by its description.

mod columns;
mod functions;
mod graph;
mod histogram;
mod listing;
mod objects;
mod progress;
mod table;
mod terminal;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::io::{IsTerminal as _, Write};
use std::os::fd::AsFd as _;
use std::time::Duration;

pub use columns::COMMON as COMMON_COLUMNS;
use graph::Graph;
use indicatif::ProgressBar;
pub use listing::Listing;
pub use objects::{ObjectFormat, json, note, print, yaml};
use serde_json::Value;
use table::Table;
pub use terminal::harmless;
use terminal::{Terminal, harmless_lines};
use tracelet_core::gadgets::{Gadget, Operation, Shape};
use tracelet_core::output::profile;

use crate::Exit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    /// A table of every field
    Wide,
    /// As the agent writes it; events are one to a line
    Json,
    Yaml,
    /// A flame graph, for profile
    Svg,
    /// For profile, to be read by `go tool pprof`
    Pprof,
    /// For profile: one line for each stack
    Folded,
    /// Graphviz, for network-graph
    #[value(alias = "graphviz")]
    Dot,
    /// For network-graph: the NetworkPolicies that allow what was seen
    Policy,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "rendering")]
#[command(next_help_heading = "Output")]
pub struct Options {
    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t, ignore_case = true)]
    pub output: Format,
    /// The table's columns, such as pod,comm; or changes to the usual ones, such as +uid,-time
    #[arg(long, value_name = "NAMES", value_delimiter = ',', allow_hyphen_values = true)]
    pub columns: Vec<String>,
    /// Leave out the table's heading
    #[arg(long)]
    pub no_headers: bool,
}

/// How much a row must say about where it is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Host,
    Namespace,
    Namespaces,
}

pub struct Renderer {
    shape: Shape,
    format: Format,
    place: Place,
    with_heading: bool,
    terminal: Terminal,
    table: Table,
    graph: Graph,
    progress: Option<ProgressBar>,
    out: Box<dyn Write + Send>,
}

impl Renderer {
    /// Writes to standard output, without its line buffer.
    pub fn new(gadget: &Gadget, options: &Options, place: Place) -> anyhow::Result<Self> {
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let renderer = Self::writing_to(Box::new(out), Terminal::of_stdout(), gadget, options, place);
        match options.output {
            _ if renderer.is_err() || !io::stdout().is_terminal() => renderer,
            Format::Svg => Err("-o svg writes a picture; send it to a file, with > profile.svg".into()),
            Format::Pprof => Err("-o pprof writes binary data; send it to a file, with > profile.pb.gz".into()),
            _ => renderer,
        }
        .map_err(|misuse| Exit::Usage(misuse).into())
    }

    fn writing_to(
        out: Box<dyn Write + Send>,
        terminal: Terminal,
        gadget: &Gadget,
        options: &Options,
        place: Place,
    ) -> Result<Self, String> {
        let (format, with_heading) = (options.output, !options.no_headers);
        let shape = if format == Format::Policy { Shape::Policy } else { gadget.shape };
        match format {
            Format::Svg | Format::Pprof | Format::Folded if shape != Shape::Stacks => {
                return Err(format!("{} records no stacks; svg, pprof and folded are for profile", gadget.name));
            }
            Format::Dot if !Graph::suits(gadget) => {
                return Err(format!("{} makes no graph; dot is for network-graph", gadget.name));
            }
            Format::Policy if !gadget.operations.contains(&Operation::Generate) => {
                return Err(format!("{} makes no policy; network-graph and seccomp do", gadget.name));
            }
            Format::Table | Format::Wide if has_columns(gadget) => {}
            _ if !options.columns.is_empty() => return Err("this output has no columns to choose from".into()),
            _ => {}
        }
        let table = Table::new(columns::choose(gadget, options, place)?, terminal, with_heading);
        Ok(Self { shape, format, place, with_heading, terminal, table, graph: Graph::default(), progress: None, out })
    }

    /// The form of the output that it is to be given.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// For an event gadget whose `generate` has put a policy in the place of its events.
    pub fn expect_policy(&mut self) {
        self.shape = Shape::Policy;
    }

    /// Shows progress, unless a program that reads the lines may be printing to the same terminal.
    pub fn count_down(&mut self, duration: Duration) {
        let to_file = rustix::fs::fstat(io::stdout())
            .is_ok_and(|file| rustix::fs::FileType::from_raw_mode(file.st_mode).is_file());
        if self.terminal.interactive || to_file || !self.shape.is_lines() {
            self.progress = Some(progress::bar(duration));
        }
    }

    /// Says something on standard error, out of the way of a bar or a top.
    pub fn note(&mut self, text: &str) {
        self.table.keep_frame();
        match &self.progress {
            Some(bar) => bar.suspend(|| note(text)),
            None => note(text),
        }
    }

    /// Takes whole lines, or a whole document.
    pub fn show(&mut self, output: &[u8]) -> io::Result<()> {
        // The hot path of standalone mode.
        if self.format == Format::Json && !self.terminal.interactive && output.ends_with(b"\n") {
            return self.write(output);
        }
        let text = String::from_utf8_lossy(output);
        if text.trim().is_empty() {
            return Ok(());
        }
        let rendered = match self.format {
            Format::Svg | Format::Pprof | Format::Folded => {
                self.stacks(&text).map_err(|error| io::Error::other(format!("{error:#}")))?
            }
            // What is not JSON, such as folded stacks, is shown as it is.
            _ => self.text(&text).unwrap_or_else(|| format!("{}\n", harmless_lines(text.trim_end()))).into_bytes(),
        };
        self.write(&rendered)
    }

    /// Writes what could not be written before the end.
    pub fn finish(&mut self) -> io::Result<()> {
        self.progress = None;
        if self.format != Format::Dot {
            return Ok(());
        }
        if self.graph.left_out > 0 {
            note(&format!("warning: the graph is full; {} connections are left out", self.graph.left_out));
        }
        self.write(self.graph.dot().as_bytes())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &self.progress {
            Some(bar) if self.terminal.interactive => bar.suspend(|| self.out.write_all(bytes)),
            _ => self.out.write_all(bytes),
        }
    }

    fn stacks(&self, document: &str) -> anyhow::Result<Vec<u8>> {
        Ok(match self.format {
            Format::Svg => profile::to_flame_graph(document, "CPU profile")?.into_bytes(),
            Format::Pprof => profile::to_pprof(document)?,
            _ => harmless_lines(&profile::to_folded(document)?).into_owned().into_bytes(),
        })
    }

    fn text(&mut self, output: &str) -> Option<String> {
        if self.format == Format::Json {
            return None;
        }
        let values = serde_json::Deserializer::from_str(output).into_iter().collect::<Result<Vec<Value>, _>>().ok()?;
        let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let listed = || values.iter().flat_map(items).collect::<Vec<_>>();
        Some(match (self.format, self.shape) {
            (Format::Yaml, shape) => {
                let start = if shape.is_lines() { "---\n" } else { "" };
                values.iter().map(|value| Some(format!("{start}{}", yaml(value).ok()?))).collect::<Option<_>>()?
            }
            (Format::Dot, Shape::Events) => {
                values.iter().for_each(|event| self.graph.add(event));
                String::new()
            }
            (_, Shape::Events) => self.table.append(&values),
            (_, Shape::Top) => values.iter().map(|interval| self.table.frame(&items(&interval["stats"]))).collect(),
            (_, Shape::Snapshot) => self.table.whole(&listed()),
            (_, Shape::Recorder) => recorded_containers(&listed()).unwrap_or_else(|| self.table.whole(&listed())),
            (_, Shape::Histogram) => histogram::bars(values.first()?, self.terminal, self.with_heading)?,
            (format, Shape::Stacks) => {
                let rows = if format == Format::Wide { usize::MAX } else { functions::HOTTEST };
                functions::hottest(&listed(), self.place, rows).text_for(self.terminal, self.with_heading)
            }
            (_, Shape::Policy) => return None,
        })
    }
}

pub fn has_columns(gadget: &Gadget) -> bool {
    !matches!(gadget.shape, Shape::Histogram | Shape::Stacks | Shape::Policy)
}

/// Until it is asked for their events, a recorder lists its containers.
fn recorded_containers(items: &[Value]) -> Option<String> {
    items.first()?.get("containerID")?;
    let mut listing = Listing::new(&["NAMESPACE", "POD", "CONTAINER", "ID"]);
    for item in items {
        listing
            .row(["namespace", "podname", "containername", "containerID"].map(|key| item[key].as_str().unwrap_or("-")));
    }
    Some(listing.text())
}
