//! Loads the build of a probe that suits this kernel, judged by what the kernel does and never by its version.

use std::collections::BTreeMap;
use std::hash::{BuildHasher as _, Hash as _, Hasher as _};
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context as _, anyhow, ensure};
use aya::maps::Map;
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use aya_log::EbpfLogger;
use rustc_hash::{FxBuildHasher, FxHasher};
use tracelet_records::declared::{DRAFTS, NOTES, Plan, noting};
use tracelet_records::seats::{BY_SEAT, SEATS, VERDICT_MASK};
use tracelet_records::selection::{LEDGER_ENTRIES, Mode, SELECTOR_ENTRIES};
use zerocopy::IntoBytes as _;

use super::filesystems::{Filesystem, SECURITYFS, chosen};
use super::hook::{KPROBE_TWIN, KernelInfo, LoadedHook, MissingField};
use super::instance::{Facts, Instance};
use super::layout::Layout;
use super::maps::Definition;
use super::object::{Build, Function};
use super::probe::{Loaded, unseen};
use super::seating::RESERVED_ENTRIES;
use super::{Cpus, Hook, Plain, Probe, maps, object, preemption, sys, without_preemption};

/// How many times more ledgers a shared object has.
const SHARED_LEDGERS: u32 = 4;
const LOG_RING_BYTES: u32 = 128 << 10;

// Struct members that came or went together with a behaviour, so their presence tells whether a kernel has it.
/// Until Linux 5.13: a page fault during a kprobe, such as in reading a bad pointer, is counted as if it had been missed.
const FAULT_HANDLER: &str = "kprobe.fault_handler";
/// Linux 6.1: a tracing program may use a map that allocates as it fills.
const SAFE_ALLOCATOR: &str = "bpf_mem_alloc.cache";
/// Linux 6.7: a skipped kprobe program is counted.
const COUNTED_SKIPS: &str = "bpf_link_info.perf_event.kprobe.missed";
/// Linux 6.13, from which tracepoints became preemptible one kind after another.
const PREEMPTIBLE_TRACEPOINTS: &str = "tracepoint_ext.regfunc";
const TELLTALES: [&str; 4] = [FAULT_HANDLER, SAFE_ALLOCATOR, COUNTED_SKIPS, PREEMPTIBLE_TRACEPOINTS];

const UNCOUNTED_SKIPS: &str = "This kernel is preemptible and can skip a probe without counting it, so events may be \
    missing while another program works on BPF maps; Linux 6.7 counts such skips";

#[derive(Debug, thiserror::Error)]
#[error("the kernel is locked down (lockdown=confidentiality), which forbids tracing: use lockdown=integrity")]
struct LockedDown;

/// What a probe is loaded from.
#[derive(Clone, Copy)]
pub(crate) struct Recipe<'a> {
    pub object: &'a [u8],
    pub plan: Option<&'static Plain<Plan>>,
    pub hooks: &'a [Hook],
    pub mode: Mode,
    /// Whether further Traces may use the same programs.
    pub is_shared: bool,
    /// Whether its events' stacks are unwound, which takes one that is not shared.
    pub unwinds: bool,
}

impl Recipe<'_> {
    /// The same for all Traces that can share programs. Each has rings of its own, so their sizes do not count.
    pub(super) fn fingerprint(&self, is_preemptible: bool) -> Option<u64> {
        self.is_shared.then(|| {
            let mut hasher = FxHasher::default();
            (self.object, format!("{:?}", self.hooks), self.shared_mode().as_bytes(), is_preemptible).hash(&mut hasher);
            self.plan.map(plan_hash).hash(&mut hasher);
            hasher.finish()
        })
    }

    fn shared_mode(&self) -> Mode {
        Mode { ring_bytes: 0, undecided_ring_bytes: 0, ..self.mode }
    }
}

/// Tells whether a declared gadget's records are laid out as its decoder expects.
pub(crate) fn plan_hash(plan: &Plain<Plan>) -> u64 {
    FxBuildHasher.hash_one(plan.0.as_bytes())
}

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

    pub fn load(&mut self, recipe: Recipe<'_>) -> anyhow::Result<Probe> {
        let is_preemptible: bool = preemption::is_on();
        self.learn(recipe.object, recipe.hooks)?;
        let first: Build = self.preferred(recipe.object, recipe.hooks, is_preemptible)?;
        self.load_build(first, recipe, is_preemptible).or_else(|refusal| self.load_after(first, refusal, recipe))
    }

    /// The other build, once the kernel has refused one.
    pub fn load_after(&mut self, refused: Build, refusal: anyhow::Error, recipe: Recipe<'_>) -> anyhow::Result<Probe> {
        if is_locked_down() {
            return Err(LockedDown.into());
        }
        if refused.other().within(recipe.object).is_none() {
            return Err(refusal);
        }
        tracing::debug!("the {refused:?} build was refused: {refusal:#}");
        let loaded = self.load_build(refused.other(), recipe, preemption::is_on());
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
        let prefers_kprobes: bool = is_preemptible || self.lacks_trampolines || hooks.iter().any(|hook| hook.in_module);
        let Some(portable) = Build::Portable.within(object).filter(|_| prefers_kprobes) else {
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

    fn load_build(&mut self, build: Build, recipe: Recipe<'_>, is_preemptible: bool) -> anyhow::Result<Probe> {
        let mut bytes: Vec<u8> = build.within(recipe.object).context("the probe has no such build")?.to_vec();
        if recipe.plan.is_some() {
            object::keep_programs(&mut bytes, &Vec::from_iter(recipe.hooks.iter().map(|hook| hook.program)))?;
        }
        let lacking = self.layout.write_answers(&mut bytes)?;
        maps::fit(&mut bytes, Cpus::of_machine()?, !self.layout.has(SAFE_ALLOCATOR))?;
        let mut facts = Facts {
            recipe: recipe.fingerprint(is_preemptible),
            plan: recipe.plan.map(plan_hash),
            unwinds: recipe.unwinds,
            seats: if recipe.is_shared { SEATS } else { 1 },
            maps_by_seat: maps::take_those_by_seat(&mut bytes)?,
            faults_count_as_misses: self.layout.has(FAULT_HANDLER),
            ..Facts::default()
        };
        let logs: bool = tracing::enabled!(tracing::Level::DEBUG);
        let mut object: Ebpf = self.create_maps(&bytes, recipe, logs).context("creating the probe's maps")?;
        for (name, definition) in &facts.maps_by_seat {
            replace_stand_in(&object, name, *definition, facts.seats as u32).context("creating the probe's maps")?;
        }
        let site = KernelInfo {
            layout: &self.layout,
            btf: self.layout.stand_in(&type_names(recipe.hooks))?,
            lacking,
            wants_twins: is_preemptible && self.layout.has(PREEMPTIBLE_TRACEPOINTS),
        };
        let mut hooks: Vec<LoadedHook> = Vec::new();
        for hook in recipe.hooks {
            match hook.load(&mut object, &site) {
                Ok(loaded) => hooks.extend(loaded),
                // For any other refusal of the direct build, the portable one is still to be tried.
                Err(error) if hook.optional && (build == Build::Portable || error.is::<MissingField>()) => {
                    facts.shortfalls.push(unseen(hook.name(site.layout), &error));
                }
                Err(error) => return Err(error),
            }
        }
        describe(&hooks, &object, &mut facts);
        if is_preemptible && facts.uses_kprobes && !self.layout.has(COUNTED_SKIPS) {
            facts.shortfalls.push(UNCOUNTED_SKIPS.into());
        }
        // Fails only for an object that never logs.
        let logger = logs.then(|| EbpfLogger::init(&mut object).ok()).flatten();
        let maps = object.maps().filter_map(|(name, map)| Some((name, writable(name, map)?)));
        let programs = object.programs().filter_map(|(name, program)| Some((name, program.fd().ok()?.as_fd())));
        let instance = Arc::new(Instance::new(facts, duplicates(maps)?, duplicates(programs)?)?);
        let loaded = Loaded { build, object, hooks, is_attached: false, logger };
        Probe::join(instance, Some(loaded), &recipe.mode)?.context("the probe has no seat")
    }

    fn create_maps(&mut self, bytes: &[u8], recipe: Recipe<'_>, logs: bool) -> anyhow::Result<Ebpf> {
        let Recipe { mode, is_shared, unwinds, .. } = recipe;
        let smallest_ring = u32::try_from(rustix::param::page_size())?;
        let lasting_mode = self.modes.iter().copied().find(|known| known.0.as_bytes() == mode.as_bytes());
        let lasting_mode = lasting_mode.unwrap_or_else(|| *self.modes.push_mut(Box::leak(Box::new(Plain(mode)))));
        let seats: u32 = if is_shared { SEATS as u32 } else { 1 };
        if let Some(plan) = recipe.plan {
            // The notes take megabytes, and most plans leave none.
            let (probes, cpus) = (&plan.0.probes, Cpus::of_machine()?);
            let has_notes: bool =
                probes.iter().any(|probe| probe.noting != noting::NEVER || probe.key != probe.since_key);
            let has_drafts: bool = probes.iter().any(|probe| probe.first != probe.middle);
            self.aya
                .override_global("PLAN", plan, false)
                .map_max_entries("CALL_NOTES", if has_notes { maps::lru_entries(NOTES, cpus) } else { 1 })
                .map_max_entries("CALL_DRAFTS", if has_drafts { maps::lru_entries(DRAFTS, cpus) } else { 1 });
        }
        self.aya
            .override_global("MODE", lasting_mode, false)
            .override_global("SEAT_BITS", if is_shared { &u32::MAX } else { &VERDICT_MASK }, false)
            .override_global("UNWINDS", if unwinds { &1_u32 } else { &0 }, false)
            .override_global("AYA_LOG_LEVEL", if logs { &u8::MAX } else { &0 }, false)
            .map_max_entries("AYA_LOGS", if logs { LOG_RING_BYTES } else { smallest_ring })
            .map_max_entries("SETTINGS", seats)
            .map_max_entries("SELECTOR", SELECTOR_ENTRIES + if is_shared { seats * RESERVED_ENTRIES } else { 0 })
            .map_max_entries("LEDGERS", LEDGER_ENTRIES * seats.min(SHARED_LEDGERS))
            // Only an object without seats has rings under these names.
            .map_max_entries("EVENTS", mode.ring_bytes.max(smallest_ring))
            .map_max_entries("UNDECIDED", mode.undecided_ring_bytes.max(smallest_ring));
        // aya writes the globals with syscalls on maps. Its slow, first look at the kernel needs no priority.
        aya::features();
        Ok(without_preemption(|| self.aya.load(bytes))?)
    }
}

/// aya has written the stand-in's descriptor into the programs, so the array of maps takes over its number.
fn replace_stand_in(object: &Ebpf, name: &str, definition: Definition, seats: u32) -> anyhow::Result<()> {
    let name: String = format!("{name}{BY_SEAT}");
    let stand_in = object.map(&name).and_then(|map| writable(&name, map)).with_context(|| format!("no map {name}"))?;
    // Only the pattern's kind matters, not its size. One page is the least for a ring.
    let entries: u32 = if definition.key_bytes == 0 { rustix::param::page_size().try_into()? } else { 1 };
    let pattern: OwnedFd = sys::create_map(definition.with_entries(entries), &name, None)?;
    let array: OwnedFd = sys::create_map(Definition::of_maps(seats), &name, Some(pattern.as_fd()))?;
    // SAFETY: both descriptors are open, and the stand-in's stays aya's to close.
    let replaced = unsafe { libc::dup3(array.as_raw_fd(), stand_in.as_raw_fd(), libc::O_CLOEXEC) };
    ensure!(replaced != -1, std::io::Error::last_os_error());
    Ok(())
}

/// The descriptor of a map that a Trace may have to read or write. Kinds that no built-in gadget has stay with aya.
fn writable<'a>(name: &str, map: &'a Map) -> Option<BorrowedFd<'a>> {
    let (Map::Array(data) | Map::PerCpuArray(data) | Map::HashMap(data) | Map::LruHashMap(data) | Map::RingBuf(data)) =
        map
    else {
        return None;
    };
    (!name.starts_with(".rodata")).then(|| data.fd().as_fd())
}

fn duplicates<'a>(all: impl Iterator<Item = (&'a str, BorrowedFd<'a>)>) -> std::io::Result<BTreeMap<String, OwnedFd>> {
    all.map(|(name, descriptor)| Ok((name.into(), descriptor.try_clone_to_owned()?))).collect()
}

fn describe(hooks: &[LoadedHook], object: &Ebpf, facts: &mut Facts) {
    let parts = || hooks.iter().flat_map(|hook| &hook.parts);
    facts.hooks = hooks.iter().map(|hook| hook.program.into()).collect();
    facts.working = parts().filter(|part| part.does_work).map(|part| part.name.clone()).collect();
    facts.needs_trampolines = parts().any(|part| part.needs_trampoline(object));
    facts.uses_kprobes = parts().any(|part| part.is_kprobe(object));
}

fn type_names(hooks: &[Hook]) -> Vec<String> {
    hooks.iter().flat_map(Hook::type_names).collect()
}

fn is_locked_down() -> bool {
    let levels = Filesystem::open(&SECURITYFS).and_then(|securityfs| securityfs.read("lockdown"));
    levels.is_ok_and(|levels| chosen(&levels) == Some("confidentiality"))
}
