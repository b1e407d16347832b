//! Writes a profile within a budget.

use std::collections::{BTreeSet, HashMap};

use super::folded::{self, KERNEL_MARK};
use super::tree::{CallTree, Root, Stack};
use super::{BUILD_IDS, Format, KERNEL_STACK, USER_STACK, unnamed_frame};
use crate::event::common::PID;
use crate::event::{Event, Value};
use crate::output::Document;
use crate::output::budget::stored_size;
use crate::text::into_text;

/// Bounds a document that goes to a stream, a file or a terminal.
const MAX_BYTES: usize = 16 << 20;
/// What stands between a JSON head and its count.
pub(super) const JSON_COUNT: &str = ",\"count\":";

/// A stack's head, which says all but its count, and the count.
pub(super) type Item = (String, u64);

impl CallTree {
    /// The profile within `budget` stored bytes. It is empty, and the flag false, only if not even one count fits.
    pub fn document(&self, format: Format, budget: usize, with_value: bool) -> (Document, bool) {
        let items: Option<Vec<Item>> = match format {
            Format::Json => self.fitted(format, budget),
            Format::Folded => self.renamed(folded_root, folded::frame).fitted(format, budget),
        };
        let (is_whole, text): (bool, String) = (items.is_some(), format.join(items.unwrap_or_default()));
        let value: Option<Value> =
            (with_value && format == Format::Json).then(|| Value::from_json(&text).ok()).flatten();
        (Document { text, value }, is_whole)
    }

    /// With as much detail as fits. The processes of one name give up their ids before any stack gives up a frame.
    pub(super) fn fitted(&self, format: Format, budget: usize) -> Option<Vec<Item>> {
        self.items(format, budget).or_else(|| {
            let tree: Self = self.without_distinct_processes();
            let ranks: Vec<usize> = tree.ranks();
            let keeping = |kept: usize| tree.heaviest(&ranks, kept).items(format, budget);
            let (mut best, mut fitting, mut too_many) = (keeping(0)?, 0, tree.len() + 1);
            while too_many - fitting > 1 {
                let kept: usize = fitting.midpoint(too_many);
                match keeping(kept) {
                    Some(items) => (best, fitting) = (items, kept),
                    None => too_many = kept,
                }
            }
            Some(best)
        })
    }

    fn without_distinct_processes(&self) -> Self {
        let mut processes: HashMap<&str, usize> = HashMap::new();
        self.roots().for_each(|root| *processes.entry(&root.head).or_default() += 1);
        self.renamed(
            |root| Root { pid: root.pid.filter(|_| processes[&*root.head] == 1), ..root.clone() },
            str::to_owned,
        )
    }

    fn items(&self, format: Format, budget: usize) -> Option<Vec<Item>> {
        let head = |(root, build_ids, stack): (&Root, &BTreeSet<String>, Stack<'_>)| match format {
            Format::Json => (json_head(root, build_ids, &stack), stack.count),
            Format::Folded => (folded_head(root, &stack), stack.count),
        };
        format.within(self.stacks().map(head), budget)
    }
}

impl Format {
    /// `None` unless all of them fit.
    pub(super) fn within(self, items: impl Iterator<Item = Item>, budget: usize) -> Option<Vec<Item>> {
        let mut room: usize = budget.min(MAX_BYTES).checked_sub("[]".len())?;
        let take = |item: Item| {
            room = room.checked_sub(stored_size(self.spell(&item).as_bytes()) + stored_size(b"\n"))?;
            Some(item)
        };
        items.map(take).collect()
    }

    /// The most frequent stack comes last.
    pub(super) fn join(self, mut items: Vec<Item>) -> String {
        items.sort_by(|(head, count), (other_head, other_count)| (count, head).cmp(&(other_count, other_head)));
        let texts: Vec<String> = items.iter().map(|item| self.spell(item)).collect();
        match self {
            Self::Json => format!("[{}]", texts.join(",")),
            Self::Folded => texts.join("\n"),
        }
    }

    fn spell(self, (head, count): &Item) -> String {
        match self {
            Self::Json => format!("{head}{JSON_COUNT}{count}}}"),
            Self::Folded => format!("{head} {count}"),
        }
    }
}

fn json_head(root: &Root, build_ids: &BTreeSet<String>, stack: &Stack<'_>) -> String {
    let files: BTreeSet<&str> = stack.user.iter().filter_map(|name| Some(unnamed_frame(name)?.0)).collect();
    let is_needed = |id: &&String| id.rsplit_once(':').is_some_and(|(file, _)| files.contains(file));
    let needed: Vec<&String> = build_ids.iter().filter(is_needed).collect();
    let own: Vec<u8> = Event::json_members(|event| {
        root.pid.into_iter().for_each(|pid| _ = event.put(PID, pid));
        event.list(USER_STACK, stack.user.iter().copied()).list(KERNEL_STACK, stack.kernel.iter().copied());
        if !needed.is_empty() {
            event.list(BUILD_IDS, needed.iter().map(|id| id.as_str()));
        }
    });
    format!("{{{}{}{}", root.head, if root.head.is_empty() { "" } else { "," }, into_text(own))
}

fn folded_root(root: &Root) -> Root {
    let fields: Value = Value::from_json(&format!("{{{}}}", root.head)).unwrap_or(Value::Null);
    Root { head: folded::root(&fields).into(), pid: None }
}

fn folded_head(root: &Root, stack: &Stack<'_>) -> String {
    let head: &str = if root.head.is_empty() { folded::NAMELESS } else { &root.head };
    let user = stack.user.iter().rev().flat_map(|name| [";", name, ""]);
    let kernel = stack.kernel.iter().rev().flat_map(|name| [";", name, KERNEL_MARK]);
    [head].into_iter().chain(user).chain(kernel).collect()
}
