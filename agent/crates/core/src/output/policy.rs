//! Merges the outputs of a gadget that writes events until `generate`, and then a policy.

use super::lists::{Events, Framing};
use super::{Merged, Merger};

const LATE_NODE: &str = "A node has not generated its part, so the policy may lack rules";

/// A policy that is the union of the nodes' own.
pub(super) trait Unite: Default + Send {
    /// `None` for anything that is not such a policy.
    fn parse(text: &str) -> Option<Self>;

    fn unite_with(&mut self, other: Self);

    /// `warning` is for a policy that has a place for one.
    fn render(self, warning: Option<&str>) -> Result<String, String>;
}

/// Events by time, or the united policy, which is never cut.
pub(super) struct UntilPolicy<P> {
    events: Events,
    policy: Option<P>,
}

impl<P> Default for UntilPolicy<P> {
    fn default() -> Self {
        Self { events: Events::new(Framing::Lines), policy: None }
    }
}

impl<P: Unite> Merger for UntilPolicy<P> {
    fn add(&mut self, output: &str) {
        match P::parse(output) {
            Some(policy) => self.policy.get_or_insert_default().unite_with(policy),
            None => self.events.add(output),
        }
    }

    fn compact(&mut self, budget: usize) -> usize {
        if self.events.is_empty() { 0 } else { self.events.compact(budget) }
    }

    fn finish(self: Box<Self>, budget: usize) -> Merged {
        let Some(policy) = self.policy else { return Box::new(self.events).finish(budget) };
        let late: Option<&str> = (!self.events.is_empty()).then_some(LATE_NODE);
        let mut warnings: Vec<String> = late.map(String::from).into_iter().collect();
        let output: String = policy.render(late).unwrap_or_else(|too_large| {
            warnings.push(too_large);
            String::new()
        });
        Merged { output, omitted: 0, warnings }
    }
}
