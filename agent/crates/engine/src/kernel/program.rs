//! One program in the kernel.

use std::fs::File;
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd};

use anyhow::{Context as _, anyhow, bail};
use aya::programs::links::FdLink;
use aya::programs::{CgroupAttachMode, CgroupSkb, CgroupSkbAttachType, Program as Code, ProgramError};
use aya::{Btf, Ebpf};

use super::kprobe::Tracefs;
use super::link::Link;

/// The kernel's own errno, which libc has no name for.
const ENOTSUPP: i32 = 524;

/// Such a kernel loads fentry and fexit programs, and refuses only to attach them.
#[derive(Debug, thiserror::Error)]
#[error(
    "this kernel cannot attach to its functions: arm64 needs Linux 6.4 or later, \
     built with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y"
)]
pub struct NoTrampolines;

/// A program of a probe's object, and where it goes.
pub(super) struct Program {
    pub name: String,
    pub target: String,
    /// False for one that does nothing, so that a skip of it loses nothing.
    pub does_work: bool,
}

impl Program {
    pub fn new(name: String, target: &str, does_work: bool) -> Self {
        Self { name, target: target.into(), does_work }
    }

    pub fn load(&self, object: &mut Ebpf, btf: &Btf) -> anyhow::Result<()> {
        let target: &str = &self.target;
        let loaded = match self.code(object)? {
            Code::FEntry(program) => program.load(target, btf),
            Code::FExit(program) => program.load(target, btf),
            Code::BtfTracePoint(program) => program.load(target, btf),
            Code::Iter(program) => program.load(target, btf),
            Code::KProbe(program) => program.load(),
            Code::UProbe(program) => program.load(),
            Code::RawTracePoint(program) => program.load(),
            Code::PerfEvent(program) => program.load(),
            Code::CgroupSkb(program) => program.load(),
            Code::SocketFilter(program) => program.load(),
            _ => Err(ProgramError::UnexpectedProgramType),
        };
        loaded.map_err(|error| refusal(error).context(format!("loading the probe for {target}")))
    }

    /// Iterators, uprobes, perf events, cgroup programs and socket filters are left to their gadget, which knows where they go.
    pub fn attach(&self, object: &mut Ebpf, tracefs: &mut Option<Tracefs>) -> anyhow::Result<Option<Link>> {
        let context = || format!("attaching to {}", self.target);
        let attached: Result<FdLink, ProgramError> = match object.program_mut(&self.name) {
            Some(Code::FEntry(program)) => program.attach().and_then(|id| program.take_link(id)).map(Into::into),
            Some(Code::FExit(program)) => program.attach().and_then(|id| program.take_link(id)).map(Into::into),
            Some(Code::BtfTracePoint(program)) => program.attach().and_then(|id| program.take_link(id)).map(Into::into),
            Some(Code::RawTracePoint(program)) => {
                program.attach(&self.target).and_then(|id| program.take_link(id)).map(Into::into)
            }
            Some(Code::KProbe(program)) => {
                let tracefs: &Tracefs = match tracefs {
                    Some(tracefs) => tracefs,
                    None => tracefs.insert(Tracefs::open()?),
                };
                let kprobe =
                    tracefs.attach(program.fd()?.as_fd(), program.kind(), &self.target).with_context(context)?;
                return Ok(Some(Link::Kprobe(kprobe)));
            }
            _ => return Ok(None),
        };
        if let Err(ProgramError::SyscallError(refusal)) = &attached {
            match refusal.io_error.raw_os_error() {
                Some(libc::E2BIG) => bail!("{} already has the 38 probes that a trampoline can take", self.target),
                Some(ENOTSUPP) if self.needs_trampoline(object) => bail!(NoTrampolines),
                _ => {}
            }
        }
        Ok(Some(Link::Bpf { name: self.name.clone(), link: attached.with_context(context)? }))
    }

    fn code<'a>(&self, object: &'a mut Ebpf) -> anyhow::Result<&'a mut Code> {
        object.program_mut(&self.name).with_context(|| format!("no program {}", self.name))
    }

    pub fn needs_trampoline(&self, object: &Ebpf) -> bool {
        matches!(object.program(&self.name), Some(Code::FEntry(_) | Code::FExit(_)))
    }

    pub fn is_kprobe(&self, object: &Ebpf) -> bool {
        matches!(object.program(&self.name), Some(Code::KProbe(_)))
    }
}

pub(super) fn attach_to_cgroup(
    code: &mut Code,
    cgroup: &File,
    direction: CgroupSkbAttachType,
) -> anyhow::Result<FdLink> {
    let program: &mut CgroupSkb = code.try_into()?;
    // This makes a link, which takes no flags and always runs beside other programs.
    let id = program.attach(cgroup, direction, CgroupAttachMode::Single)?;
    Ok(program.take_link(id)?.try_into()?)
}

/// How often the kernel skipped a program, where the kernel counts that.
pub(super) fn recursion_misses(program: BorrowedFd<'_>) -> Option<u64> {
    let info: String = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse().ok())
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
