//! The result of a gadget that sums by stack.

use serde::{Deserialize, Serialize};
use tracelet_core::event::Event;
use tracelet_core::event::common::COMM;
use tracelet_core::output::profile::{CallTree, Format, Root, STATE};
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::summary::Actor;

use crate::output::{Output, Source};
use crate::stacks::{Namer, UserStack};

/// At this size the rarer two thirds of the tree are folded.
const TREE_BYTES: usize = 6 << 20;
/// Folding makes a copy.
pub const HELD_BYTES: u64 = 2 * TREE_BYTES as u64;
pub const SAVED_BYTES: u64 = TREE_BYTES as u64;

/// The topic of a warning.
const NAMES: &str = "names";

#[derive(Default, Serialize, Deserialize)]
pub struct StackSums {
    tree: CallTree,
    /// The events behind it, which its counts are only for a profile.
    samples: u64,
}

impl StackSums {
    pub fn add<'a>(
        &mut self,
        source: &Source,
        (actor, state): (&Actor, Option<&str>),
        user: &'a UserStack,
        kernel: impl DoubleEndedIterator<Item = &'a str>,
        count: u64,
    ) {
        let fill = |event: &mut Event<'_>| {
            source.write(event).put_some(COMM, until_nul(&actor.comm)).put_some(STATE, state.unwrap_or_default());
        };
        let texts = |texts: &'a [std::sync::Arc<str>]| texts.iter().map(|text| &**text);
        self.tree.add(Root::of(fill, actor.pid), texts(&user.frames), kernel, texts(&user.build_ids), count);
        self.tree.keep_within(TREE_BYTES);
    }

    pub fn count_samples(&mut self, samples: u64) {
        self.samples = self.samples.saturating_add(samples);
    }

    /// Brings the account and the warnings up to date.
    pub fn report(&self, namer: &Namer, output: &mut Output) {
        output.summarise(self.samples, 0);
        if let shortfalls @ [_, ..] = &Vec::from_iter(namer.shortfalls())[..] {
            output.warn(NAMES, shortfalls.join("; "));
        }
    }

    pub fn write(&self, params: &Params, output: &mut Output) {
        let (document, is_whole) = self.tree.document(Format::of(params), output.budget(), output.wants_values());
        let kept: u64 = if is_whole { self.samples } else { 0 };
        output.summarise(kept, self.samples - kept);
        output.document(document);
    }
}
