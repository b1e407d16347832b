//! Where a gadget's programs go, with fallbacks for kernels that have inlined or renamed a function.

use anyhow::{Context as _, anyhow, bail};
use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf};

/// The kernel's own errno, which libc has no name for.
const ENOTSUPP: i32 = 524;

/// Such a kernel loads fentry and fexit programs, and refuses only to attach them.
#[derive(Debug, thiserror::Error)]
#[error(
    "this kernel cannot attach to its functions: arm64 needs Linux 6.4 or later, \
     built with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y"
)]
pub struct NoTrampolines;

/// One program and the kernel function, tracepoint or iterator that it is for. The kind of attachment
/// follows from the program's own attribute.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub(super) program: &'static str,
    targets: &'static [&'static str],
    fallback: Option<&'static Hook>,
    optional: bool,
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

/// A loaded program that waits to be attached.
pub(super) struct Loaded {
    pub program: &'static str,
    target: &'static str,
}

impl Hook {
    /// The first of `targets` that this kernel has is used.
    pub const fn new(program: &'static str, targets: &'static [&'static str]) -> Self {
        Self { program, targets, fallback: None, optional: false }
    }

    /// Another program, for a kernel that has none of the targets.
    pub const fn or(self, fallback: &'static Hook) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// For a route that a kernel may be built without, such as 32-bit calls.
    pub const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    fn with_fallbacks(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |hook| hook.fallback)
    }

    /// Every name under which the kernel's BTF may have one of the targets.
    pub(super) fn type_names(&self) -> impl Iterator<Item = String> {
        let targets = self.with_fallbacks().flat_map(|hook| hook.targets);
        targets.flat_map(|target| ["", "btf_trace_", "bpf_iter_"].map(|prefix| format!("{prefix}{target}")))
    }

    pub(super) fn load(&self, object: &mut Ebpf, btf: &Btf) -> anyhow::Result<Option<Loaded>> {
        for hook in self.with_fallbacks() {
            let program = object.program_mut(hook.program).with_context(|| format!("no program {}", hook.program))?;
            for &target in hook.targets {
                match load(program, target, btf) {
                    Ok(()) => return Ok(Some(Loaded { program: hook.program, target })),
                    Err(ProgramError::Btf(_)) => {}
                    Err(error) => return Err(refusal(error).context(format!("loading the probe for {target}"))),
                }
            }
        }
        if self.optional {
            return Ok(None);
        }
        let tried: Vec<&str> = self.with_fallbacks().flat_map(|hook| hook.targets).copied().collect();
        bail!("this kernel has no {} to hook; it may be inlined or renamed", tried.join(" or "))
    }
}

fn load(program: &mut Program, target: &str, btf: &Btf) -> Result<(), ProgramError> {
    match program {
        Program::FEntry(program) => program.load(target, btf),
        Program::FExit(program) => program.load(target, btf),
        Program::BtfTracePoint(program) => program.load(target, btf),
        Program::Iter(program) => program.load(target, btf),
        Program::KProbe(program) => program.load(),
        Program::RawTracePoint(program) => program.load(),
        Program::PerfEvent(program) => program.load(),
        Program::CgroupSkb(program) => program.load(),
        _ => Err(ProgramError::UnexpectedProgramType),
    }
}

/// The verifier's log can be megabytes; its last lines hold the reason.
fn refusal(error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { io_error, verifier_log } = error else { return error.into() };
    let log = verifier_log.to_string();
    let last = |count: usize| -> Vec<&str> {
        let mut lines: Vec<&str> = log.lines().rev().take(count).collect();
        lines.reverse();
        lines
    };
    tracing::debug!("verifier log ends:\n{}", last(80).join("\n"));
    let is_statistics =
        |line: &&str| ["processed ", "verification time", "stack depth"].iter().any(|start| line.starts_with(start));
    let reason = last(5).into_iter().rfind(|line| !is_statistics(line)).unwrap_or_default();
    anyhow!("{io_error} {reason}")
}

impl Loaded {
    /// Iterators, perf events and cgroup programs are left to their gadget, which knows where they go.
    pub fn attach(&self, object: &mut Ebpf) -> anyhow::Result<()> {
        let attached = match object.program_mut(self.program) {
            Some(Program::FEntry(program)) => program.attach().map(drop),
            Some(Program::FExit(program)) => program.attach().map(drop),
            Some(Program::BtfTracePoint(program)) => program.attach().map(drop),
            Some(Program::KProbe(program)) => program.attach(self.target, 0).map(drop),
            Some(Program::RawTracePoint(program)) => program.attach(self.target).map(drop),
            _ => Ok(()),
        };
        if let Err(ProgramError::SyscallError(refusal)) = &attached {
            match refusal.io_error.raw_os_error() {
                Some(libc::E2BIG) => {
                    bail!(
                        "{} already has the 38 probes that a kernel function can take: stop another Trace",
                        self.target
                    )
                }
                Some(ENOTSUPP) if self.needs_trampoline(object) => bail!(NoTrampolines),
                _ => {}
            }
        }
        attached.with_context(|| format!("attaching to {}", self.target))
    }

    pub fn needs_trampoline(&self, object: &Ebpf) -> bool {
        matches!(object.program(self.program), Some(Program::FEntry(_) | Program::FExit(_)))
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
