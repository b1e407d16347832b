//! Sums the nodes' equal stacks, and folds the result until it fits.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::folded::KERNEL_MARK;
use super::tree::{CallTree, Root};
use super::writer::{Item, JSON_COUNT};
use super::{BUILD_IDS, Format, KERNEL_STACK, USER_STACK, folded_lines};
use crate::api::total;
use crate::event::Value;
use crate::event::common::PID;
use crate::output::{Merged, Merger};

#[derive(Default)]
pub struct Sums {
    /// The format of the first output is used, since the parameter may have been edited after the nodes wrote.
    format: Option<Format>,
    counts: BTreeMap<String, u64>,
    omitted: u64,
}

impl Sums {
    fn fit(&mut self, format: Format, budget: usize) -> Vec<Item> {
        let counts: BTreeMap<String, u64> = std::mem::take(&mut self.counts);
        let folded = || {
            let mut tree = CallTree::default();
            for (head, &count) in &counts {
                match format {
                    Format::Json => add_json(&mut tree, head, count),
                    Format::Folded => add_folded(&mut tree, head, count),
                }
            }
            tree.fitted(format, budget)
        };
        let items = format.within(counts.iter().map(|(head, count)| (head.clone(), *count)), budget).or_else(folded);
        items.unwrap_or_else(|| {
            self.omitted = self.omitted.saturating_add(total(counts.values().copied()));
            Vec::new()
        })
    }

    fn count(&mut self, head: String, count: u64) {
        let sum: &mut u64 = self.counts.entry(head).or_default();
        *sum = sum.saturating_add(count);
    }
}

fn add_json(tree: &mut CallTree, head: &str, count: u64) {
    let item: Value = Value::from_json(&format!("{head}}}")).unwrap_or(Value::Null);
    let own: [&str; 4] = [PID.field().key, USER_STACK.field().key, KERNEL_STACK.field().key, BUILD_IDS.field().key];
    let others = Value::Object(item.members().iter().filter(|(name, _)| !own.contains(&&**name)).cloned().collect());
    let root =
        Root { pid: item.get(PID).and_then(Value::as_integer), ..Root::of(|event| _ = event.extend(&others), 0) };
    let [user, kernel, build_ids] =
        [USER_STACK, KERNEL_STACK, BUILD_IDS].map(|key| item.list(key).iter().filter_map(Value::as_str));
    tree.add(root, user, kernel, build_ids, count);
}

fn add_folded(tree: &mut CallTree, head: &str, count: u64) {
    let (root, frames) = head.split_once(';').unwrap_or((head, ""));
    let frames = || frames.rsplit(';').filter(|name| !name.is_empty());
    let (user, kernel) =
        (frames().filter(|it| !it.ends_with(KERNEL_MARK)), frames().filter_map(|it| it.strip_suffix(KERNEL_MARK)));
    tree.add(Root { head: root.into(), pid: None }, user, kernel, std::iter::empty(), count);
}

fn json_heads(document: &str) -> Option<Vec<(&str, u64)>> {
    let split = |item| {
        let (head, count) = RawValue::get(item).rsplit_once(JSON_COUNT)?;
        Some((head, count.strip_suffix('}')?.parse().ok()?))
    };
    serde_json::from_str::<Vec<&RawValue>>(document).ok()?.into_iter().map(split).collect()
}

impl Merger for Sums {
    fn add(&mut self, output: &str) {
        let format = Format::of_document(output);
        if *self.format.get_or_insert(format) != format {
            return;
        }
        let stacks = if format == Format::Json { json_heads(output) } else { folded_lines(output) };
        stacks.into_iter().flatten().for_each(|(head, count)| self.count(head.into(), count));
    }

    fn compact(&mut self, budget: usize) -> usize {
        let items: Vec<Item> = self.fit(self.format.unwrap_or(Format::Json), budget);
        items.into_iter().for_each(|(head, count)| self.count(head, count));
        self.counts.keys().map(String::len).sum()
    }

    fn finish(mut self: Box<Self>, budget: usize) -> Merged {
        let Some(format) = self.format else { return Merged::default() };
        let output: String = format.join(self.fit(format, budget));
        Merged { output, omitted: self.omitted, warnings: Vec::new() }
    }
}
