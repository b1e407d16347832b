//! Stacks as lines of frames, which is what every picture of a profile is drawn from.

use std::collections::BTreeMap;

use anyhow::Context as _;

use super::{BUILD_IDS, COUNT, Format, KERNEL_STACK, STATE, USER_STACK, folded_lines};
use crate::event::common::COMM;
use crate::event::identity::{CONTAINER_NAME, NAMESPACE, OWNER_NAME, POD_NAME};
use crate::event::{Event, Field, Type, Value};

/// Flame graph tools colour frames that end in this as the kernel's.
pub(super) const KERNEL_MARK: &str = "_[k]";
/// Stands for an empty name.
pub(super) const NAMELESS: &str = "?";

/// The count of each stack, whose frames are joined by `;` from the root on.
#[derive(Default)]
pub struct Folded {
    pub(super) counts: BTreeMap<String, u64>,
    /// For the stacks that have any.
    pub(super) build_ids: BTreeMap<String, Vec<String>>,
    pub(super) unit: Unit,
}

/// What a stack's count is of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// Ticks of a timer.
    #[default]
    Samples,
    /// Time spent waiting.
    Microseconds,
    /// Memory in use.
    Bytes,
}

impl Unit {
    /// That of a gadget with these fields.
    pub fn of(fields: &[Field]) -> Self {
        match fields.iter().find(|field| field.key == COUNT.field().key).map(|field| field.kind) {
            Some(Type::Microseconds) => Self::Microseconds,
            Some(Type::Bytes) => Self::Bytes,
            _ => Self::Samples,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Microseconds => "microseconds",
            Self::Bytes => "bytes",
        }
    }
}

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
        Self::of_rooted(stacks, root)
    }

    /// The same from the task's name on, so that the stacks of different pods can be compared.
    pub fn of_tasks(stacks: &[Value]) -> Self {
        Self::of_rooted(stacks, |stack| {
            root(&Event::value(|event| _ = event.put(COMM, stack.text(COMM).unwrap_or_default())))
        })
    }

    fn of_rooted(stacks: &[Value], root: impl Fn(&Value) -> String) -> Self {
        let mut build_ids: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let line = |stack: &Value| {
            let head: String = head(root(stack), stack);
            if let ids @ [_, ..] = stack.list(BUILD_IDS) {
                build_ids.insert(head.clone(), ids.iter().filter_map(Value::as_str).map(frame).collect());
            }
            (head, stack.get(COUNT).and_then(Value::as_integer).unwrap_or(0))
        };
        let counts: BTreeMap<String, u64> = Self::sum(stacks.iter().map(line)).counts;
        Self { counts, build_ids, unit: Unit::Samples }
    }

    /// For a gadget whose counts are not samples.
    pub fn in_unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    /// One line for each stack.
    pub fn text(&self) -> String {
        self.counts.iter().map(|(head, count)| format!("{head} {count}\n")).collect()
    }

    fn sum(stacks: impl Iterator<Item = (String, u64)>) -> Self {
        let mut sums = BTreeMap::<String, u64>::new();
        for (head, count) in stacks {
            let sum: &mut u64 = sums.entry(head).or_default();
            *sum = sum.saturating_add(count);
        }
        Self { counts: sums, ..Self::default() }
    }
}

/// The workload, so that its replicas add up, the task's name, and what it waits for.
pub(super) fn root(stack: &Value) -> String {
    let [namespace, pod, container, owner, comm] =
        [NAMESPACE, POD_NAME, CONTAINER_NAME, OWNER_NAME, COMM].map(|key| stack.text(key).unwrap_or_default());
    let workload: &str = if owner.is_empty() { pod } else { owner };
    let root = (!workload.is_empty()).then(|| frame(&format!("{namespace}/{workload}/{container}")));
    // At the start of a line, these two would read as JSON or as a comment.
    let comm: String = frame(comm);
    let comm: String = comm.strip_prefix(['[', '#']).map_or_else(|| comm.clone(), |rest| format!("_{rest}"));
    let state = stack.text(STATE).map(|state| frame(&format!("[{state}]")));
    root.into_iter().chain([comm]).chain(state).collect::<Vec<_>>().join(";")
}

fn head(root: String, stack: &Value) -> String {
    let frames = |key| stack.list(key).iter().rev().map(|name| frame(name.as_str().unwrap_or_default()));
    let kernel = frames(KERNEL_STACK).map(|name| name + KERNEL_MARK);
    [root].into_iter().chain(frames(USER_STACK)).chain(kernel).collect::<Vec<_>>().join(";")
}

/// A name that a pod chose, made safe for folded text and for the XML and terminals that it ends up in.
pub(super) fn frame(name: &str) -> String {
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
        _ if name.is_empty() => NAMELESS.into(),
        _ => name,
    }
}
