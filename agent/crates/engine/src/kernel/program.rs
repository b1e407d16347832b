//! One program in the kernel. It owns its links, so it is attached for exactly as long as it lives.

use std::fs::File;
use std::os::fd::{AsFd as _, AsRawFd as _};

use anyhow::{Context as _, anyhow, bail};
use aya::programs::perf_event::{PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent};
use aya::programs::{CgroupAttachMode, CgroupSkb, CgroupSkbAttachType, PerfEvent, Program as Code, ProgramError};
use aya::{Btf, Ebpf};

use super::kprobe::{Kprobe, Tracefs};
use super::link::Link;
use super::maps::online_cpus;

/// The kernel's own errno, which libc has no name for.
const ENOTSUPP: i32 = 524;

/// Such a kernel loads fentry and fexit programs, and refuses only to attach them.
#[derive(Debug, thiserror::Error)]
#[error(
    "this kernel cannot attach to its functions: arm64 needs Linux 6.4 or later, \
     built with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y"
)]
pub struct NoTrampolines;

/// A program of a probe's object, and where it is attached.
pub(super) struct Program {
    pub name: String,
    pub target: String,
    /// False for one that does nothing, so that a skip of it loses nothing.
    pub does_work: bool,
    links: Vec<Link>,
}

impl Program {
    pub fn new(name: String, target: &str, does_work: bool) -> Self {
        Self { name, target: target.into(), does_work, links: Vec::new() }
    }

    pub fn load(&self, object: &mut Ebpf, btf: &Btf) -> anyhow::Result<()> {
        let target: &str = &self.target;
        let loaded = match self.code(object)? {
            Code::FEntry(program) => program.load(target, btf),
            Code::FExit(program) => program.load(target, btf),
            Code::BtfTracePoint(program) => program.load(target, btf),
            Code::Iter(program) => program.load(target, btf),
            Code::KProbe(program) => program.load(),
            Code::RawTracePoint(program) => program.load(),
            Code::PerfEvent(program) => program.load(),
            Code::CgroupSkb(program) => program.load(),
            _ => Err(ProgramError::UnexpectedProgramType),
        };
        loaded.map_err(|error| refusal(error).context(format!("loading the probe for {target}")))
    }

    /// Iterators, perf events and cgroup programs are left to their gadget, which knows where they go.
    pub fn attach(&mut self, object: &mut Ebpf, tracefs: &mut Option<Tracefs>) -> anyhow::Result<()> {
        let context = || format!("attaching to {}", self.target);
        let attached = match object.program_mut(&self.name) {
            Some(Code::FEntry(program)) => program.attach().and_then(|id| program.take_link(id)).map(Link::FEntry),
            Some(Code::FExit(program)) => program.attach().and_then(|id| program.take_link(id)).map(Link::FExit),
            Some(Code::BtfTracePoint(program)) => {
                program.attach().and_then(|id| program.take_link(id)).map(Link::BtfTracePoint)
            }
            Some(Code::RawTracePoint(program)) => {
                program.attach(&self.target).and_then(|id| program.take_link(id)).map(Link::RawTracePoint)
            }
            Some(Code::KProbe(program)) => {
                let tracefs: &Tracefs = match tracefs {
                    Some(tracefs) => tracefs,
                    None => tracefs.insert(Tracefs::open()?),
                };
                Ok(Link::Kprobe(
                    tracefs.attach(program.fd()?.as_fd(), program.kind(), &self.target).with_context(context)?,
                ))
            }
            _ => return Ok(()),
        };
        if let Err(ProgramError::SyscallError(refusal)) = &attached {
            match refusal.io_error.raw_os_error() {
                Some(libc::E2BIG) => bail!("{} already has the 38 probes that a trampoline can take", self.target),
                Some(ENOTSUPP) if self.needs_trampoline(object) => bail!(NoTrampolines),
                _ => {}
            }
        }
        self.links.push(attached.with_context(context)?);
        Ok(())
    }

    pub fn attach_to_cgroup(
        &mut self,
        object: &mut Ebpf,
        cgroup: &File,
        direction: CgroupSkbAttachType,
    ) -> anyhow::Result<()> {
        let program: &mut CgroupSkb = self.code(object)?.try_into()?;
        // This makes a link, which takes no flags and always runs beside other programs.
        let id = program.attach(cgroup, direction, CgroupAttachMode::Single)?;
        self.links.push(Link::Cgroup(program.take_link(id)?));
        Ok(())
    }

    pub fn keep_timers(&mut self, object: &mut Ebpf, frequency: u64) -> anyhow::Result<()> {
        let program: &mut PerfEvent = self.code(object)?.try_into()?;
        let mut without_timer: Vec<u32> = online_cpus()?;
        self.links.retain(|link| match link {
            Link::Timer { cpu, frequency: own, .. } => {
                *own == frequency && without_timer.extract_if(.., |online| online == cpu).count() > 0
            }
            _ => true,
        });
        for cpu in without_timer {
            let (clock, scope) =
                (PerfEventConfig::Software(SoftwareEvent::CpuClock), PerfEventScope::AllProcessesOneCpu { cpu });
            match program.attach(clock, scope, SamplePolicy::Frequency(frequency), false) {
                // The CPU is just coming or going.
                Err(ProgramError::SyscallError(error)) if error.io_error.raw_os_error() == Some(libc::ENODEV) => {}
                attached => {
                    let id = attached.with_context(|| format!("starting a timer on CPU {cpu}"))?;
                    self.links.push(Link::Timer { cpu, frequency, link: program.take_link(id)? });
                }
            }
        }
        Ok(())
    }

    pub fn kprobes(&self) -> impl Iterator<Item = &Kprobe> {
        self.links.iter().filter_map(|link| if let Link::Kprobe(kprobe) = link { Some(kprobe) } else { None })
    }

    fn code<'a>(&self, object: &'a mut Ebpf) -> anyhow::Result<&'a mut Code> {
        object.program_mut(&self.name).with_context(|| format!("no program {}", self.name))
    }

    /// Detaches it, and gives its memory in the kernel back.
    pub fn unload(&mut self, object: &mut Ebpf) -> Result<(), ProgramError> {
        self.links.clear();
        match object.program_mut(&self.name) {
            Some(Code::FEntry(program)) => program.unload(),
            Some(Code::FExit(program)) => program.unload(),
            Some(Code::BtfTracePoint(program)) => program.unload(),
            Some(Code::KProbe(program)) => program.unload(),
            Some(Code::RawTracePoint(program)) => program.unload(),
            Some(Code::PerfEvent(program)) => program.unload(),
            Some(Code::CgroupSkb(program)) => program.unload(),
            _ => Ok(()),
        }
    }

    pub fn needs_trampoline(&self, object: &Ebpf) -> bool {
        matches!(object.program(&self.name), Some(Code::FEntry(_) | Code::FExit(_)))
    }

    pub fn is_kprobe(&self, object: &Ebpf) -> bool {
        matches!(object.program(&self.name), Some(Code::KProbe(_)))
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
