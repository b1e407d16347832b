//! How the nodes of a run are doing, added up and put into words.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tracelet_core::api::{Counts, FailedNode, NodeSummary, RUNNING, State};
use tracelet_core::gadgets::{Gadget, Operation};
use tracelet_core::messages::{NO_MATCH, shortened};

use super::child::{Child, Progress};
use super::plan::Inputs;

/// How many nodes each list of `status.nodes` names at most.
const LISTED_NODES: usize = 100;
/// How many nodes a message names at most.
const NAMED_NODES: usize = 5;
const DISTINCT_WARNINGS: usize = 8;
const MESSAGE_CHARS: usize = 512;

#[derive(Default)]
pub struct Tally {
    total: usize,
    ready: usize,
    recording: usize,
    /// Some node's run is open, and is not about to stop.
    pub any_started: bool,
    /// Some node that should take part has answered.
    pub any_answered: bool,
    pub any_ran: bool,
    pub any_completed: bool,
    /// When the last of the awaited nodes will count as silent.
    pub awaited_until: Option<Timestamp>,
    pub events: Option<Counts>,
    pub containers: u32,
    failed: BTreeMap<String, String>,
    silent: Vec<String>,
    without_match: usize,
    /// The nodes that give each warning.
    warnings: BTreeMap<String, Vec<String>>,
}

impl Tally {
    /// `unwritten` holds, by node, why its child could not be written.
    pub fn of(inputs: &Inputs<'_>, children: &[Child], unwritten: BTreeMap<String, String>) -> Self {
        let Inputs { desired, fleet, targets, now, .. } = *inputs;
        let mut tally = Self { total: children.len(), failed: unwritten, ..Self::default() };
        for child in children {
            tally.events = [tally.events, child.status.events].into_iter().flatten().reduce(|a, b| a + b);
            tally.any_ran |= child.status.state.is_some();
            match child.progress(fleet, now) {
                _ if tally.failed.contains_key(child.node()) => tally.any_started |= child.is_started(),
                Progress::Answered => tally.add_answer(child, targets.contains(child.node())),
                Progress::Awaited => tally.awaited_until = tally.awaited_until.max(Some(child.answer_due())),
                Progress::Silent => tally.silent.push(child.node().to_owned()),
            }
        }
        // Nodes without an agent get no child. After the run, only those that it missed are named.
        let missed = desired.status.nodes.iter().flat_map(|nodes| &nodes.silent).map(String::as_str);
        let mut childless = if desired.accepts_nodes(now) { targets.clone() } else { missed.collect() };
        for child in children {
            childless.remove(child.node());
        }
        tally.total += childless.len();
        tally.silent.extend(childless.into_iter().map(str::to_owned));
        tally.silent.sort();
        tally
    }

    fn add_answer(&mut self, child: &Child, is_target: bool) {
        let status = &child.status;
        self.ready += 1;
        self.recording += usize::from(status.conditions.holds(RUNNING) == Some(true));
        self.any_started |= child.is_started();
        self.any_answered |= is_target;
        self.any_completed |= status.state == Some(State::Completed);
        self.containers = self.containers.saturating_add(status.containers.unwrap_or(0));
        if let Some(error) = status.operation_error.as_deref().filter(|error| !error.is_empty()) {
            self.failed.insert(child.node().to_owned(), shortened(error, MESSAGE_CHARS));
        }
        let warnings = status.operation_warning.as_deref().unwrap_or_default().split("; ");
        let (no_match, others): (Vec<_>, Vec<_>) = warnings.partition(|warning| *warning == NO_MATCH);
        self.without_match += no_match.len().min(1);
        let others = others.join("; ");
        if !others.is_empty() {
            self.warnings.entry(shortened(&others, MESSAGE_CHARS)).or_default().push(child.node().to_owned());
        }
    }

    pub fn summary(&self) -> NodeSummary {
        let count = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        let failed = |(name, error): (&String, &String)| FailedNode { name: name.clone(), error: error.clone() };
        NodeSummary {
            total: count(self.total),
            ready: count(self.ready),
            started: count(self.recording),
            failed: self.failed.iter().take(LISTED_NODES).map(failed).collect(),
            silent: self.silent.iter().take(LISTED_NODES).cloned().collect(),
        }
    }

    /// Set when no node has done as asked. An error that all share keeps its exact words.
    pub fn error(&self) -> Option<String> {
        if self.total == 0 || self.failed.len() + self.silent.len() < self.total {
            return None;
        }
        Some(match self.failed.first_key_value() {
            Some((_, first)) if self.failed.values().all(|error| error == first) => first.clone(),
            Some((node, first)) => format!("{node}: {first}; status.nodes has the other nodes' errors"),
            None => format!("No answer from {}", named(&self.silent)),
        })
    }

    pub fn warnings(&self, gadget: &Gadget) -> Vec<String> {
        let mut all = Vec::new();
        let failed: Vec<String> = self.failed.keys().cloned().collect();
        let gaps = [("no answer from", &self.silent), ("failed on", &failed)];
        let gaps: Vec<_> = gaps
            .iter()
            .filter(|(_, nodes)| !nodes.is_empty())
            .map(|(what, nodes)| format!("{what} {}", named(nodes)))
            .collect();
        if !gaps.is_empty() && failed.len() < self.total {
            let risk = if gadget.operations.contains(&Operation::Generate) {
                ". A policy may forbid what ran there"
            } else {
                ""
            };
            all.push(format!("Partial results: {}{risk}", gaps.join(", and ")));
        }
        if self.total == 0 {
            all.push("No node matches the nodeSelector and the filter".into());
        }
        if self.without_match > 0 && self.without_match == self.ready {
            all.push(NO_MATCH.into());
        }
        for (warning, nodes) in self.warnings.iter().take(DISTINCT_WARNINGS) {
            all.push(if nodes.len() == self.total { warning.clone() } else { format!("{}: {warning}", named(nodes)) });
        }
        all
    }
}

fn named(nodes: &[String]) -> String {
    let (named, others) = nodes.split_at(nodes.len().min(NAMED_NODES));
    match others.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
