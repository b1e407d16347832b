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
    kernel_symbols: Result<KernelSymbols, String>,
    named: FxHashMap<u32, Named>,
    named_bytes: usize,
    /// Events whose stack had been pushed out of the probe's map.
    missing: u64,
}

impl Stacks {
    pub fn new(raw: Map, lineage: &mut Probe) -> anyhow::Result<Self> {
        Ok(Self {
            raw: raw.try_into()?,
            programs: Programs::of(lineage)?,
            user_symbols: UserSymbols::start()?,
            kernel_symbols: KernelSymbols::load().map_err(|error| format!("Kernel frames have no names: {error:#}")),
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
        let of_symbols = [self.kernel_symbols.as_ref().err().cloned(), self.user_symbols.shortfall().map(String::from)];
        of_symbols.into_iter().chain([(self.missing > 0).then_some(missing)]).flatten()
    }

    fn name(&mut self, stack: &EventStack, subject: &Subject<'_>) -> Named {
        let request = Request {
            container: Arc::clone(subject.source.container()),
            image: stack.image,
            program: self.programs.path(subject.header.cgroup, &stack.image),
            addresses: addresses(&stack.user).collect(),
        };
        let name = |address: u64| self.kernel_symbols.as_ref().ok()?.name(address);
        let kernel = addresses(&stack.kernel).map(|address| name(address).unwrap_or(UNKNOWN));
        let kernel = kernel.skip_while(|name| PROBING.iter().any(|start| name.starts_with(start)));
        let kernel: Vec<Box<str>> = kernel.map(Box::from).collect();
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
