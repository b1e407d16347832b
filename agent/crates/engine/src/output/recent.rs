//! The newest events that fit `status.output`, with the room shared fairly among containers.
//!
//! Records are kept raw and decoded only when published, so a flood costs one copy for each event.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tracelet_core::output::budget::stored_size;
use tracelet_core::output::take_turns;
use tracelet_core::text::into_text;

use super::Source;
use super::encode::{Decode, write_line};

/// The least that an event's line adds to its container's identity.
const LINE_OVERHEAD: usize = 64;

/// How a stored item becomes a line.
#[derive(Clone, Copy)]
pub enum Form {
    Record(Decode),
    /// A whole line, which stands for this many events.
    Line(u64),
}

impl Form {
    fn events(self) -> u64 {
        match self {
            Self::Record(_) => 1,
            Self::Line(events) => events,
        }
    }
}

struct Item {
    time: u64,
    len: usize,
    form: Form,
}

pub struct Line<'a> {
    pub source: &'a Source,
    pub time: u64,
    /// With its newline, or empty for a record that is malformed.
    pub text: Vec<u8>,
    pub events: u64,
}

struct Queue {
    source: Source,
    items: VecDeque<Item>,
    bytes: Vec<u8>,
}

impl Queue {
    /// An estimate of what an item takes when published, and no less than it takes in memory.
    fn weight_of(&self, len: usize) -> usize {
        len + self.source.members().len() + LINE_OVERHEAD
    }

    fn weight(&self) -> usize {
        self.bytes.len() + self.items.len() * self.weight_of(0)
    }

    /// Drops the oldest items until the rest weigh at most `share`, but never the newest. Gives their events.
    fn trim_to(&mut self, share: usize) -> u64 {
        let (mut weight, mut dropped_bytes, mut dropped_events) = (self.weight(), 0, 0_u64);
        while weight > share && self.items.len() > 1 {
            let Some(Item { len, form, .. }) = self.items.pop_front() else { break };
            dropped_events = dropped_events.saturating_add(form.events());
            weight -= self.weight_of(len);
            dropped_bytes += len;
        }
        self.bytes.drain(..dropped_bytes);
        self.bytes.shrink_to(4 * self.bytes.len());
        self.items.shrink_to(4 * self.items.len());
        dropped_events
    }

    fn events(&self) -> u64 {
        self.items.iter().map(|item| item.form.events()).fold(0, u64::saturating_add)
    }

    fn newest_time(&self) -> Option<u64> {
        self.items.back().map(|item| item.time)
    }

    fn newest_first(&self) -> impl Iterator<Item = (&Item, &[u8])> {
        self.items.iter().rev().scan(self.bytes.as_slice(), |rest, item| {
            let (older, own) = rest.split_at_checked(rest.len().checked_sub(item.len)?)?;
            *rest = older;
            Some((item, own))
        })
    }

    /// Newest first, each with its stored size, and decoded only when asked for.
    fn sized_lines(&self) -> impl Iterator<Item = (usize, Line<'_>)> {
        self.newest_first().map(|(item, bytes)| {
            let mut text: Vec<u8> = Vec::new();
            let events: u64 = match item.form {
                Form::Record(decode) => {
                    write_line(&mut text, &self.source, item.time, |event| decode(bytes, event)).map_or(0, |()| 1)
                }
                Form::Line(events) => {
                    text.extend(bytes.iter().chain(b"\n"));
                    events
                }
            };
            (stored_size(&text), Line { source: &self.source, time: item.time, text, events })
        })
    }
}

pub struct Recent {
    budget: usize,
    queues: FxHashMap<usize, Queue>,
    weight: usize,
    /// Events that newer ones have pushed out.
    dropped: u64,
}

impl Recent {
    pub fn new(budget: usize) -> Self {
        Self { budget, queues: FxHashMap::default(), weight: 0, dropped: 0 }
    }

    /// Leaves it empty, with the same budget.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.budget))
    }

    pub fn set_budget(&mut self, budget: usize) {
        self.budget = budget;
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn push(&mut self, source: &Source, time: u64, bytes: &[u8], form: Form) {
        let queue: &mut Queue = match self.queues.get_mut(&source.key()) {
            Some(queue) => queue,
            None => self.open_queue(source),
        };
        queue.items.push_back(Item { time, len: bytes.len(), form });
        queue.bytes.extend_from_slice(bytes);
        self.weight += queue.weight_of(bytes.len());
        if self.weight > 4 * self.budget {
            self.trim();
        }
    }

    /// A container gets a new source when its pod changes. Its queue goes on, or the old events would keep a share for ever.
    #[cold]
    fn open_queue(&mut self, source: &Source) -> &mut Queue {
        let mut queue = Queue { source: source.clone(), items: VecDeque::new(), bytes: Vec::new() };
        let id: &str = &source.container().id;
        if let Some((_, earlier)) =
            self.queues.extract_if(|_, earlier| !id.is_empty() && earlier.source.container().id == id).next()
        {
            let lines: Vec<(usize, Line<'_>)> = earlier.sized_lines().collect();
            for (_, Line { time, text, events, .. }) in lines.into_iter().rev() {
                match text.strip_suffix(b"\n") {
                    Some(text) => {
                        queue.items.push_back(Item { time, len: text.len(), form: Form::Line(events) });
                        queue.bytes.extend_from_slice(text);
                    }
                    None => self.dropped += 1,
                }
            }
            self.weight = self.weight - earlier.weight() + queue.weight();
        }
        self.queues.entry(source.key()).or_insert(queue)
    }

    /// Trims to twice the budget, since weights are estimates: first the heaviest containers, then, if
    /// even one item of each is too much, those that have been quiet the longest.
    #[cold]
    fn trim(&mut self) {
        let target = 2 * self.budget;
        let share = fair_share(self.queues.values().map(Queue::weight).collect(), target);
        self.dropped =
            self.queues.values_mut().map(|queue| queue.trim_to(share)).fold(self.dropped, u64::saturating_add);
        self.weight = self.queues.values().map(Queue::weight).sum();
        let mut by_age: Vec<(Option<u64>, usize)> =
            self.queues.iter().map(|(key, queue)| (queue.newest_time(), *key)).collect();
        by_age.sort_unstable();
        for (_, key) in by_age {
            if self.weight <= 3 * self.budget {
                break;
            }
            if let Some(queue) = self.queues.remove(&key) {
                self.weight -= queue.weight();
                self.dropped = self.dropped.saturating_add(queue.events());
            }
        }
    }

    /// The events that were dropped or are held, other than the `published` ones.
    pub fn omitted_beside(&self, published: u64) -> u64 {
        self.queues.values().map(Queue::events).fold(self.dropped, u64::saturating_add).saturating_sub(published)
    }

    /// Counts events that an earlier agent held, and had no room to show.
    pub fn add_dropped(&mut self, events: u64) {
        self.dropped = self.dropped.saturating_add(events);
    }

    /// The lines that fit, in order of time.
    pub fn chosen(&self) -> Vec<Line<'_>> {
        let mut queues: Vec<&Queue> = self.queues.values().collect();
        queues.sort_by_key(|queue| Reverse(queue.newest_time()));
        let mut lines: Vec<Line<'_>> = take_turns(queues.into_iter().map(Queue::sized_lines), self.budget);
        lines.reverse();
        lines.sort_by_key(|line| line.time);
        lines
    }

    /// Those lines as text, and how many events they stand for.
    pub fn publish(&self) -> (String, u64) {
        let lines: Vec<Line<'_>> = self.chosen();
        let kept = lines.iter().fold(0, |kept: u64, line| kept.saturating_add(line.events));
        (into_text(lines.into_iter().flat_map(|line| line.text).collect()), kept)
    }
}

/// The largest share such that the weights, each capped at it, total no more than `total`.
fn fair_share(mut weights: Vec<usize>, mut total: usize) -> usize {
    weights.sort_unstable();
    for (waiting, weight) in (1..=weights.len()).rev().zip(weights) {
        if weight > total / waiting {
            return total / waiting;
        }
        total -= weight;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;
    use tracelet_core::containers::Container;
    use tracelet_core::event::Event;
    use tracelet_core::event::common::COMM;

    use super::*;

    fn source(name: &str) -> Source {
        Source::new(Arc::new(Container { name: name.into(), ..Container::default() }))
    }

    fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
        event.put(COMM, record);
        Some(())
    }

    fn texts(recent: &Recent) -> Vec<String> {
        let parse =
            |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["comm"].as_str().unwrap().to_owned();
        recent.publish().0.lines().map(parse).collect()
    }

    #[test]
    fn a_noisy_container_does_not_crowd_out_a_quiet_one() {
        let (quiet, noisy) = (source("quiet"), source("noisy"));
        let mut recent = Recent::new(4096);
        recent.push(&quiet, 0, b"rare", Form::Record(&decode));
        for time in 1..=10_000_u64 {
            recent.push(&noisy, time, time.to_string().as_bytes(), Form::Record(&decode));
        }
        let texts = texts(&recent);
        assert_eq!(texts[0], "rare");
        let newest: Vec<String> = (10_002 - texts.len()..=10_000).map(|time| time.to_string()).collect();
        assert_eq!(texts[1..], newest);
        assert!(stored_size(recent.publish().0.as_bytes()) > 3800, "the room is used");
    }

    #[test]
    fn a_container_whose_pod_has_changed_still_has_one_share() {
        let named =
            |name: &str| Source::new(Arc::new(Container { id: "1".into(), name: name.into(), ..Container::default() }));
        let (before, after, mut recent) = (named("before"), named("after"), Recent::new(4096));
        recent.push(&before, 0, b"0", Form::Record(&decode));
        recent.push(&after, 1, b"1", Form::Record(&decode));
        assert_eq!(Vec::from_iter(recent.publish().0.lines().map(|line| line.contains("before"))), [true, false]);
        (2..1000).for_each(|time: u64| recent.push(&after, time, time.to_string().as_bytes(), Form::Record(&decode)));
        let texts = texts(&recent);
        assert_eq!(texts, Vec::from_iter((1000 - texts.len()..1000).map(|time| time.to_string())));
        assert_eq!(recent.omitted_beside(texts.len() as u64), 1000 - texts.len() as u64);
    }

    #[test]
    fn a_line_too_large_for_the_output_hides_no_other() {
        let (only, mut recent) = (source("a"), Recent::new(1000));
        recent.push(&only, 1, b"small", Form::Record(&decode));
        recent.push(&only, 2, &[b'x'; 1500], Form::Record(&decode));
        assert_eq!(texts(&recent), ["small"]);
    }

    #[test]
    fn many_short_lived_containers_stay_within_the_bound_and_the_newest_win() {
        let mut recent = Recent::new(2048);
        for time in 0..5000_u64 {
            recent.push(&source("a"), time, time.to_string().as_bytes(), Form::Record(&decode));
        }
        assert!(recent.weight <= 4 * 2048);
        assert_eq!(texts(&recent).last().unwrap(), "4999");
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn output_is_valid_counted_and_within_the_cap(
            events in prop::collection::vec((0_usize..4, any::<Vec<u8>>()), 0..60),
            budget in 0_usize..5000,
        ) {
            let sources = ["a", "b", "c", "d"].map(source);
            let mut recent = Recent::new(budget);
            for (time, (index, bytes)) in events.iter().enumerate() {
                recent.push(&sources[*index], time as u64, bytes, Form::Record(&decode));
            }
            let (text, kept) = recent.publish();
            prop_assert!(serde_json::to_string(&text).unwrap().len() - 2 <= budget);
            prop_assert_eq!(texts(&recent).len() as u64, kept);
        }
    }
}
