//! `outputMode: Status`: the newest lines, published only when they have changed.

use std::borrow::Cow;

use serde_bytes::{ByteBuf, Bytes};
use serde_json::value::RawValue;
use tracelet_core::api::{Counts, total};

use super::recent::{Form, Line, Recent};
use super::{Restorer, Saver, Source};
use crate::kernel::clock;

pub(super) struct StatusLines {
    recent: Recent,
    /// Stands for lines that belong to no container.
    nobody: Source,
    changed: bool,
    /// How many events were in the latest text.
    published: u64,
}

impl StatusLines {
    pub fn new(budget: usize) -> Self {
        Self { recent: Recent::new(budget), nobody: Source::new(Default::default()), changed: false, published: 0 }
    }

    #[inline]
    pub fn push(&mut self, source: &Source, time: u64, bytes: &[u8], form: Form) {
        self.recent.push(source, time, bytes, form);
        self.changed = true;
    }

    pub fn push_line(&mut self, line: &str, samples: u64) {
        self.push(&self.nobody.clone(), clock::since_boot(), line.as_bytes(), Form::Line(samples));
    }

    /// Takes over an earlier agent's lines, which stand for `kept` events. False if `output` is not lines of JSON,
    /// as after an operation has written a document.
    pub fn resume(&mut self, output: &str, kept: u64) -> bool {
        let lines: Vec<&str> = output.lines().collect();
        if lines.is_empty() || lines.iter().any(|line| serde_json::from_str::<&RawValue>(line).is_err()) {
            return false;
        }
        // A line of a top stands for many samples, and which line for how many is not stored.
        let (each, extra) = (kept / lines.len() as u64, kept % lines.len() as u64);
        for (index, line) in (0..).zip(lines) {
            self.push(&self.nobody.clone(), 0, line.as_bytes(), Form::Line(each + u64::from(index < extra)));
        }
        true
    }

    /// Only the lines that fit are saved: the others could come back only under a higher cap.
    pub fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        let lines: Vec<Line<'_>> = self.recent.chosen();
        saver.put(&(self.published, self.recent.omitted_beside(total(lines.iter().map(|line| line.events)))))?;
        let whole = lines.iter().filter_map(|line| Some((line, line.text.strip_suffix(b"\n")?)));
        saver.put_by_source(whole.map(|(line, text)| (line.source, (line.time, Bytes::new(text), line.events))))
    }

    pub fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        let (published, omitted): (u64, u64) = restorer.take()?;
        for (source, (time, text, events)) in restorer.take_by_source::<(u64, ByteBuf, u64)>()? {
            let source: Source =
                if source.container() == self.nobody.container() { self.nobody.clone() } else { source };
            self.push(&source, time, &text, Form::Line(events));
        }
        self.published = published;
        self.recent.add_dropped(omitted);
        Ok(())
    }

    /// Replaces each line for which `change` gives another. Those that do not fit now are dropped.
    pub fn rewrite(&mut self, change: impl Fn(&[u8]) -> Option<String>) {
        self.rebuild(|_, text| Some(change(text).map_or(Cow::Borrowed(text), |changed| changed.into_bytes().into())));
    }

    /// Drops the lines that `keeps` rejects. It sees the newest first.
    pub fn retain(&mut self, mut keeps: impl FnMut(&[u8]) -> bool) {
        let mut kept: Vec<bool> = self.recent.chosen().iter().rev().map(|line| keeps(&line.text)).collect();
        kept.reverse();
        if kept.contains(&false) {
            self.rebuild(|index, text| (kept.get(index) == Some(&true)).then_some(text.into()));
            self.changed = true;
        }
    }

    fn rebuild(&mut self, successor: impl Fn(usize, &[u8]) -> Option<Cow<'_, [u8]>>) {
        let earlier: Recent = self.recent.take();
        let mut events: u64 = 0;
        for (index, line) in earlier.chosen().iter().enumerate() {
            if let Some(text) = line.text.strip_suffix(b"\n").and_then(|text| successor(index, text)) {
                self.push(line.source, line.time, &text, Form::Line(line.events));
                events = events.saturating_add(line.events);
            }
        }
        self.recent.add_dropped(earlier.omitted_beside(events));
    }

    pub fn set_budget(&mut self, budget: usize) {
        self.recent.set_budget(budget);
        self.changed |= !self.recent.is_empty();
    }

    /// The text for `status.output`, if it has changed since the last call.
    pub fn publish(&mut self) -> Option<String> {
        std::mem::take(&mut self.changed).then(|| {
            let (text, kept) = self.recent.publish();
            self.published = kept;
            text
        })
    }

    pub fn counts(&self) -> Counts {
        Counts::new(self.published, self.recent.omitted_beside(self.published), 0)
    }
}
