//! Shows a Trace's output as it comes: from its nodes' [`streams`] if it has them, and else from its status.
//!
//! Both lead through one [`screen`], so a user without exec rights sees the same, only later.

mod interleave;
mod parameters;
mod screen;
mod streams;
mod unseen;

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use interleave::Interleaver;
pub use parameters::RunParameters;
use screen::Screen;
use streams::{Message, Streams};
use tracelet_core::api::{Counts, Trace};
use tracelet_core::gadgets::{Gadget, Shape};
use tracelet_core::output::Document;
use tracelet_core::stream::Start;
use unseen::UnseenLines;

use super::watched::Watched;
use crate::render::Renderer;
use crate::report::causes;

const TICK: Duration = Duration::from_millis(100);
/// How many different remarks are made. Each is made once.
const REMARKS: usize = 100;

pub struct View {
    pub shape: Shape,
    screen: Screen,
    streams: Option<Streams>,
    interleaver: Interleaver,
    /// Set where this view has to rank the rows of several nodes.
    parameters: Option<RunParameters>,
    fresh: UnseenLines,
    said: BTreeSet<String>,
    lines_shown: u64,
    /// Whether the view must show every event of the run, rather than only the recent ones.
    from_start: bool,
    is_stopping: bool,
    /// Such a view reads a status only at the end, since its last intervals change as nodes report.
    sums_intervals: bool,
}

impl View {
    pub fn new(gadget: &'static Gadget, watched: &Watched, renderer: Renderer, start: Start) -> Self {
        let is_stream = watched.trace.spec.output_mode == "Stream";
        let is_cluster_wide: bool = watched.trace.spec.node.is_empty();
        Self {
            shape: renderer.shape(),
            parameters: (is_stream && renderer.shape() == Shape::Top && is_cluster_wide)
                .then(|| RunParameters::new(gadget)),
            interleaver: Interleaver::new(gadget, renderer.shape(), is_cluster_wide),
            sums_intervals: renderer.sums_intervals(),
            screen: Screen::new(renderer),
            streams: is_stream.then(|| Streams::new(&watched.cluster, start)),
            fresh: UnseenLines::default(),
            said: BTreeSet::new(),
            lines_shown: 0,
            from_start: start == Start::Run,
            is_stopping: false,
        }
    }

    /// Whether it shows anything before the run ends.
    pub fn is_live(&self) -> bool {
        self.shape.is_lines() && !self.sums_intervals
    }

    pub fn count_down(&mut self, duration: Option<Duration>) {
        duration.inspect(|duration| self.screen.count_down(*duration));
    }

    /// Nodes stop one by one, so the last interval in the status is whole only at the end.
    pub fn expect_stop(&mut self) {
        self.is_stopping = true;
    }

    /// Shows output until `is_over` holds for the Trace, or `ending` completes.
    pub async fn follow(
        &mut self,
        watched: &mut Watched,
        is_over: impl Fn(&Trace) -> bool,
        ending: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let mut ending = pin!(ending);
        let mut ticks = tokio::time::interval(TICK);
        self.take_in(watched).await?;
        while !is_over(&watched.trace) {
            let message = async {
                match &mut self.streams {
                    Some(streams) => streams.next().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = &mut ending => break,
                changed = watched.changed() => {
                    changed?;
                    self.take_in(watched).await?;
                }
                _ = ticks.tick() => {
                    self.release(Some(Instant::now())).await?;
                    // Missed ticks are not made up for, or a slow write would leave no time for reading.
                    ticks.reset();
                }
                message = message => self.receive(message).await?,
            }
        }
        Ok(())
    }

    /// Shows the rest, and says what is missing from it.
    pub async fn conclude(mut self, watched: &Watched) -> anyhow::Result<()> {
        self.is_stopping = false;
        self.take_in(watched).await?;
        let mut released = Instant::now();
        while let Some(streams) = &mut self.streams
            && let Some(message) = streams.next_of_the_last().await
        {
            self.receive(message).await?;
            if released.elapsed() > TICK {
                self.release(Some(Instant::now())).await?;
                released = Instant::now();
            }
        }
        self.release(None).await?;
        let status = watched.status();
        if self.streams.is_none() && !self.is_live() {
            self.screen.show(vec![status.output.clone().unwrap_or_default().into()]).await?;
        }
        let shown = (self.shape == Shape::Events).then_some(self.lines_shown);
        let counts = status.events.filter(|_| self.from_start || self.streams.is_none());
        self.screen.finish(counts.map(|counts| counts.seen))?;
        if let Some(account) = counts.and_then(|counts| account(counts, shown, self.interleaver.missed)) {
            self.screen.note(&account);
        }
        self.streams.map_or(Ok(()), |streams| streams.completeness())
    }

    /// Ends without waiting for more.
    pub fn leave(self) -> anyhow::Result<()> {
        Ok(self.screen.finish(None)?)
    }

    async fn take_in(&mut self, watched: &Watched) -> anyhow::Result<()> {
        let status = watched.status();
        let error = status.operation_error.as_ref().filter(|_| watched.trace.is_started());
        status.operation_warning.iter().chain(error).for_each(|warning| self.remark(warning));
        if let Some(parameters) = &mut self.parameters {
            let refreshed: anyhow::Result<()> = parameters.refresh(&watched.cluster).await;
            self.interleaver.params = parameters.of(watched).unwrap_or_else(|| self.interleaver.params.clone());
            if let Err(error) = refreshed {
                self.remark(&format!(
                    "the rows of several nodes may be ranked without the GadgetConfig's default parameters: {}",
                    causes(&error)
                ));
            }
        }
        if let Some(streams) = &mut self.streams {
            if let Err(error) = streams.attach(watched).await {
                self.remark(&causes(&error));
            }
        } else if self.is_live() && !(self.is_stopping && self.shape == Shape::Top) {
            let output = status.output.as_deref().unwrap_or_default();
            let lines = self.fresh.lines(output, self.shape == Shape::Top);
            self.show(lines.into_iter().map(Document::from).collect()).await?;
        }
        Ok(())
    }

    async fn receive(&mut self, message: Message) -> anyhow::Result<()> {
        match message {
            Message::Trouble(text) => self.remark(&text),
            Message::Opened(node) => self.interleaver.note_opened(&node, Instant::now()),
            Message::Ended(node) => self.interleaver.note_ended(&node),
            Message::Line { node, text } => {
                if let Some(notice) = self.interleaver.add(&node, text, Instant::now()) {
                    self.remark(&format!("{node}: {notice}"));
                }
            }
        }
        if self.interleaver.is_full() { self.release(None).await } else { Ok(()) }
    }

    /// Shows the lines that have waited long enough by `now`, or all.
    async fn release(&mut self, now: Option<Instant>) -> anyhow::Result<()> {
        let nodes = self.streams.as_ref().map_or(0, Streams::readers);
        let lines = self.interleaver.take(now, nodes);
        self.show(lines).await
    }

    async fn show(&mut self, lines: Vec<Document>) -> anyhow::Result<()> {
        self.lines_shown += lines.len() as u64;
        if lines.is_empty() { Ok(()) } else { self.screen.show(lines).await }
    }

    fn remark(&mut self, text: &str) {
        if !text.is_empty() && self.said.len() < REMARKS && self.said.insert(text.into()) {
            self.screen.note(&format!("warning: {text}"));
        }
    }
}

/// `shown` is `None` for a summary, whose counts are worth a line only when something is missing.
fn account(Counts { seen, kept, lost, unattributed, .. }: Counts, shown: Option<u64>, missed: u64) -> Option<String> {
    let included = shown.unwrap_or(kept);
    // A summary counts samples, which cannot be compared with the number of lines that were shown.
    let skipped = shown.map_or(0, |_| missed);
    let unfit = [lost, included, skipped].into_iter().fold(seen, u64::saturating_sub);
    let gaps = [
        (skipped, "skipped"),
        (unfit, "did not fit"),
        (lost, "lost on the node"),
        (unattributed, "from unknown containers"),
    ];
    let gaps: String =
        gaps.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!(", {count} {why}")).collect();
    match shown {
        Some(_) => Some(format!("Events: {seen} seen, {included} shown{gaps}.")),
        None => (!gaps.is_empty()).then(|| format!("Samples: {seen} seen, {included} in the output{gaps}.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_account_names_each_kind_of_gap() {
        let said = account(Counts::new(7, 1, 2), Some(5), 2).unwrap();
        assert_eq!(said, "Events: 10 seen, 5 shown, 2 skipped, 1 did not fit, 2 lost on the node.");
        assert_eq!(account(Counts::new(7, 0, 0), None, 0), None);
    }
}
