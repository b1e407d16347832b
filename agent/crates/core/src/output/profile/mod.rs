//! The profile's output in both of its forms: writing it within a budget, reading it back, and merging.
//!
//! In either form a stack is a head, which says all but the count, and the count.

mod flame_graph;
mod pprof;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Context as _;
pub use flame_graph::to_flame_graph;
pub use pprof::to_pprof;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::budget::stored_size;
use super::merge::Merged;
use crate::parameters::Params;

/// Bounds a document that goes to a stream, a file or a terminal.
const MAX_BYTES: usize = 16 << 20;
/// The key of the parameter that chooses the [`Format`].
pub const FORMAT: &str = "format";
const JSON_COUNT: &str = ",\"count\":";
/// Room for what follows a head, with the largest count.
const COUNT_BYTES: usize = 34;
/// Flame graph tools colour frames that end in this as the kernel's.
pub const KERNEL_MARK: &str = "_[k]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Folded,
}

impl Format {
    pub fn of(params: &Params) -> Self {
        if params.text(FORMAT) == Some("folded") { Self::Folded } else { Self::Json }
    }

    /// No folded line begins with a bracket; see `Item::folded`.
    fn of_document(text: &str) -> Self {
        if text.trim_start().starts_with('[') { Self::Json } else { Self::Folded }
    }
}

/// Takes stacks, the most frequent first, for as long as they fit.
pub struct Writer {
    format: Format,
    room: usize,
    counts: BTreeMap<String, u64>,
    omitted: u64,
}

impl Writer {
    pub fn new(format: Format, budget: usize) -> Self {
        Self { format, room: budget.min(MAX_BYTES).saturating_sub("[]".len()), counts: BTreeMap::new(), omitted: 0 }
    }

    pub fn add(&mut self, head: String, count: u64) {
        if let Some(sum) = self.counts.get_mut(&head) {
            *sum = sum.saturating_add(count);
        } else if let Some(room) = self.room.checked_sub(stored_size(head.as_bytes()) + COUNT_BYTES) {
            self.room = room;
            self.counts.insert(head, count);
        } else {
            self.omitted = self.omitted.saturating_add(count);
            // No rarer stack takes its place, unless it is too large for the whole budget.
            if !self.counts.is_empty() {
                self.room = 0;
            }
        }
    }

    /// The document, with the most frequent stack last, and the samples that it leaves out.
    pub fn finish(self) -> (String, u64) {
        let mut stacks: Vec<(String, u64)> = self.counts.into_iter().collect();
        stacks.sort_by_key(|(_, count)| *count);
        let write = |(head, count): (String, u64)| match self.format {
            Format::Json => format!("{head}{JSON_COUNT}{count}}}"),
            Format::Folded => format!("{head} {count}"),
        };
        let items: Vec<String> = stacks.into_iter().map(write).collect();
        let text = if self.format == Format::Json { format!("[{}]", items.join(",")) } else { items.join("\n") };
        (text, self.omitted)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    k8s: Origin,
    comm: String,
    user_stack: Vec<String>,
    kernel_stack: Vec<String>,
    count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Origin {
    namespace: String,
    pod_name: String,
    container_name: String,
    owner: Owner,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    name: String,
}

impl Item {
    /// From the root: the workload, so that its replicas add up, the task's name, and the frames.
    fn folded(&self) -> String {
        let Origin { namespace, pod_name, container_name, owner } = &self.k8s;
        let workload = if owner.name.is_empty() { pod_name } else { &owner.name };
        let root = (!workload.is_empty()).then(|| frame(&format!("{namespace}/{workload}/{container_name}")));
        // At the start of a line, these two would read as JSON or as a comment.
        let comm = frame(&self.comm);
        let comm = comm.strip_prefix(['[', '#']).map_or_else(|| comm.clone(), |rest| format!("_{rest}"));
        let user = self.user_stack.iter().rev().map(|name| frame(name));
        let kernel = self.kernel_stack.iter().rev().map(|name| frame(name) + KERNEL_MARK);
        root.into_iter().chain([comm]).chain(user).chain(kernel).collect::<Vec<_>>().join(";")
    }
}

/// A name that a pod chose, made safe for folded text and for the XML and terminals that it ends up in.
fn frame(name: &str) -> String {
    let safe = |character: char| match character {
        ';' => ':',
        '\u{fffe}' | '\u{ffff}' => '?',
        _ if character.is_control() => '?',
        _ => character,
    };
    let name: String = name.trim().chars().map(safe).collect();
    match name.rsplit_once(' ') {
        // Tools would read the number as a count.
        Some((front, last)) if last.chars().all(|character| character.is_ascii_digit() || character == '.') => {
            format!("{front}_{last}")
        }
        _ if name.is_empty() => "?".into(),
        _ => name,
    }
}

/// The folded head for a JSON head.
pub fn fold(head: &str) -> Option<String> {
    serde_json::from_str::<Item>(&format!("{head}}}")).ok().map(|item| item.folded())
}

/// The folded heads of a document in either form, each once.
pub fn folded_stacks(document: &str) -> anyhow::Result<BTreeMap<String, u64>> {
    let stacks: Vec<(String, u64)> = match Format::of_document(document) {
        Format::Json => {
            let items: Vec<Item> = serde_json::from_str(document).context("reading the profile")?;
            items.iter().map(|item| (item.folded(), item.count)).collect()
        }
        Format::Folded => {
            let stacks = heads(document, Format::Folded).context("reading the profile: a line has no count")?;
            let clean = |head: &str| head.split(';').map(frame).collect::<Vec<_>>().join(";");
            stacks.into_iter().map(|(head, count)| (clean(head), count)).collect()
        }
    };
    Ok(summed(stacks))
}

/// A profile's output, in either form, as folded lines.
pub fn to_folded(document: &str) -> anyhow::Result<String> {
    Ok(folded_stacks(document)?.iter().map(|(head, count)| format!("{head} {count}\n")).collect())
}

fn heads(document: &str, format: Format) -> Option<Vec<(&str, u64)>> {
    let split = |(head, count): (_, &str)| Some((head, count.trim_end_matches('}').parse().ok()?));
    match format {
        Format::Json => {
            let items: Vec<&RawValue> = serde_json::from_str(document).ok()?;
            items.iter().map(|item| split(item.get().rsplit_once(JSON_COUNT)?)).collect()
        }
        Format::Folded => {
            document.lines().filter(|line| !line.is_empty()).map(|line| split(line.rsplit_once(' ')?)).collect()
        }
    }
}

fn summed<H: Ord>(stacks: impl IntoIterator<Item = (H, u64)>) -> BTreeMap<H, u64> {
    let mut sums = BTreeMap::<H, u64>::new();
    for (head, count) in stacks {
        let sum = sums.entry(head).or_default();
        *sum = sum.saturating_add(count);
    }
    sums
}

/// Sums equal stacks, and then leaves out the rarest.
pub fn merge(outputs: &[&str], budget: usize) -> Merged {
    // Not from the parameter, which may have been edited since the nodes wrote.
    let Some(first) = outputs.iter().find(|output| !output.is_empty()) else { return Merged::default() };
    let format = Format::of_document(first);
    let documents = outputs.iter().filter(|output| Format::of_document(output) == format);
    let mut stacks: Vec<_> =
        summed(documents.filter_map(|output| heads(output, format)).flatten()).into_iter().collect();
    stacks.sort_by_key(|(_, count)| Reverse(*count));
    let mut writer = Writer::new(format, budget);
    stacks.into_iter().for_each(|(head, count)| writer.add(head.into(), count));
    let (output, omitted) = writer.finish();
    Merged { output, omitted, warnings: Vec::new() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn replicas_fold_into_one_workload() {
        let item = |pod: &str, count: u64| {
            let k8s = json!({"namespace": "shop", "podName": pod, "containerName": "app", "owner": {"name": "web"}});
            json!({"k8s": k8s, "comm": "srv", "userStack": ["b", "a"], "kernelStack": ["k"], "count": count})
        };
        let document = json!([item("web-1", 2), item("web-2", 3)]).to_string();
        assert_eq!(to_folded(&document).unwrap(), "shop/web/app;srv;a;b;k_[k] 5\n");
    }

    #[test]
    fn a_name_cannot_add_a_frame_a_line_or_a_count() {
        let document = json!([{"comm": "[x", "userStack": ["worker 12", "a;b\n\u{1b}c"], "count": 1}]).to_string();
        assert_eq!(to_folded(&document).unwrap(), "_x;a:b??c;worker_12 1\n");
    }

    #[test]
    fn equal_stacks_are_summed_before_the_rarest_give_way() {
        let merged = merge(&["b 3\na 4", "", "c 2\nb 2"], 2 + 2 * (1 + COUNT_BYTES));
        assert_eq!((merged.output.as_str(), merged.omitted), ("a 4\nb 5", 2));
    }

    #[test]
    fn json_documents_merge_in_ascending_order() {
        let merged = merge(&[r#"[{"pid":1,"count":9}]"#, "[]", r#"[{"pid":2,"count":1},{"pid":1,"count":2}]"#], 999);
        assert_eq!(merged.output, r#"[{"pid":2,"count":1},{"pid":1,"count":11}]"#);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_cut_document_reads_back_with_every_sample_accounted_for(
            stacks in prop::collection::vec((".{0,12}", 1_u64..99), 0..9), folded: bool, budget in 2_usize..600,
        ) {
            let mut writer = Writer::new(if folded { Format::Folded } else { Format::Json }, budget);
            for (comm, count) in &stacks {
                let head = format!("{{\"comm\":{}", json!(comm));
                writer.add(if folded { fold(&head).unwrap() } else { head }, *count);
            }
            let (text, omitted) = writer.finish();
            prop_assert!(stored_size(text.as_bytes()) <= budget);
            let shown: u64 = folded_stacks(&text).unwrap().values().sum();
            prop_assert_eq!(shown + omitted, stacks.iter().map(|(_, count)| count).sum::<u64>());
        }
    }
}
