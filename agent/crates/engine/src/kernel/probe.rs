//! One loaded BPF object. Dropping it detaches its programs and frees its maps.

use std::io::Read as _;

use anyhow::Context as _;
use aya::maps::{Array, Map, MapError};
use aya::programs::{Iter, Program, ProgramError};
use aya::{Ebpf, Pod};
use aya_log::EbpfLogger;
use zerocopy::{FromBytes, IntoBytes};

use super::hook::{MissingField, Placed, Site};
use super::kprobe::Kprobes;
use super::object::Build;
use super::program::Loaded;
use super::{Hook, without_preemption};

/// Bounds what one pass of an iterator may return: room for a million tasks.
const ITERATION_BYTES: u64 = 64 << 20;

/// Lets aya's maps hold a type from `tracelet_records`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the bounds say that `T` has no padding and that any bytes are a valid `T`.
unsafe impl<T: FromBytes + IntoBytes + Copy + 'static> Pod for Plain<T> {}

pub struct Probe {
    pub(super) build: Build,
    /// Before the object, so that they are detached first.
    kprobes: Option<Kprobes>,
    pub(super) object: Ebpf,
    placed: Vec<Placed>,
    pub(super) shortfalls: Vec<String>,
    pub(super) logger: Option<EbpfLogger<&'static dyn tracing::log::Log>>,
}

impl Probe {
    pub(super) fn new(build: Build, object: Ebpf) -> Self {
        Self { build, kprobes: None, object, placed: Vec::new(), shortfalls: Vec::new(), logger: None }
    }

    pub(super) fn load_hook(&mut self, hook: &Hook, site: &Site<'_>) -> anyhow::Result<()> {
        match hook.load(&mut self.object, site) {
            Ok(placed) => self.placed.extend(placed),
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
        for placed in &self.placed {
            for part in &placed.parts {
                match part.attach(&mut self.object, &mut self.kprobes) {
                    Ok(()) => {}
                    Err(error) if placed.optional && self.build == Build::Portable => {
                        self.shortfalls.push(unseen(&part.target, &error));
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Stops every program. The maps stay readable.
    pub fn detach(&mut self) {
        self.kprobes = None;
        for part in self.placed.drain(..).flat_map(|placed| placed.parts) {
            if let Err(error) = part.unload(&mut self.object) {
                tracing::warn!(%error, program = part.name, "cannot detach");
            }
        }
    }

    /// Whether the hook with this program was loaded, rather than skipped or replaced by its fallback.
    pub fn has_loaded(&self, program: &str) -> bool {
        self.placed.iter().any(|placed| placed.program == program)
    }

    pub fn needs_trampolines(&self) -> bool {
        self.parts().any(|part| part.needs_trampoline(&self.object))
    }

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

    fn parts(&self) -> impl Iterator<Item = &Loaded> {
        self.placed.iter().flat_map(|placed| &placed.parts)
    }

    /// A program, as the aya type that its attribute implies.
    pub fn program<'a, P>(&'a mut self, name: &str) -> anyhow::Result<&'a mut P>
    where
        &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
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
        by_program + self.kprobes.as_ref().map_or(0, Kprobes::missed)
    }
}

fn unseen(function: &str, cause: &anyhow::Error) -> String {
    format!("Calls of {function} are not traced: {cause:#}")
}
