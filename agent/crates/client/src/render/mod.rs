//! Turns a gadget's output into what the user asked to see. Standalone mode and the plugin share it.
//!
//! A [`Renderer`] is given an agent's JSON, or the values of a run in the same process. It knows a gadget only by
//! its description.

mod capture;
mod cell;
mod columns;
mod functions;
mod graph;
mod histogram;
mod incident;
mod listing;
mod objects;
mod options;
mod progress;
mod slowness;
mod table;
mod terminal;
#[cfg(test)]
mod tests;

use std::io;
use std::io::{IsTerminal as _, Write};
use std::time::Duration;

use capture::Capture;
pub use columns::COMMON as COMMON_COLUMNS;
use graph::Graph;
use histogram::Totals;
pub(crate) use incident::text as incident;
use indicatif::ProgressBar;
pub use listing::Listing;
pub use objects::{ObjectFormat, json, note, print, yaml};
pub use options::{Extent, Format, Options};
pub(crate) use progress::bar as progress_bar;
pub(crate) use slowness::{Observation, Subject};
use table::Table;
pub use terminal::escape_controls;
use terminal::{Terminal, escape_controls_in_lines};
use tracelet_core::event::Value;
use tracelet_core::gadgets::traceloop::{LISTED_CONTAINER, LISTED_ID, LISTED_NAMESPACE, LISTED_POD};
use tracelet_core::gadgets::{Gadget, Operation, Query, Shape};
use tracelet_core::output::Document;
use tracelet_core::output::network_policy::Policies;
use tracelet_core::output::profile::{Folded, Unit};
use tracelet_core::output::top::STATS;
use tracelet_core::parameters::Params;

use crate::Exit;

/// Prints one run's output in the chosen format.
pub struct Renderer {
    shape: Shape,
    unit: Unit,
    format: Format,
    extent: Extent,
    with_heading: bool,
    terminal: Terminal,
    table: Table,
    graph: Graph,
    totals: Option<Totals>,
    capture: Option<Capture>,
    progress: Option<ProgressBar>,
    out: Box<dyn Write + Send>,
}

impl Renderer {
    /// Writes to standard output.
    pub fn new(gadget: &Gadget, params: &Params, options: &Options, extent: Extent) -> anyhow::Result<Self> {
        let renderer = Self::writing_to(Box::new(io::stdout()), Terminal::of_stdout(), gadget, params, options, extent);
        match options.output {
            _ if renderer.is_err() || !io::stdout().is_terminal() => renderer,
            Format::Svg => Err("-o svg writes a picture; send it to a file, with > profile.svg".into()),
            Format::Pprof => Err("-o pprof writes binary data; send it to a file, with > profile.pb.gz".into()),
            Format::Pcap => Err("-o pcap writes binary data; send it to a file, or to | wireshark -k -i -".into()),
            _ => renderer,
        }
        .map_err(|misuse| Exit::Usage(misuse).into())
    }

    fn writing_to(
        out: Box<dyn Write + Send>,
        terminal: Terminal,
        gadget: &Gadget,
        params: &Params,
        options: &Options,
        extent: Extent,
    ) -> Result<Self, String> {
        let (format, with_heading) = (options.output, !options.no_headers);
        let shape = if format == Format::Policy { Shape::Policy } else { gadget.shape_with(params) };
        let query: Query = gadget.query(params)?;
        match format {
            Format::Svg | Format::Pprof | Format::Folded if shape != Shape::Stacks => {
                return Err(format!(
                    "{} records no stacks; svg, pprof and folded are for profile, offcpu and memleak",
                    gadget.name
                ));
            }
            Format::Pcap if !Capture::suits(gadget) => {
                return Err(format!("{} captures no packets; pcap is for tcpdump", gadget.name));
            }
            Format::Dot | Format::Policy | Format::Pcap if query.grouping.is_some() => {
                return Err(
                    "a graph, a policy or a capture is made of single events, so it does not go with `by`".into()
                );
            }
            Format::Dot if !Graph::suits(gadget) => {
                return Err(format!("{} makes no graph; dot is for network-graph", gadget.name));
            }
            Format::Policy if !gadget.operations.contains(&Operation::Generate) => {
                return Err(format!("{} makes no policy; network-graph, seccomp and capabilities do", gadget.name));
            }
            Format::Table | Format::Wide if has_columns(gadget) => {}
            _ if !options.columns.is_empty() => return Err("this output has no columns to choose from".into()),
            _ => {}
        }
        let table = Table::new(gadget, columns::choose(gadget, &query, options, extent)?, terminal, with_heading);
        let unit = Unit::of(gadget.fields);
        Ok(Self {
            shape,
            unit,
            format,
            extent,
            with_heading,
            terminal,
            table,
            graph: Graph::default(),
            totals: query.grouping.as_ref().filter(|_| format == Format::Table).and_then(Totals::of),
            capture: (format == Format::Pcap).then(Capture::new).transpose().map_err(|error| error.to_string())?,
            progress: None,
            out,
        })
    }

    /// The form of the output that it is to be given.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Whether it adds up all intervals, and prints them only at the end.
    pub fn sums_intervals(&self) -> bool {
        self.totals.is_some()
    }

    /// For an event gadget whose `generate` has put a policy in the place of its events.
    pub fn expect_policy(&mut self) {
        self.shape = Shape::Policy;
    }

    /// Shows progress, unless a program that reads the lines may be printing to the same terminal.
    pub fn count_down(&mut self, duration: Duration) {
        if self.terminal.interactive || terminal::stdout_is_file() || !self.shape.is_lines() {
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

    /// Whether it prints the text that a run writes as it is, and so has no use for values.
    pub fn wants_text(&self) -> bool {
        self.format == Format::Json
            || (self.shape == Shape::Policy && !matches!(self.format, Format::Yaml | Format::Dot))
    }

    /// Prints whole lines, or a whole document, as they are but for what a terminal would act on.
    pub fn show_text(&mut self, output: &[u8]) -> io::Result<()> {
        // The hot path of standalone mode.
        if self.format == Format::Json && !self.terminal.interactive && output.ends_with(b"\n") {
            return self.write(output);
        }
        match String::from_utf8_lossy(output).trim_end() {
            "" => Ok(()),
            text => self.write(format!("{}\n", escape_controls_in_lines(text)).as_bytes()),
        }
    }

    /// Takes what agents wrote. A document without a value is read here, unless its text is all that is wanted.
    pub fn show_documents(&mut self, documents: Vec<Document>) -> io::Result<()> {
        if self.wants_text() {
            let lines: String = documents
                .iter()
                .map(|document| document.text.trim_end())
                .filter(|text| !text.is_empty())
                .flat_map(|text| [text, "\n"])
                .collect();
            return self.show_text(lines.as_bytes());
        }
        let values = documents
            .into_iter()
            .flat_map(|document| document.value.map_or_else(|| read(document.text), |value| vec![value]));
        self.show_values(&values.collect::<Vec<Value>>())
    }

    /// Takes events or whole documents. One that is not JSON, such as folded stacks, is given as text.
    pub fn show_values(&mut self, values: &[Value]) -> io::Result<()> {
        if self.capture.is_some() {
            return self.write_capture(|capture| values.iter().try_for_each(|event| capture.add(event)));
        }
        for alike in values.chunk_by(|a, b| a.as_str().is_none() && b.as_str().is_none()) {
            let rendered: anyhow::Result<Vec<u8>> = match (self.format, alike) {
                (Format::Svg | Format::Pprof | Format::Folded, [profile, ..]) => self.stacks(profile),
                (_, [Value::Text(text)]) => {
                    self.show_text(text.as_bytes())?;
                    continue;
                }
                _ => self.text(alike).map(String::into_bytes),
            };
            self.write(&rendered.map_err(|error| io::Error::other(format!("{error:#}")))?)?;
        }
        Ok(())
    }

    /// Writes what must come first, so that a program that reads it need not wait for an event.
    pub fn begin(&mut self) -> io::Result<()> {
        self.write_capture(|_| Ok(()))
    }

    fn write_capture(&mut self, add: impl FnOnce(&mut Capture) -> anyhow::Result<()>) -> io::Result<()> {
        let Some(capture) = &mut self.capture else { return Ok(()) };
        let bytes: Vec<u8> =
            add(capture).map(|()| capture.take()).map_err(|error| io::Error::other(format!("{error:#}")))?;
        self.write(&bytes)
    }

    /// Writes what could not be written before the end. `seen` is how many events it would have had with none missing.
    pub fn finish(&mut self, seen: Option<u64>) -> io::Result<()> {
        self.progress = None;
        self.write_capture(|capture| seen.map_or(Ok(()), |seen| capture.account(seen)))?;
        if let Some(totals) = self.totals.take() {
            return self.write(totals.text(self.terminal, self.with_heading).as_bytes());
        }
        if self.format != Format::Dot {
            return Ok(());
        }
        if self.graph.left_out > 0 {
            note(&format!("warning: the graph is full; {} connections are left out", self.graph.left_out));
        }
        self.write(self.graph.dot().as_bytes())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut write = || self.out.write_all(bytes).and_then(|()| self.out.flush());
        match &self.progress {
            Some(bar) if self.terminal.interactive => bar.suspend(write),
            _ => write(),
        }
    }

    fn stacks(&self, profile: &Value) -> anyhow::Result<Vec<u8>> {
        let stacks: Folded = profile.as_str().map_or_else(|| Ok(Folded::of_stacks(profile.items())), Folded::parse)?;
        let stacks: Folded = stacks.in_unit(self.unit);
        Ok(match self.format {
            Format::Svg => stacks.to_flame_graph(title(self.unit))?.into_bytes(),
            Format::Pprof => stacks.to_pprof()?,
            _ => escape_controls_in_lines(&stacks.text()).into_owned().into_bytes(),
        })
    }

    fn text(&mut self, values: &[Value]) -> anyhow::Result<String> {
        let listed: &[Value] = &values.iter().flat_map(Value::items).cloned().collect::<Vec<Value>>();
        Ok(match (self.format, self.shape) {
            (Format::Yaml, shape) => {
                let start: &str = if shape.is_lines() { "---\n" } else { "" };
                values.iter().map(|value| Ok(format!("{start}{}", yaml(value)?))).collect::<anyhow::Result<_>>()?
            }
            (Format::Dot, Shape::Events) => {
                values.iter().for_each(|event| self.graph.add(event));
                String::new()
            }
            (Format::Dot, _) => {
                let policies = values.iter().filter_map(|value| Policies::from_json(&value.to_json()));
                policies.for_each(|policies| self.graph.add_policies(&policies));
                String::new()
            }
            (_, Shape::Events) => self.table.append(values),
            (_, Shape::Top) if let Some(totals) = &mut self.totals => {
                values.iter().for_each(|interval| totals.add(interval.list(STATS)));
                String::new()
            }
            (_, Shape::Top) => values.iter().map(|interval| self.table.frame(interval.list(STATS))).collect(),
            (_, Shape::Snapshot) => self.table.whole(listed),
            (_, Shape::Recorder) => recorded_containers(listed).unwrap_or_else(|| self.table.whole(listed)),
            (_, Shape::Histogram) => {
                values.iter().take(1).map(|value| histogram::bars(value, self.terminal, self.with_heading)).collect()
            }
            (format, Shape::Stacks) => {
                let rows: usize = if format == Format::Wide { usize::MAX } else { functions::HOTTEST };
                functions::hottest(listed, self.unit, self.extent, rows).text_for(self.terminal, self.with_heading)
            }
            (_, Shape::Policy) => values.iter().map(json).collect::<anyhow::Result<_>>()?,
        })
    }
}

fn title(unit: Unit) -> &'static str {
    match unit {
        Unit::Samples => "CPU profile",
        Unit::Microseconds => "Blocked time",
        Unit::Bytes => "Memory that is not freed",
    }
}

/// Whether the gadget's result is a table whose columns `--columns` can choose.
pub fn has_columns(gadget: &Gadget) -> bool {
    !matches!(gadget.shape, Shape::Histogram | Shape::Stacks | Shape::Policy)
}

/// The JSON values in an agent's text, or else the text itself.
fn read(text: String) -> Vec<Value> {
    let values =
        serde_json::Deserializer::from_str(&text).into_iter::<serde_json::Value>().map(|json| json.map(Value::from));
    values.collect::<Result<_, _>>().unwrap_or_else(|_| vec![Value::Text(text)])
}

/// Until it is asked for their events, a recorder lists its containers.
fn recorded_containers(items: &[Value]) -> Option<String> {
    items.first()?.get(LISTED_ID)?;
    let mut listing = Listing::new(&["NAMESPACE", "POD", "CONTAINER", "ID"]);
    for item in items {
        listing
            .row([LISTED_NAMESPACE, LISTED_POD, LISTED_CONTAINER, LISTED_ID].map(|key| item.text(key).unwrap_or("-")));
    }
    Some(listing.text())
}
