//! Stacks as lines of frames, which is what every picture of a profile is drawn from.

use std::collections::BTreeMap;

use anyhow::Context as _;

use super::{COUNT, Format, KERNEL_STACK, USER_STACK, folded_lines};
use crate::event::Value;
use crate::event::common::COMM;
use crate::event::identity::{CONTAINER_NAME, NAMESPACE, OWNER_NAME, POD_NAME};

/// Flame graph tools colour frames that end in this as the kernel's.
pub(super) const KERNEL_MARK: &str = "_[k]";

/// The count of each stack, whose frames are joined by `;` from the root on.
pub struct Folded(pub(super) BTreeMap<String, u64>);

impl Folded {
    /// Reads a profile that an agent wrote, in either form.
    pub fn parse(document: &str) -> anyhow::Result<Self> {
        match Format::of_document(document) {
            Format::Json => Ok(Self::of_stacks(Value::from_json(document).context("reading the profile")?.items())),
            Format::Folded => {
                let lines = folded_lines(document).context("reading the profile: a line has no count")?;
                let clean = |head: &str| head.split(';').map(frame).collect::<Vec<_>>().join(";");
                Ok(Self::sum(lines.into_iter().map(|(head, count)| (clean(head), count))))
            }
        }
    }

    /// From the items of a profile's array.
    pub fn of_stacks(stacks: &[Value]) -> Self {
        Self::sum(stacks.iter().map(|stack| (head(stack), stack.get(COUNT).and_then(Value::as_integer).unwrap_or(0))))
    }

    /// One line for each stack.
    pub fn text(&self) -> String {
        self.0.iter().map(|(head, count)| format!("{head} {count}\n")).collect()
    }

    fn sum(stacks: impl Iterator<Item = (String, u64)>) -> Self {
        let mut sums = BTreeMap::<String, u64>::new();
        for (head, count) in stacks {
            let sum: &mut u64 = sums.entry(head).or_default();
            *sum = sum.saturating_add(count);
        }
        Self(sums)
    }
}

/// From the root: the workload, so that its replicas add up, the task's name, and the frames.
pub(super) fn head(stack: &Value) -> String {
    let [namespace, pod, container, owner, comm] =
        [NAMESPACE, POD_NAME, CONTAINER_NAME, OWNER_NAME, COMM].map(|key| stack.text(key).unwrap_or_default());
    let workload: &str = if owner.is_empty() { pod } else { owner };
    let root = (!workload.is_empty()).then(|| frame(&format!("{namespace}/{workload}/{container}")));
    // At the start of a line, these two would read as JSON or as a comment.
    let comm: String = frame(comm);
    let comm: String = comm.strip_prefix(['[', '#']).map_or_else(|| comm.clone(), |rest| format!("_{rest}"));
    let frames = |key| stack.list(key).iter().rev().map(|name| frame(name.as_str().unwrap_or_default()));
    let kernel = frames(KERNEL_STACK).map(|name| name + KERNEL_MARK);
    root.into_iter().chain([comm]).chain(frames(USER_STACK)).chain(kernel).collect::<Vec<_>>().join(";")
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
