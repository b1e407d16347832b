//! One loaded BPF object. Dropping it detaches its programs and frees its maps.

use std::fs::File;
use std::io::Read as _;

use anyhow::Context as _;
use aya::maps::{Array, Map, MapError};
use aya::programs::{CgroupSkbAttachType, Iter, Program as Code, ProgramError};
use aya::{Ebpf, Pod};
use aya_log::EbpfLogger;
use zerocopy::{FromBytes, IntoBytes};

use super::hook::{KernelInfo, LoadedHook, MissingField};
use super::kprobe::Tracefs;
use super::object::Build;
use super::program::Program;
use super::{Hook, without_preemption};

/// Bounds what one pass of an iterator may return: room for a million tasks.
const ITERATION_BYTES: u64 = 64 << 20;

/// Lets aya's maps hold a type from `tracelet_records`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the bounds say that `T` has no padding and that any bytes are a valid `T`.
unsafe impl<T: FromBytes + IntoBytes + Copy + 'static> Pod for Plain<T> {}

/// One loaded BPF object, which owns its programs, their links and its maps.
pub struct Probe {
    pub(super) build: Build,
    /// This field is dropped before the object, so that links are closed before the programs and maps that they use.
    hooks: Vec<LoadedHook>,
    pub(super) object: Ebpf,
    /// It is opened when the first kprobe is attached.
    tracefs: Option<Tracefs>,
    pub(super) shortfalls: Vec<String>,
    pub(super) logger: Option<EbpfLogger<&'static dyn tracing::log::Log>>,
}

impl Probe {
    pub(super) fn new(build: Build, object: Ebpf) -> Self {
        Self { build, tracefs: None, object, hooks: Vec::new(), shortfalls: Vec::new(), logger: None }
    }

    pub(super) fn load_hook(&mut self, hook: &Hook, site: &KernelInfo<'_>) -> anyhow::Result<()> {
        match hook.load(&mut self.object, site) {
            Ok(loaded) => self.hooks.extend(loaded),
            // For any other refusal of the direct build, the portable one is still to be tried.
            Err(error) if hook.optional && (self.build == Build::Portable || error.is::<MissingField>()) => {
                self.shortfalls.push(unseen(hook.name(site.layout), &error));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Attaches in the order of the hooks.
    pub fn attach(&mut self) -> anyhow::Result<()> {
        for loaded in &mut self.hooks {
            for part in &mut loaded.parts {
                match part.attach(&mut self.object, &mut self.tracefs) {
                    Ok(()) => {}
                    Err(error) if loaded.optional && self.build == Build::Portable => {
                        self.shortfalls.push(unseen(&part.target, &error));
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Attaches a packet program to the cgroup whose folder is open as `cgroup`, and to all below it.
    pub fn attach_to_cgroup(
        &mut self,
        program: &str,
        cgroup: &File,
        direction: CgroupSkbAttachType,
    ) -> anyhow::Result<()> {
        find(&mut self.hooks, program)?.attach_to_cgroup(&mut self.object, cgroup, direction)
    }

    /// Runs a program `frequency` times a second on each online CPU. Call it often: CPUs come and go, and a timer
    /// does not come back with its CPU.
    pub fn keep_timers(&mut self, program: &str, frequency: u64) -> anyhow::Result<()> {
        find(&mut self.hooks, program)?.keep_timers(&mut self.object, frequency)
    }

    /// Stops every program. The maps stay readable.
    pub fn detach(&mut self) {
        for mut part in self.hooks.drain(..).flat_map(|loaded| loaded.parts) {
            if let Err(error) = part.unload(&mut self.object) {
                tracing::warn!(%error, program = part.name, "cannot detach");
            }
        }
    }

    /// Whether the hook with this program was loaded, rather than skipped or replaced by its fallback.
    pub fn has_loaded(&self, program: &str) -> bool {
        self.hooks.iter().any(|loaded| loaded.program == program)
    }

    /// Whether it has an fentry or fexit program, which some kernels load but cannot attach.
    pub fn needs_trampolines(&self) -> bool {
        self.parts().any(|part| part.needs_trampoline(&self.object))
    }

    /// Whether any of its programs is a kprobe, which costs more for each event.
    pub fn uses_kprobes(&self) -> bool {
        self.parts().any(|part| part.is_kprobe(&self.object))
    }

    pub(crate) fn build(&self) -> Build {
        self.build
    }

    /// What it cannot see on this kernel, a sentence each.
    pub(crate) fn shortfalls(&self) -> &[String] {
        &self.shortfalls
    }

    fn parts(&self) -> impl Iterator<Item = &Program> {
        self.hooks.iter().flat_map(|loaded| &loaded.parts)
    }

    /// A program, as the aya type that its attribute implies.
    pub fn program<'a, P>(&'a mut self, name: &str) -> anyhow::Result<&'a mut P>
    where
        &'a mut P: TryFrom<&'a mut Code, Error = ProgramError>,
    {
        Ok(self.object.program_mut(name).with_context(|| format!("no program {name}"))?.try_into()?)
    }

    /// Takes a map out of the object, as the aya type that its declaration implies.
    pub fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> anyhow::Result<M> {
        let map = self.object.take_map(name).with_context(|| format!("no map {name}"))?;
        M::try_from(map).with_context(|| format!("opening map {name}"))
    }

    /// Replaces what the probe declared with `settings!`; it takes effect from the next event.
    pub fn write_settings<T: FromBytes + IntoBytes + Copy + 'static>(&mut self, settings: T) -> anyhow::Result<()> {
        let map = self.object.map_mut(".data.settings").context("the probe has no settings")?;
        let mut map: Array<_, Plain<T>> = Array::try_from(map)?;
        without_preemption(|| map.set(0, Plain(settings), 0)).context("writing the probe's settings")
    }

    /// Runs an iterator program once, and gives what it wrote.
    pub fn iterate(&mut self, name: &str) -> anyhow::Result<Vec<u8>> {
        let program: &mut Iter = self.program(name)?;
        let link = program.attach()?;
        let mut file = program.take_link(link)?.into_file()?.take(ITERATION_BYTES);
        let mut bytes = Vec::new();
        // The kernel asks for another read after each million objects that wrote nothing.
        while let Err(error) = file.read_to_end(&mut bytes) {
            if error.kind() != std::io::ErrorKind::WouldBlock {
                return Err(error).context("reading the iterator");
            }
        }
        anyhow::ensure!(file.limit() > 0, "the result is larger than {} MiB", ITERATION_BYTES >> 20);
        Ok(bytes)
    }

    /// Passes what the probe has logged on to `tracing`.
    pub fn flush_log(&mut self) {
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
    }

    /// How often the kernel skipped a program, mostly because one was already running on that CPU.
    pub fn skipped_runs(&self) -> u64 {
        let working = self.parts().filter(|part| part.does_work);
        let by_program: u64 = working.filter_map(|part| part.recursion_misses(&self.object)).sum();
        by_program + self.tracefs.as_ref().map_or(0, |tracefs| tracefs.missed(self.parts().flat_map(Program::kprobes)))
    }
}

fn unseen(function: &str, cause: &anyhow::Error) -> String {
    format!("Calls of {function} are not traced: {cause:#}")
}

fn find<'a>(hooks: &'a mut [LoadedHook], name: &str) -> anyhow::Result<&'a mut Program> {
    hooks
        .iter_mut()
        .flat_map(|loaded| &mut loaded.parts)
        .find(|part| part.name == name)
        .with_context(|| format!("no program {name}"))
}
