//! Stacks as a tree of calls. It shrinks by folding rare calls into their callers, which loses detail but no count.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::event::Event;
use crate::text::into_text;

/// The frame that stands for a function's rare callees.
pub const FOLDED: &str = "[folded]";

/// What a node, and a name or a root beside its text, take with their entries in the indexes.
const NODE_BYTES: usize = 64;
const ENTRY_BYTES: usize = 96;

/// Whose stacks they are.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Root {
    /// The members of a JSON object, or the start of a folded line. Empty for the sum of the rarest roots.
    pub(super) head: Arc<str>,
    pub(super) pid: Option<u32>,
}

impl Root {
    /// `fill` puts the fields that name the container and the task.
    pub fn of(fill: impl FnOnce(&mut Event<'_>), pid: u32) -> Self {
        Self { head: into_text(Event::json_members(fill)).into(), pid: Some(pid) }
    }
}

/// Its numbers are places in the tree's lists.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    /// `None` for a root.
    caller: Option<u32>,
    /// Of a name, or of a root.
    name: u32,
    is_kernel: bool,
}

/// Counts by process and stack.
#[derive(Clone, Default)]
pub struct CallTree {
    /// A caller comes before its callees. Each has the count of the stacks that end in it.
    nodes: Vec<(Call, u64)>,
    names: Vec<Arc<str>>,
    /// Each with the build ids of its stacks.
    roots: Vec<(Root, BTreeSet<String>)>,
    node_numbers: HashMap<Call, u32>,
    name_numbers: HashMap<Arc<str>, u32>,
    root_numbers: HashMap<Root, u32>,
    bytes: usize,
}

/// Frames are innermost first.
pub(super) struct Stack<'a> {
    pub user: Vec<&'a str>,
    pub kernel: Vec<&'a str>,
    pub count: u64,
}

impl CallTree {
    /// Frames are innermost first.
    pub fn add<'a>(
        &mut self,
        root: Root,
        user: impl DoubleEndedIterator<Item = &'a str>,
        kernel: impl DoubleEndedIterator<Item = &'a str>,
        build_ids: impl Iterator<Item = &'a str>,
        count: u64,
    ) {
        let frames = user.rev().map(|name| (name, false)).chain(kernel.rev().map(|name| (name, true)));
        let root: u32 = self.root(root, build_ids);
        let leaf: u32 = frames.fold(root, |caller, (name, is_kernel)| self.callee(caller, name, is_kernel));
        self.count(leaf, count);
    }

    /// Folds until it takes no more memory than this.
    pub fn keep_within(&mut self, bytes: usize) {
        while self.bytes > bytes && self.nodes.len() > 2 {
            *self = self.heaviest(&self.ranks(), self.nodes.len() / 3);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().map(|(root, _)| root)
    }

    /// Each with its root, and that one's build ids.
    pub(super) fn stacks(&self) -> impl Iterator<Item = (&Root, &BTreeSet<String>, Stack<'_>)> {
        self.nodes.iter().filter(|(_, count)| *count > 0).map(|&(mut call, count)| {
            let mut stack = Stack { user: Vec::new(), kernel: Vec::new(), count };
            while let Some(caller) = call.caller {
                (if call.is_kernel { &mut stack.kernel } else { &mut stack.user })
                    .push(&self.names[call.name as usize]);
                call = self.nodes[caller as usize].0;
            }
            let (root, build_ids) = &self.roots[call.name as usize];
            (root, build_ids, stack)
        })
    }

    /// The same stacks under other roots and names, where those that become equal add up.
    pub(super) fn renamed(&self, root: impl Fn(&Root) -> Root, name: impl Fn(&str) -> String) -> Self {
        let (mut new, mut numbers): (Self, Vec<u32>) = Default::default();
        for &(call, count) in &self.nodes {
            let number: u32 = match call.caller {
                Some(caller) => {
                    new.callee(numbers[caller as usize], &name(&self.names[call.name as usize]), call.is_kernel)
                }
                None => new.root_like(self, call, &root),
            };
            new.count(number, count);
            numbers.push(number);
        }
        new
    }

    /// Each node's place in the order of their totals. A caller is always before its callees.
    pub(super) fn ranks(&self) -> Vec<usize> {
        let mut totals: Vec<u64> = self.nodes.iter().map(|(_, count)| *count).collect();
        let mut depths: Vec<u32> = Vec::new();
        for (number, (call, _)) in self.nodes.iter().enumerate().rev() {
            if let Some(caller) = call.caller {
                totals[caller as usize] = totals[caller as usize].saturating_add(totals[number]);
            }
        }
        for (call, _) in &self.nodes {
            depths.push(call.caller.map_or(0, |caller| depths[caller as usize] + 1));
        }
        let (mut order, mut ranks): (Vec<usize>, Vec<usize>) = ((0..totals.len()).collect(), vec![0; totals.len()]);
        order.sort_by_key(|&number| (Reverse(totals[number]), depths[number]));
        order.into_iter().enumerate().for_each(|(rank, number)| ranks[number] = rank);
        ranks
    }

    /// Its first `kept` nodes. The others' counts go to [`FOLDED`] below the nearest of those, whose totals so stay right.
    pub(super) fn heaviest(&self, ranks: &[usize], kept: usize) -> Self {
        let (mut new, mut numbers): (Self, Vec<u32>) = Default::default();
        for (&(call, count), &rank) in self.nodes.iter().zip(ranks) {
            let number: u32 = match call.caller.map(|caller| caller as usize) {
                None if rank < kept => new.root_like(self, call, Root::clone),
                None => {
                    let rest: u32 = new.root(Root::default(), std::iter::empty());
                    new.callee(rest, FOLDED, false)
                }
                Some(caller) if rank < kept => {
                    new.callee(numbers[caller], &self.names[call.name as usize], call.is_kernel)
                }
                Some(caller) if ranks[caller] < kept => {
                    new.callee(numbers[caller], FOLDED, self.nodes[caller].0.is_kernel)
                }
                Some(caller) => numbers[caller],
            };
            new.count(number, count);
            numbers.push(number);
        }
        new
    }

    fn count(&mut self, node: u32, more: u64) {
        let (_, count) = &mut self.nodes[node as usize];
        *count = count.saturating_add(more);
    }

    fn root_like(&mut self, other: &Self, call: Call, change: impl Fn(&Root) -> Root) -> u32 {
        let (root, build_ids) = &other.roots[call.name as usize];
        self.root(change(root), build_ids.iter().map(String::as_str))
    }

    fn root<'a>(&mut self, root: Root, build_ids: impl Iterator<Item = &'a str>) -> u32 {
        let name: u32 = *self.root_numbers.entry(root).or_insert_with_key(|root| {
            self.bytes += root.head.len() + ENTRY_BYTES;
            self.roots.push((root.clone(), BTreeSet::new()));
            self.roots.len() as u32 - 1
        });
        let (_, known) = &mut self.roots[name as usize];
        for id in build_ids {
            if !known.contains(id) {
                self.bytes += id.len() + ENTRY_BYTES;
                known.insert(id.into());
            }
        }
        self.node(Call { caller: None, name, is_kernel: false })
    }

    fn callee(&mut self, caller: u32, name: &str, is_kernel: bool) -> u32 {
        let name: u32 = self.name_numbers.get(name).copied().unwrap_or_else(|| {
            self.bytes += name.len() + ENTRY_BYTES;
            self.names.push(name.into());
            let number: usize = self.names.len() - 1;
            self.name_numbers.insert(Arc::clone(&self.names[number]), number as u32);
            number as u32
        });
        self.node(Call { caller: Some(caller), name, is_kernel })
    }

    fn node(&mut self, call: Call) -> u32 {
        *self.node_numbers.entry(call).or_insert_with(|| {
            self.bytes += NODE_BYTES;
            self.nodes.push((call, 0));
            self.nodes.len() as u32 - 1
        })
    }
}

impl Serialize for CallTree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let compact = |&(call, count): &(Call, u64)| (call.caller, call.name, call.is_kernel, count);
        (&self.roots, &self.names, Vec::from_iter(self.nodes.iter().map(compact))).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CallTree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        type Saved = (Vec<(Root, Vec<String>)>, Vec<String>, Vec<(Option<usize>, usize, bool, u64)>);
        let (roots, names, nodes): Saved = Deserialize::deserialize(deserializer)?;
        let (mut tree, mut numbers): (Self, Vec<u32>) = Default::default();
        for (caller, name, is_kernel, count) in nodes {
            let number: Option<u32> = match caller {
                Some(caller) => {
                    numbers.get(caller).zip(names.get(name)).map(|(&it, name)| tree.callee(it, name, is_kernel))
                }
                None => roots.get(name).map(|(root, ids)| tree.root(root.clone(), ids.iter().map(String::as_str))),
            };
            let number: u32 = number.ok_or_else(|| serde::de::Error::custom("a call refers to nothing"))?;
            tree.count(number, count);
            numbers.push(number);
        }
        Ok(tree)
    }
}
