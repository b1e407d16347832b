//! An event's stacks. The probe keeps each distinct one under an id, and it is named once.

use std::sync::Arc;

use aya::maps::{HashMap, Map, MapData};
use rustc_hash::FxHashMap;
use tracelet_core::event::Event;
use tracelet_core::event::context::{KERNEL_STACK, USER_STACK};
use tracelet_records::stack::EventStack;

use crate::kernel::{Plain, Probe, without_preemption};
use crate::output::{Source, Subject};
use crate::symbols::{KernelSymbols, Programs, Request, UNKNOWN, UserSymbols, addresses};

/// Beyond it, all stacks are named anew.
const CACHE_BYTES: usize = 4 << 20;
const FRAME_OVERHEAD: usize = 48;
/// How the functions begin that lead from a traced one into a probe.
const PROBING: [&str; 12] = [
    "bpf_",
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

struct Named {
    user: Vec<Arc<str>>,
    kernel: Vec<Box<str>>,
}

pub struct Stacks {
    raw: HashMap<MapData, u32, Plain<EventStack>>,
    programs: Programs,
    user_symbols: UserSymbols,
    kernel_symbols: KernelSymbols,
    /// Why kernel frames have no names.
    kernel_refusal: Option<String>,
    named: FxHashMap<u32, Named>,
    named_bytes: usize,
    /// Events whose stack had been pushed out of the probe's map.
    missing: u64,
}

impl Stacks {
    pub fn new(raw: Map, lineage: &mut Probe) -> anyhow::Result<Self> {
        let kernel_symbols: anyhow::Result<KernelSymbols> = KernelSymbols::load();
        Ok(Self {
            raw: raw.try_into()?,
            programs: Programs::of(lineage)?,
            user_symbols: UserSymbols::start()?,
            kernel_refusal: kernel_symbols
                .as_ref()
                .err()
                .map(|error| format!("Kernel frames have no names: {error:#}")),
            kernel_symbols: kernel_symbols.unwrap_or_default(),
            named: FxHashMap::default(),
            named_bytes: 0,
            missing: 0,
        })
    }

    pub fn write(&mut self, subject: &Subject<'_>, event: &mut Event<'_>) {
        let id @ 1.. = subject.header.stack() else { return };
        if !self.named.contains_key(&id) {
            let Ok(Plain(stack)) = without_preemption(|| self.raw.get(&id, 0)) else { return self.missing += 1 };
            let named: Named = self.name(&stack, subject);
            self.remember(id, named);
        }
        if let Some(Named { user, kernel }) = self.named.get(&id) {
            event
                .list(USER_STACK, user.iter().map(|name| &**name))
                .list(KERNEL_STACK, kernel.iter().map(|name| &**name));
        }
    }

    pub fn forget(&self, source: &Source) {
        self.user_symbols.close_files_of(&source.container().id);
    }

    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        let missing = format!("{} events have no stacks, because too many distinct ones were waiting", self.missing);
        let of_symbols = [self.kernel_refusal.clone(), self.user_symbols.shortfall().map(String::from)];
        of_symbols.into_iter().chain([(self.missing > 0).then_some(missing)]).flatten()
    }

    fn name(&mut self, stack: &EventStack, subject: &Subject<'_>) -> Named {
        let request = Request {
            container: Arc::clone(subject.source.container()),
            image: stack.image,
            program: self.programs.path(subject.header.cgroup, &stack.image),
            addresses: addresses(&stack.user).collect(),
        };
        let kernel: Vec<Box<str>> = without_probes(self.kernel_symbols.names(&stack.kernel));
        Named { user: self.user_symbols.name(vec![request]).pop().unwrap_or_default(), kernel }
    }

    fn remember(&mut self, id: u32, named: Named) {
        if self.named_bytes > CACHE_BYTES {
            (self.named, self.named_bytes) = Default::default();
        }
        let lens = named.user.iter().map(|name| name.len()).chain(named.kernel.iter().map(|name| name.len()));
        self.named_bytes += size_of::<Named>() + lens.map(|len| len + FRAME_OVERHEAD).sum::<usize>();
        self.named.insert(id, named);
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
