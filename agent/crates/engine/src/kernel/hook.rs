//! Where a gadget's programs go, with fallbacks for kernels that have inlined or renamed a function.

use anyhow::{Context as _, anyhow, bail};
use aya::programs::Program as Code;
use aya::{Btf, Ebpf};

use super::layout::{Layout, MissingFields};
use super::program::Program;

// The endings by which the portable build names a program's companions.
/// Saves the arguments for a kretprobe.
const ENTRY: &str = "_entry";
/// Takes the place of a tracepoint's program, on the function that calls all users of that tracepoint.
pub(super) const KPROBE_TWIN: &str = "_kprobe";
/// These programs do nothing. They are attached because the kernel bypasses that function while the tracepoint has
/// fewer than two users.
const IDLE_USERS: [&str; 2] = ["_user1", "_user2"];
const TRACEPOINT_TYPE: &str = "btf_trace_";
const TRACEPOINT_CALLER: &str = "__traceiter_";
const ITERATOR_TYPE: &str = "bpf_iter_";

/// One program and the kernel function, tracepoint or iterator that it is for. The kind of attachment
/// follows from the program's own attribute.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub(super) program: &'static str,
    targets: &'static [&'static str],
    fallback: Option<&'static Hook>,
    pub(super) optional: bool,
    condition: Option<&'static str>,
    pub(super) in_module: bool,
    only_on_kprobes: bool,
}

/// The names of a syscall's wrapper on each architecture, for [`Hook::new`].
#[macro_export]
macro_rules! syscall_wrappers {
    ($name:literal) => {
        &[concat!("__x64_sys_", $name), concat!("__arm64_sys_", $name)]
    };
    (compat $name:literal) => {
        &[concat!("__ia32_compat_sys_", $name), concat!("__arm64_compat_sys_", $name)]
    };
}

/// What is known of the kernel that hooks are loaded into.
pub(super) struct KernelInfo<'a> {
    pub layout: &'a Layout,
    pub btf: Btf,
    pub lacking: MissingFields,
    /// Whether a program on a tracepoint could be preempted.
    pub wants_twins: bool,
}

/// The kernel has a hook's target, but not a field that its program reads.
#[derive(Debug, thiserror::Error)]
#[error("this kernel has no {0}")]
pub(super) struct MissingField(String);

/// The programs of one hook, in the order in which they are attached.
pub(super) struct LoadedHook {
    pub program: &'static str,
    pub parts: Vec<Program>,
    pub optional: bool,
}

impl Hook {
    /// The first of `targets` that this kernel has is used.
    pub const fn new(program: &'static str, targets: &'static [&'static str]) -> Self {
        Self {
            program,
            targets,
            fallback: None,
            optional: false,
            condition: None,
            in_module: false,
            only_on_kprobes: false,
        }
    }

    /// Another program, for a kernel that has none of the targets, or refuses this one.
    pub const fn or(self, fallback: &'static Hook) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// For a route that a kernel may be built without, such as 32-bit calls.
    pub const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// For a hook that only kernels with this `type.member` need.
    pub(crate) const fn only_with(self, member: &'static str) -> Self {
        Self { condition: Some(member), ..self }
    }

    /// For a function that a loaded module has. Only a kprobe is attached there.
    pub(crate) const fn in_module(self) -> Self {
        Self { in_module: true, ..self }
    }

    /// For a program that only stands in for what a trampoline has.
    pub(crate) const fn only_on_kprobes(self) -> Self {
        Self { only_on_kprobes: true, ..self }
    }

    pub(super) fn condition(&self) -> Option<&'static str> {
        self.condition
    }

    fn with_fallbacks(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |hook| hook.fallback)
    }

    /// Every name under which the kernel's BTF may have one of the targets.
    pub(super) fn type_names(&self) -> impl Iterator<Item = String> {
        let targets = self.with_fallbacks().flat_map(|hook| hook.targets);
        let prefixes: [&str; 4] = ["", TRACEPOINT_TYPE, TRACEPOINT_CALLER, ITERATOR_TYPE];
        targets.flat_map(move |target| prefixes.map(|prefix| format!("{prefix}{target}")))
    }

    /// `None` if this kernel has no use for it.
    pub(super) fn load(&self, object: &mut Ebpf, site: &KernelInfo<'_>) -> anyhow::Result<Option<LoadedHook>> {
        if self.condition.is_some_and(|member| !site.layout.has(member)) {
            return Ok(None);
        }
        let program: &Code = object.program(self.program).with_context(|| format!("no program {}", self.program))?;
        if self.only_on_kprobes && !matches!(program, Code::KProbe(_)) {
            return Ok(None);
        }
        let mut refusal: Option<anyhow::Error> = None;
        for hook in self.with_fallbacks() {
            // A fallback may be in one build only.
            let Some(target) = object.program(hook.program).and_then(|program| hook.target(program, site.layout))
            else {
                continue;
            };
            match hook.load_for(target, object, site) {
                Ok(parts) => return Ok(Some(LoadedHook { program: hook.program, parts, optional: self.optional })),
                Err(error) => refusal = Some(error),
            }
        }
        let tried: Vec<&str> = self.with_fallbacks().flat_map(|hook| hook.targets).copied().collect();
        match refusal {
            Some(refusal) => Err(refusal),
            None if self.optional => Ok(None),
            None => Err(anyhow!("this kernel has no {} to hook; it may be inlined or renamed", tried.join(" or "))),
        }
    }

    /// The first that the kernel has.
    fn target(&self, program: &Code, layout: &Layout) -> Option<&'static str> {
        let prefix: &str = match program {
            Code::BtfTracePoint(_) | Code::RawTracePoint(_) => TRACEPOINT_TYPE,
            Code::Iter(_) => ITERATOR_TYPE,
            Code::PerfEvent(_) | Code::CgroupSkb(_) | Code::SocketFilter(_) | Code::UProbe(_) => {
                return self.targets.first().copied();
            }
            Code::KProbe(_) if self.in_module => return self.targets.first().copied(),
            _ => "",
        };
        self.targets.iter().copied().find(|target| layout.has_hook(&format!("{prefix}{target}")))
    }

    /// For messages.
    pub(super) fn name(&self, layout: &Layout) -> &'static str {
        self.targets.iter().find(|target| layout.has_hook(target)).or(self.targets.first()).unwrap_or(&self.program)
    }

    fn load_for(&self, target: &str, object: &mut Ebpf, site: &KernelInfo<'_>) -> anyhow::Result<Vec<Program>> {
        if let Some(member) = site.lacking.of(self.program) {
            bail!(MissingField(member.replace('|', " or ")));
        }
        let part = |ending: &str, target: &str, does_work: bool| {
            let name: String = format!("{}{ending}", self.program);
            object.program(&name).map(|_| Program::new(name, target, does_work))
        };
        let caller: String = format!("{TRACEPOINT_CALLER}{target}");
        let parts: Vec<Program> = match part(KPROBE_TWIN, &caller, true) {
            Some(twin) if site.wants_twins && site.layout.has_hook(&caller) => {
                [twin].into_iter().chain(IDLE_USERS.iter().filter_map(|ending| part(ending, target, false))).collect()
            }
            // The return probe is attached first, or the entry probe would save arguments that nothing removes.
            _ => ["", ENTRY].iter().filter_map(|ending| part(ending, target, true)).collect(),
        };
        parts.iter().try_for_each(|part| part.load(object, &site.btf))?;
        Ok(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fallbacks_are_tried_in_order() {
        const HOOK: Hook = Hook::new("new", &["a"]).or(&Hook::new("old", &["b"]).or(&Hook::new("older", &["c"])));
        let programs: Vec<&str> = HOOK.with_fallbacks().map(|hook| hook.program).collect();
        assert_eq!(programs, ["new", "old", "older"]);
    }
}
