//! The stacks that a probe keeps under ids. Each is named once.

use std::sync::{Arc, LazyLock};

use aya::maps::{HashMap, MapData};
use rustc_hash::{FxHashMap, FxHashSet};
use tracelet_core::containers::Container;
use tracelet_records::stack::Stack;

use super::{Namer, Programs, Request, UserStack};
use crate::containers::CgroupId;
use crate::kernel::{Plain, Probe, without_preemption};
use crate::symbols::UNKNOWN;

/// Beyond it, the stacks that nothing refers to any more are forgotten.
const CACHE_BYTES: usize = 6 << 20;
/// What a [`ById`] holds beside its namer.
pub const NAMED_BYTES: u64 = CACHE_BYTES as u64;
const FRAME_OVERHEAD: usize = 32;
/// How the functions begin that lead from a traced one into a probe.
const PROBING: [&str; 13] = [
    "bpf_",
    "___bpf_",
    "__bpf_",
    "__traceiter_",
    "trace_call_bpf",
    "kprobe_",
    "kretprobe_",
    "__kretprobe_",
    "arch_rethook_",
    "rethook_",
    "ftrace_",
    "trampoline_",
    UNKNOWN,
];

/// A stack's id, its user frames and its kernel frames.
type Unnamed = (u32, Request, Vec<u64>);

#[derive(Default)]
pub struct WholeStack {
    pub user: UserStack,
    /// Innermost first.
    pub kernel: Vec<Box<str>>,
}

impl WholeStack {
    pub fn user(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.user.frames.iter().map(|name| &**name)
    }

    pub fn kernel(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.kernel.iter().map(|name| &**name)
    }

    /// A user frame's name is mostly shared with other stacks.
    fn bytes(&self) -> usize {
        let user: usize = self.user.frames.iter().map(|name| name.len() / Arc::strong_count(name)).sum();
        let kernel: usize = self.kernel().map(str::len).sum();
        size_of::<Self>() + user + kernel + (self.user.frames.len() + self.kernel.len()) * FRAME_OVERHEAD
    }
}

pub struct ById {
    pub namer: Namer,
    raw: HashMap<MapData, u32, Plain<Stack>>,
    named: FxHashMap<u32, WholeStack>,
    bytes: usize,
}

impl ById {
    pub fn start(probe: &mut Probe, programs: Option<Programs>) -> anyhow::Result<Self> {
        probe.add_stack_maps()?;
        let (namer, raw) = (Namer::start(probe, programs)?, probe.take_map("STACKS")?);
        Ok(Self { namer, raw, named: FxHashMap::default(), bytes: 0 })
    }

    /// `None` for a stack that was pushed out of the probe's map before it was learnt.
    pub fn get(&self, id: u32) -> Option<&WholeStack> {
        self.named.get(&id)
    }

    pub fn get_or_unknown(&self, id: u32) -> &WholeStack {
        static MISSING: LazyLock<WholeStack> =
            LazyLock::new(|| WholeStack { user: UserStack::nameless(1), kernel: Vec::new() });
        self.get(id).unwrap_or(&MISSING)
    }

    /// Names those of these stacks that are new.
    pub fn learn<'a>(&mut self, stacks: impl IntoIterator<Item = (u32, &'a Arc<Container>, CgroupId)>) {
        let (mut new, mut asked): (Vec<Unnamed>, FxHashSet<u32>) = Default::default();
        for (id, container, cgroup) in stacks {
            if !self.named.contains_key(&id)
                && asked.insert(id)
                && let Ok(Plain(stack)) = without_preemption(|| self.raw.get(&id, 0))
            {
                new.push((id, self.namer.request(container, cgroup, &stack), stack.kernel.into()));
            }
        }
        self.add(new);
    }

    pub fn add(&mut self, stacks: Vec<Unnamed>) {
        let (requests, rest): (Vec<Request>, Vec<_>) =
            stacks.into_iter().map(|(id, request, kernel)| (request, (id, kernel))).unzip();
        for (user, (id, kernel)) in self.namer.name(requests).into_iter().zip(rest) {
            let whole = WholeStack { user, kernel: without_probes(self.namer.kernel_names(&kernel).into_iter()) };
            self.bytes += whole.bytes();
            self.named.insert(id, whole);
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > CACHE_BYTES
    }

    /// Forgets all other stacks, and those of these that would fill more than half of its room.
    pub fn keep_only(&mut self, in_use: &FxHashSet<u32>) {
        self.bytes = 0;
        self.named.retain(|id, stack| {
            let is_kept: bool = in_use.contains(id) && self.bytes < CACHE_BYTES / 2;
            self.bytes += if is_kept { stack.bytes() } else { 0 };
            is_kept
        });
    }
}

/// Leaves out the frames that lead into the probe, and those that return probes have added.
fn without_probes<'a>(names: impl Iterator<Item = &'a str>) -> Vec<Box<str>> {
    let mut kept: Vec<&str> = Vec::new();
    for name in names.skip_while(|name| PROBING.iter().any(|start| name.starts_with(start))) {
        match kept[..] {
            // A trampoline calls the function that has called it. One that is newer than the names has none.
            [.., callee, between]
                if callee == name && (between == UNKNOWN || between.starts_with("bpf_trampoline")) =>
            {
                kept.pop();
            }
            _ => kept.push(name),
        }
    }
    kept.into_iter().filter(|name| !name.contains("_trampoline")).map(Box::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_stack_is_as_it_would_be_without_probes() {
        for (traced, plain) in [
            ("bpf_prog_1 bpf_trampoline_2 inner outer bpf_trampoline_3 outer entry", "inner outer entry"),
            ("[unknown] inner [unknown] inner [unknown] entry", "inner [unknown] entry"),
            ("inner outer kretprobe_trampoline", "inner outer"),
            ("walk walk bpf_check entry", "walk walk bpf_check entry"),
        ] {
            assert_eq!(without_probes(traced.split(' ')).join(" "), plain);
        }
    }
}
