//! Loads the build of a probe that suits this kernel, judged by what the kernel does and never by its version.

use anyhow::{Context as _, anyhow};
use aya::{EbpfLoader, VerifierLogLevel};
use aya_log::EbpfLogger;
use tracelet_records::selection::Mode;
use zerocopy::IntoBytes as _;

use super::filesystems::{Filesystem, SECURITYFS, chosen};
use super::hook::{KPROBE_TWIN, KernelInfo};
use super::layout::Layout;
use super::object::{Build, Function};
use super::{Cpus, Hook, Plain, Probe, maps, object, preemption};

const LOG_RING_BYTES: u32 = 128 << 10;

// Struct members that were added together with a behaviour, so their presence tells whether a kernel has it.
/// Linux 6.1: a tracing program may use a map that allocates as it fills.
const SAFE_ALLOCATOR: &str = "bpf_mem_alloc.cache";
/// Linux 6.7: a skipped kprobe program is counted.
const COUNTED_SKIPS: &str = "bpf_link_info.perf_event.kprobe.missed";
/// Linux 6.13, from which tracepoints became preemptible one kind after another.
const PREEMPTIBLE_TRACEPOINTS: &str = "tracepoint_ext.regfunc";
const TELLTALES: [&str; 3] = [SAFE_ALLOCATOR, COUNTED_SKIPS, PREEMPTIBLE_TRACEPOINTS];

const UNCOUNTED_SKIPS: &str = "This kernel is preemptible and can skip a probe without counting it, so events may be \
    missing while another program works on BPF maps; Linux 6.7 counts such skips";

#[derive(Debug, thiserror::Error)]
#[error("the kernel is locked down (lockdown=confidentiality), which forbids tracing: use lockdown=integrity")]
struct LockedDown;

/// Kept for the life of the agent, because making aya's loader parses all of the kernel's types.
pub(super) struct Loader {
    aya: EbpfLoader<'static>,
    layout: Layout,
    /// aya's loader borrows globals for as long as it lives. There are only a few modes: one for each ring size.
    modes: Vec<&'static Plain<Mode>>,
    /// Set once an attempt to attach has shown that this kernel has no trampolines.
    pub lacks_trampolines: bool,
}

impl Loader {
    pub fn new() -> Self {
        let mut aya = EbpfLoader::new();
        // The probes have no relocations, so the parsed types can go at once.
        aya.btf(None).verifier_log_level(VerifierLogLevel::DEBUG);
        Self { aya, layout: Layout::default(), modes: Vec::new(), lacks_trampolines: false }
    }

    pub fn load(&mut self, object: &[u8], hooks: &[Hook], mode: Mode) -> anyhow::Result<Probe> {
        let is_preemptible: bool = preemption::is_on();
        self.learn(object, hooks)?;
        let first: Build = self.preferred(object, hooks, is_preemptible)?;
        let loaded = self.load_build(first, object, hooks, mode, is_preemptible);
        loaded.or_else(|refusal| self.load_after(first, refusal, object, hooks, mode))
    }

    /// The other build, once the kernel has refused one.
    pub fn load_after(
        &mut self,
        refused: Build,
        refusal: anyhow::Error,
        object: &[u8],
        hooks: &[Hook],
        mode: Mode,
    ) -> anyhow::Result<Probe> {
        if is_locked_down() {
            return Err(LockedDown.into());
        }
        if refused.other().within(object).is_none() {
            return Err(refusal);
        }
        tracing::debug!("the {refused:?} build was refused: {refusal:#}");
        let loaded = self.load_build(refused.other(), object, hooks, mode, preemption::is_on());
        loaded.map_err(|second| match (format!("{refusal:#}"), format!("{second:#}")) {
            (first, second) if first == second => refusal,
            (first, second) => anyhow!("{first}; and in the other way: {second}"),
        })
    }

    /// The questions of both builds are answered together, so that the kernel's BTF is read once.
    fn learn(&mut self, object: &[u8], hooks: &[Hook]) -> anyhow::Result<()> {
        let builds: Vec<&[u8]> =
            [Build::Direct, Build::Portable].iter().filter_map(|build| build.within(object)).collect();
        let members: Vec<&str> = hooks.iter().filter_map(Hook::condition).chain(TELLTALES).collect();
        self.layout.learn_for(&builds, &type_names(hooks), &members)
    }

    /// The direct build, unless this kernel would skip or refuse a program that is a kprobe in the other.
    fn preferred(&self, object: &[u8], hooks: &[Hook], is_preemptible: bool) -> anyhow::Result<Build> {
        let Some(portable) = Build::Portable.within(object).filter(|_| is_preemptible || self.lacks_trampolines) else {
            return Ok(Build::Direct);
        };
        let aligned: Vec<u8> = portable.to_vec();
        let programs: Vec<Function> = object::functions(&aligned)?;
        let is_kprobe = |name: &str| programs.iter().any(|one| one.name == name && one.section.starts_with('k'));
        let wants_twins: bool = is_preemptible && self.layout.has(PREEMPTIBLE_TRACEPOINTS);
        let needs_kprobe = |hook: &Hook| {
            is_kprobe(hook.program) || (wants_twins && is_kprobe(&format!("{}{KPROBE_TWIN}", hook.program)))
        };
        Ok(if hooks.iter().any(needs_kprobe) { Build::Portable } else { Build::Direct })
    }

    fn load_build(
        &mut self,
        build: Build,
        object: &[u8],
        hooks: &[Hook],
        mode: Mode,
        is_preemptible: bool,
    ) -> anyhow::Result<Probe> {
        let mut bytes: Vec<u8> = build.within(object).context("the probe has no such build")?.to_vec();
        let lacking = self.layout.write_answers(&mut bytes)?;
        maps::fit(&mut bytes, Cpus::of_machine()?, !self.layout.has(SAFE_ALLOCATOR))?;
        let logs: bool = tracing::enabled!(tracing::Level::DEBUG);
        let smallest_ring = u32::try_from(rustix::param::page_size())?;
        let lasting_mode = self.modes.iter().copied().find(|known| known.0.as_bytes() == mode.as_bytes());
        let lasting_mode = lasting_mode.unwrap_or_else(|| *self.modes.push_mut(Box::leak(Box::new(Plain(mode)))));
        self.aya
            .override_global("MODE", lasting_mode, false)
            .override_global("AYA_LOG_LEVEL", if logs { &u8::MAX } else { &0 }, false)
            .map_max_entries("AYA_LOGS", if logs { LOG_RING_BYTES } else { smallest_ring })
            .map_max_entries("EVENTS", mode.ring_bytes.max(smallest_ring))
            .map_max_entries("UNDECIDED", mode.undecided_ring_bytes.max(smallest_ring));
        let mut probe = Probe::new(build, self.aya.load(&bytes).context("creating the probe's maps")?);
        let site = KernelInfo {
            layout: &self.layout,
            btf: self.layout.stand_in(&type_names(hooks))?,
            lacking,
            wants_twins: is_preemptible && self.layout.has(PREEMPTIBLE_TRACEPOINTS),
        };
        hooks.iter().try_for_each(|hook| probe.load_hook(hook, &site))?;
        if is_preemptible && probe.uses_kprobes() && !self.layout.has(COUNTED_SKIPS) {
            probe.shortfalls.push(UNCOUNTED_SKIPS.into());
        }
        // Fails only for an object that never logs.
        probe.logger = logs.then(|| EbpfLogger::init(&mut probe.object).ok()).flatten();
        Ok(probe)
    }
}

fn type_names(hooks: &[Hook]) -> Vec<String> {
    hooks.iter().flat_map(Hook::type_names).collect()
}

fn is_locked_down() -> bool {
    let levels = Filesystem::open(&SECURITYFS).and_then(|securityfs| securityfs.read("lockdown"));
    levels.is_ok_and(|levels| chosen(&levels) == Some("confidentiality"))
}
