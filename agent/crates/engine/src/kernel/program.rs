//! One hook's programs in the kernel: loading them for a target, attaching and unloading them.

use std::os::fd::{AsFd as _, AsRawFd as _};

use anyhow::{Context as _, anyhow, bail};
use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf};

use super::kprobe::Kprobes;

/// The kernel's own errno, which libc has no name for.
const ENOTSUPP: i32 = 524;

/// Such a kernel loads fentry and fexit programs, and refuses only to attach them.
#[derive(Debug, thiserror::Error)]
#[error(
    "this kernel cannot attach to its functions: arm64 needs Linux 6.4 or later, \
     built with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y"
)]
pub struct NoTrampolines;

/// A loaded program that waits to be attached.
pub(super) struct Loaded {
    pub name: String,
    pub target: String,
    /// False for one that does nothing, so that a skip of it loses nothing.
    pub does_work: bool,
}

impl Loaded {
    pub fn load(&self, object: &mut Ebpf, btf: &Btf) -> anyhow::Result<()> {
        let target: &str = &self.target;
        let loaded = match object.program_mut(&self.name).with_context(|| format!("no program {}", self.name))? {
            Program::FEntry(program) => program.load(target, btf),
            Program::FExit(program) => program.load(target, btf),
            Program::BtfTracePoint(program) => program.load(target, btf),
            Program::Iter(program) => program.load(target, btf),
            Program::KProbe(program) => program.load(),
            Program::RawTracePoint(program) => program.load(),
            Program::PerfEvent(program) => program.load(),
            Program::CgroupSkb(program) => program.load(),
            _ => Err(ProgramError::UnexpectedProgramType),
        };
        loaded.map_err(|error| refusal(error).context(format!("loading the probe for {target}")))
    }

    /// Iterators, perf events and cgroup programs are left to their gadget, which knows where they go.
    pub fn attach(&self, object: &mut Ebpf, kprobes: &mut Option<Kprobes>) -> anyhow::Result<()> {
        let context = || format!("attaching to {}", self.target);
        let attached = match object.program_mut(&self.name) {
            Some(Program::FEntry(program)) => program.attach().map(drop),
            Some(Program::FExit(program)) => program.attach().map(drop),
            Some(Program::BtfTracePoint(program)) => program.attach().map(drop),
            Some(Program::RawTracePoint(program)) => program.attach(&self.target).map(drop),
            Some(Program::KProbe(program)) => {
                let kprobes: &mut Kprobes = match kprobes {
                    Some(kprobes) => kprobes,
                    None => kprobes.insert(Kprobes::new()?),
                };
                return kprobes.attach(program.fd()?.as_fd(), program.kind(), &self.target).with_context(context);
            }
            _ => Ok(()),
        };
        if let Err(ProgramError::SyscallError(refusal)) = &attached {
            match refusal.io_error.raw_os_error() {
                Some(libc::E2BIG) => bail!("{} already has the 38 probes that a trampoline can take", self.target),
                Some(ENOTSUPP) if self.needs_trampoline(object) => bail!(NoTrampolines),
                _ => {}
            }
        }
        attached.with_context(context)
    }

    pub fn unload(&self, object: &mut Ebpf) -> Result<(), ProgramError> {
        match object.program_mut(&self.name) {
            Some(Program::FEntry(program)) => program.unload(),
            Some(Program::FExit(program)) => program.unload(),
            Some(Program::BtfTracePoint(program)) => program.unload(),
            Some(Program::KProbe(program)) => program.unload(),
            Some(Program::RawTracePoint(program)) => program.unload(),
            Some(Program::PerfEvent(program)) => program.unload(),
            Some(Program::CgroupSkb(program)) => program.unload(),
            _ => Ok(()),
        }
    }

    pub fn needs_trampoline(&self, object: &Ebpf) -> bool {
        matches!(object.program(&self.name), Some(Program::FEntry(_) | Program::FExit(_)))
    }

    pub fn is_kprobe(&self, object: &Ebpf) -> bool {
        matches!(object.program(&self.name), Some(Program::KProbe(_)))
    }

    /// How often the kernel skipped it, where the kernel counts that.
    pub fn recursion_misses(&self, object: &Ebpf) -> Option<u64> {
        let descriptor: i32 = object.program(&self.name)?.fd().ok()?.as_fd().as_raw_fd();
        let info: String = std::fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
        info.lines().find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse().ok())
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
