//! Makes one sequence of the lines of many nodes: events by time, and tops ranked again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tracelet_core::gadgets::{Gadget, Shape};
use tracelet_core::output::Document;
use tracelet_core::parameters::Params;

/// How long an event waits for earlier ones that are on their way from other nodes.
const REORDERING: Duration = Duration::from_millis(300);
/// How long the first node's lines wait for the other nodes' streams to open.
const OPENING: Duration = Duration::from_secs(5);
const HELD_BYTES: usize = 4 << 20;
/// A node this many intervals ahead waits no longer for the others.
const INTERVALS_AHEAD: usize = 3;

/// The members that any line may have.
#[derive(Default, Deserialize)]
pub struct Stamp {
    pub timestamp: Option<i64>,
    #[serde(rename = "type")]
    kind: Option<String>,
    message: Option<String>,
    missed: Option<u64>,
}

impl Stamp {
    pub fn of(line: &str) -> Self {
        serde_json::from_str(line).unwrap_or_default()
    }
}

struct Buffered {
    time: Option<i64>,
    arrived: Instant,
    line: String,
}

pub struct Interleaver {
    gadget: &'static Gadget,
    shape: Shape,
    /// Whether each node writes rows that are made to be merged, even if it is the only one.
    has_parts: bool,
    /// What a top's rows are ranked by.
    pub params: Params,
    events: Vec<Buffered>,
    /// By node.
    intervals: BTreeMap<String, VecDeque<String>>,
    held_bytes: usize,
    /// How many records the nodes say that this reader was too slow for.
    pub missed: u64,
    /// When each node's stream first opened.
    opened: BTreeMap<String, Instant>,
    /// The nodes that are no longer being read.
    ended: BTreeSet<String>,
}

impl Interleaver {
    pub fn new(gadget: &'static Gadget, shape: Shape, is_cluster_wide: bool) -> Self {
        let params: Params = gadget.parse_parameters(None).unwrap_or_default();
        Self {
            gadget,
            shape,
            has_parts: is_cluster_wide && shape != gadget.shape,
            params,
            events: Vec::new(),
            intervals: BTreeMap::new(),
            held_bytes: 0,
            missed: 0,
            opened: BTreeMap::new(),
            ended: BTreeSet::new(),
        }
    }

    /// Buffers a line. A notice is not buffered, and is returned as a message instead.
    pub fn add(&mut self, node: &str, line: String, now: Instant) -> Option<String> {
        let stamp = Stamp::of(&line);
        match (stamp.kind.as_deref(), stamp.message, stamp.missed) {
            (_, _, Some(count)) => {
                self.missed = self.missed.saturating_add(count);
                return Some("records come faster than they are read, so some are skipped".into());
            }
            (Some("err" | "warn"), Some(message), _) => return Some(message),
            (Some("debug" | "info" | "ready"), Some(_), _) => return None,
            _ => {}
        }
        self.held_bytes += line.len();
        if self.shape == Shape::Top {
            self.intervals.entry(node.into()).or_default().push_back(line);
        } else {
            self.events.push(Buffered { time: stamp.timestamp, arrived: now, line });
        }
        None
    }

    pub fn note_opened(&mut self, node: &str, now: Instant) {
        self.opened.entry(node.into()).or_insert(now);
        self.ended.remove(node);
    }

    pub fn note_ended(&mut self, node: &str) {
        self.ended.insert(node.into());
    }

    /// Whether each of the `nodes` that are still being read has given an interval.
    fn has_all_intervals(&self, nodes: usize) -> bool {
        self.intervals.keys().filter(|node| !self.ended.contains(*node)).count() >= nodes
    }

    /// Streams open one by one, each with a backlog, and those backlogs overlap in time.
    fn awaits_backlogs(&self, now: Instant, nodes: usize) -> bool {
        let Some((first, last)) = self.opened.values().min().zip(self.opened.values().max()) else { return false };
        nodes > 1 && now < *first + OPENING && (self.opened.len() < nodes || now < *last + REORDERING)
    }

    pub fn is_full(&self) -> bool {
        self.held_bytes > HELD_BYTES
    }

    /// The lines that are due at `now`, or all of them. `nodes` is how many are being read.
    pub fn take(&mut self, now: Option<Instant>, nodes: usize) -> Vec<Document> {
        if now.is_some_and(|now| self.awaits_backlogs(now, nodes)) {
            return Vec::new();
        }
        self.events.sort_by_key(|event| event.time);
        let is_due = |event: &Buffered| nodes < 2 || now.is_none_or(|now| now >= event.arrived + REORDERING);
        let due = self.events.iter().rposition(is_due).map_or(0, |last| last + 1);
        let mut lines: Vec<Document> = self.events.drain(..due).map(|event| event.line.into()).collect();
        self.held_bytes -= lines.iter().map(|line| line.text.len()).sum::<usize>();

        while let Some(ahead) = self.intervals.values().map(VecDeque::len).max()
            && (now.is_none() || self.has_all_intervals(nodes) || ahead >= INTERVALS_AHEAD)
        {
            // The nodes' newest intervals are merged with each other, so a node that began earlier shows its first
            // intervals alone.
            let longest = self.intervals.values_mut().filter(|waiting| waiting.len() == ahead);
            let oldest: Vec<String> = longest.filter_map(VecDeque::pop_front).collect();
            self.intervals.retain(|_, waiting| !waiting.is_empty());
            self.held_bytes -= oldest.iter().map(String::len).sum::<usize>();
            if oldest.len() > 1 || self.has_parts {
                let parts: Vec<&str> = oldest.iter().map(String::as_str).collect();
                lines.push(self.gadget.merged(&parts, &self.params, usize::MAX).output.trim_end().to_owned().into());
            } else {
                lines.extend(oldest.into_iter().map(Document::from));
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use tracelet_core::event::Value;
    use tracelet_core::gadgets::filetop;
    use tracelet_core::output::Document;
    use tracelet_core::output::top::STATS;

    use super::*;

    static EVENTS: Gadget = Gadget::EVENTS;

    #[test]
    fn an_event_that_is_a_little_late_is_put_in_its_place() {
        let (mut interleaver, start) = (Interleaver::new(&EVENTS, EVENTS.shape, true), Instant::now());
        let event = |time: u8| format!(r#"{{"timestamp":{time},"type":"normal"}}"#);
        interleaver.add("a", event(2), start);
        assert!(interleaver.take(Some(start), 2).is_empty());
        interleaver.add("b", event(1), start + REORDERING / 2);
        interleaver.add("b", event(3), start + REORDERING / 2);
        assert_eq!(texts(interleaver.take(Some(start + REORDERING), 2)), [event(1), event(2)]);
        let notice = interleaver.add("a", r#"{"type":"warn","message":"lost 3 samples"}"#.into(), start);
        assert_eq!((notice.unwrap().as_str(), texts(interleaver.take(None, 2))), ("lost 3 samples", vec![event(3)]));
    }

    fn texts(lines: Vec<Document>) -> Vec<String> {
        lines.into_iter().map(|line| line.text).collect()
    }

    #[test]
    fn an_interval_waits_for_every_node_but_not_for_ever() {
        let (mut interleaver, now) = (Interleaver::new(&filetop::GADGET, filetop::GADGET.shape, true), Instant::now());
        let names = |line: String| {
            let interval = Value::from_json(&line).unwrap();
            interval.list(STATS).iter().map(|row| row.text(filetop::FILENAME).unwrap()).collect::<Vec<_>>().join("+")
        };
        let mut add = |node: &str, file: &str| {
            interleaver.add(node, format!(r#"{{"stats":[{{"filename":"{file}"}}],"timestamp":1}}"#), now);
            texts(interleaver.take(Some(now), 2)).into_iter().map(names).collect::<Vec<_>>().join(" ")
        };
        let shown = [add("a", "a1"), add("b", "b1"), add("a", "a2"), add("a", "a3"), add("a", "a4")];
        assert_eq!(shown, ["", "a1+b1", "", "", "a2"]);
        assert_eq!(add("b", "b4"), "a3 a4+b4");
    }

    #[test]
    fn the_last_interval_of_a_node_that_has_ended_waits_for_the_others() {
        let (mut interleaver, now) = (Interleaver::new(&filetop::GADGET, filetop::GADGET.shape, true), Instant::now());
        let interval = r#"{"stats":[{"filename":"a"}],"timestamp":1}"#;
        interleaver.add("a", interval.into(), now);
        interleaver.note_ended("a");
        assert!(interleaver.take(Some(now), 1).is_empty());
        interleaver.add("b", interval.into(), now);
        assert_eq!(interleaver.take(Some(now), 1).len(), 1);
    }

    #[test]
    fn the_first_backlog_waits_for_the_others_but_not_for_ever() {
        let (mut interleaver, start) = (Interleaver::new(&EVENTS, EVENTS.shape, true), Instant::now());
        interleaver.note_opened("a", start);
        interleaver.add("a", "{}".into(), start);
        assert!(interleaver.take(Some(start + OPENING / 2), 2).is_empty());
        assert_eq!(texts(interleaver.take(Some(start + OPENING), 2)), ["{}"]);
    }
}
