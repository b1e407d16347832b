//! One loaded BPF object. Dropping it detaches its programs and frees its maps.

use std::io::Read as _;
use std::os::fd::{AsFd as _, AsRawFd as _};

use anyhow::Context as _;
use aya::maps::{Array, Map, MapError};
use aya::programs::{Iter, Program, ProgramError};
use aya::{Ebpf, EbpfLoader, Pod, VerifierLogLevel};
use aya_log::EbpfLogger;
use tracelet_records::selection::Mode;
use zerocopy::{FromBytes, IntoBytes};

use super::hook::{Hook, Loaded};
use super::layout::Layout;
use super::maps::{self, Cpus};

/// Bounds what one pass of an iterator may return: room for a million tasks.
const ITERATION_BYTES: u64 = 64 << 20;
const LOG_RING_BYTES: u32 = 128 << 10;

/// Lets aya's maps hold a type from `tracelet_records`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the bounds say that `T` has no padding and that any bytes are a valid `T`.
unsafe impl<T: FromBytes + IntoBytes + Copy + 'static> Pod for Plain<T> {}

pub struct Probe {
    object: Ebpf,
    loaded: Vec<Loaded>,
    logger: Option<EbpfLogger<&'static dyn tracing::log::Log>>,
}

/// Kept for the life of the agent, because making aya's loader parses all of the kernel's types.
pub(super) struct Loader {
    aya: EbpfLoader<'static>,
    layout: Layout,
    /// aya's loader borrows globals for as long as it lives. There are only a few modes: one for each ring size.
    modes: Vec<&'static Plain<Mode>>,
}

impl Loader {
    pub fn new() -> Self {
        let mut aya = EbpfLoader::new();
        // The probes have no relocations, so the parsed types can go at once.
        aya.btf(None).verifier_log_level(VerifierLogLevel::DEBUG);
        Self { aya, layout: Layout::default(), modes: Vec::new() }
    }

    pub fn load(&mut self, bytes: &[u8], hooks: &[Hook], mode: Mode) -> anyhow::Result<Probe> {
        let (mut bytes, btf) =
            self.layout.prepare(bytes, &hooks.iter().flat_map(Hook::type_names).collect::<Vec<_>>())?;
        maps::fit(&mut bytes, Cpus::of_machine()?)?;
        let logs = tracing::enabled!(tracing::Level::DEBUG);
        let smallest_ring = u32::try_from(rustix::param::page_size())?;
        let lasting_mode = self.modes.iter().copied().find(|known| known.0.as_bytes() == mode.as_bytes());
        let lasting_mode = lasting_mode.unwrap_or_else(|| *self.modes.push_mut(Box::leak(Box::new(Plain(mode)))));
        self.aya
            .override_global("MODE", lasting_mode, false)
            .override_global("AYA_LOG_LEVEL", if logs { &u8::MAX } else { &0 }, false)
            .map_max_entries("AYA_LOGS", if logs { LOG_RING_BYTES } else { smallest_ring })
            .map_max_entries("EVENTS", mode.ring_bytes.max(smallest_ring))
            .map_max_entries("UNDECIDED", mode.undecided_ring_bytes.max(smallest_ring));
        let mut object = self.aya.load(&bytes).context("creating the probe's maps")?;
        let mut loaded = Vec::new();
        for hook in hooks {
            loaded.extend(hook.load(&mut object, &btf)?);
        }
        // Fails only for an object that never logs.
        let logger = logs.then(|| EbpfLogger::init(&mut object).ok()).flatten();
        Ok(Probe { object, loaded, logger })
    }
}

impl Probe {
    /// Attaches in the order of the hooks.
    pub fn attach(&mut self) -> anyhow::Result<()> {
        self.loaded.iter().try_for_each(|loaded| loaded.attach(&mut self.object))
    }

    /// Stops every program. The maps stay readable.
    pub fn detach(&mut self) {
        for loaded in self.loaded.drain(..) {
            let unloaded = match self.object.program_mut(loaded.program) {
                Some(Program::FEntry(program)) => program.unload(),
                Some(Program::FExit(program)) => program.unload(),
                Some(Program::BtfTracePoint(program)) => program.unload(),
                Some(Program::KProbe(program)) => program.unload(),
                Some(Program::RawTracePoint(program)) => program.unload(),
                Some(Program::PerfEvent(program)) => program.unload(),
                Some(Program::CgroupSkb(program)) => program.unload(),
                _ => Ok(()),
            };
            if let Err(error) = unloaded {
                tracing::warn!(%error, program = loaded.program, "cannot detach");
            }
        }
    }

    /// Whether the hook with this program was loaded, rather than skipped or replaced by its fallback.
    pub fn has_loaded(&self, program: &str) -> bool {
        self.loaded.iter().any(|loaded| loaded.program == program)
    }

    pub fn needs_trampolines(&self) -> bool {
        self.loaded.iter().any(|loaded| loaded.needs_trampoline(&self.object))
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
        Array::<_, Plain<T>>::try_from(map)?.set(0, Plain(settings), 0).context("writing the probe's settings")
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

    /// How often the kernel skipped a program because it was already running on that CPU.
    pub fn skipped_runs(&self) -> u64 {
        let descriptors = self.loaded.iter().filter_map(|loaded| self.object.program(loaded.program)?.fd().ok());
        let skipped = descriptors.filter_map(|descriptor| {
            let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", descriptor.as_fd().as_raw_fd())).ok()?;
            info.lines().find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse::<u64>().ok())
        });
        skipped.sum()
    }
}
