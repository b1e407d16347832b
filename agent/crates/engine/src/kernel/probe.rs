//! One Trace's share of a loaded BPF object. Dropping the last share detaches the programs and frees the maps.

use std::fs::{self, File};
use std::io::Read as _;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use aya::maps::{Array, Map, MapData, MapError};
use aya::programs::{CgroupSkbAttachType, Program as Code, ProgramError};
use aya::{Ebpf, Pod};
use aya_log::EbpfLogger;
use serde::{Deserialize, Serialize};
use tracelet_records::prefilter::Prefilter;
use tracelet_records::selection::Mode;
use zerocopy::{FromBytes, IntoBytes};

use super::controls::{Controls, WithoutSeats};
use super::hook::LoadedHook;
use super::instance::{Attached, Instance, open_map};
use super::link::{Link, unpin_all};
use super::object::Build;
use super::seat::{OwnMaps, STACK_MAPS, Seat};
use super::store::Store;
use super::{program, sys, wait_for_running_probes, without_preemption};

const TICKET: &str = "seat";
/// Bounds what one pass of an iterator may return: room for a million tasks.
const ITERATION_BYTES: u64 = 64 << 20;

/// Lets aya's maps hold a type from `tracelet_records`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the bounds say that `T` has no padding and that any bytes are a valid `T`.
unsafe impl<T: FromBytes + IntoBytes + Copy + 'static> Pod for Plain<T> {}

/// One Trace's share of a loaded BPF object: its programs, their links and its maps.
pub struct Probe {
    instance: Arc<Instance>,
    /// `None` for an object without seats.
    seat: Option<Seat>,
    own_maps: OwnMaps,
    /// Only the probe that loaded the object has it.
    loaded: Option<Loaded>,
    skipped_before: u64,
    /// Where it is pinned, if it is.
    folder: Option<PathBuf>,
    /// Whether it goes on recording when it is dropped.
    stays: bool,
}

/// What is needed to attach an object's programs.
pub(super) struct Loaded {
    pub build: Build,
    pub object: Ebpf,
    pub hooks: Vec<LoadedHook>,
    pub is_attached: bool,
    pub logger: Option<EbpfLogger<&'static dyn tracing::log::Log>>,
}

/// How the next agent finds a pinned probe's seat.
#[derive(Serialize, Deserialize)]
struct Ticket {
    instance: PathBuf,
    index: usize,
    run: u64,
    maps: Vec<String>,
    skipped_before: u64,
}

impl Probe {
    /// Takes a seat, or gives `None` if none is free.
    pub(super) fn join(instance: Arc<Instance>, loaded: Option<Loaded>, mode: &Mode) -> anyhow::Result<Option<Self>> {
        let seat: Option<Seat> = match instance.seating.as_ref().map(|seating| seating.take_free_seat()) {
            Some(None) => return Ok(None),
            index => index.flatten().map(|index| Seat::new(&instance, index)),
        };
        let mut probe =
            Self { instance, seat, own_maps: OwnMaps::new(), loaded, skipped_before: 0, folder: None, stays: false };
        if let Some(seat) = &probe.seat {
            probe.own_maps = seat.furnish(mode)?;
        }
        Ok(Some(probe))
    }

    /// Takes over the probe that an earlier agent pinned in `folder`. It stays when dropped, until told otherwise.
    pub(super) fn adopt(
        folder: &Path,
        instance_in: impl FnOnce(&Path) -> anyhow::Result<Arc<Instance>>,
    ) -> anyhow::Result<Self> {
        let ticket: Ticket = Store::open(folder, TICKET).get().context("it has no seat")?;
        let instance: Arc<Instance> = instance_in(&ticket.instance)?;
        let pinned = |name: String| sys::open_pinned(&folder.join(&name)).map(|map| (name, map));
        let own_maps: OwnMaps = ticket.maps.into_iter().map(pinned).collect::<Result<_, _>>()?;
        let taken = instance.seating.as_ref().and_then(|seating| seating.take_again(ticket.index, ticket.run));
        taken.context("its seat is another's")?;
        let (seat, folder) = (Some(Seat::new(&instance, ticket.index)), Some(folder.into()));
        Ok(Self { instance, seat, own_maps, loaded: None, skipped_before: ticket.skipped_before, folder, stays: true })
    }

    /// Pins the attached probe in `folder`, and its programs below `instances`. They record for `lease` without an agent.
    pub(super) fn pin(&mut self, folder: PathBuf, instances: &Path, lease: Duration) -> anyhow::Result<()> {
        let seat: &Seat = self.seat.as_ref().context("its probe has no seats")?;
        seat.set_lease_term(lease);
        if self.folder.is_some() {
            return Ok(());
        }
        let instance: PathBuf = self.instance.pin_below(instances)?.strip_prefix(instances)?.into();
        let maps: Vec<String> = self.own_maps.keys().cloned().collect();
        let ticket = Ticket { instance, index: seat.index, run: seat.run(), maps, skipped_before: self.skipped_before };
        let folder: &Path = self.folder.insert(folder);
        fs::create_dir_all(folder)?;
        Seat::pin(&self.own_maps, folder)?;
        Store::open(folder, TICKET).put(&ticket)
    }

    /// Makes the maps that this Trace needs for stacks, unless it has them. False if the probe takes no stacks.
    pub(crate) fn add_stack_maps(&mut self) -> anyhow::Result<bool> {
        let has_them = |maps: &OwnMaps| STACK_MAPS.iter().any(|name| maps.contains_key(*name));
        if let Some(seat) = self.seat.as_ref().filter(|_| !has_them(&self.own_maps)) {
            let added: OwnMaps = seat.add_stack_maps()?;
            if let Some(folder) = &self.folder {
                let mut store = Store::open(folder, TICKET);
                let mut ticket: Ticket = store.get().context("the probe has no seat")?;
                ticket.maps.extend(added.keys().cloned());
                // An agent that was killed just here has left pins that its ticket does not list.
                added.keys().for_each(|name| drop(fs::remove_file(folder.join(name))));
                Seat::pin(&added, folder)?;
                store.put(&ticket)?;
            }
            self.own_maps.extend(added);
        }
        Ok(has_them(&self.own_maps))
    }

    /// Whether a pinned probe goes on recording when it is dropped.
    pub(crate) fn set_stays(&mut self, stays: bool) {
        self.stays = stays && self.folder.is_some();
    }

    /// Attaches in the order of the hooks, unless the programs are attached already for another Trace.
    pub fn attach(&mut self) -> anyhow::Result<()> {
        let attached: &mut Attached = &mut self.instance.attached.lock();
        if let Some(loaded) = self.loaded.as_mut().filter(|loaded| !loaded.is_attached) {
            loaded.attach(attached)?;
        }
        if self.folder.is_none() {
            self.skipped_before = attached.skipped_runs();
        }
        self.seat.iter().for_each(|seat| seat.set_active(true));
        Ok(())
    }

    /// Frees what only attaching needs, and so holds no more than an adopted probe. One that logs keeps it.
    pub(super) fn shed_object(&mut self) {
        self.loaded.take_if(|loaded| loaded.logger.is_none());
    }

    /// Attaches a packet program to the cgroup whose folder is open as `cgroup`, and to all below it.
    pub fn attach_to_cgroup(
        &mut self,
        program: &str,
        cgroup: &File,
        direction: CgroupSkbAttachType,
    ) -> anyhow::Result<()> {
        let name: String = format!("{program}-{}-{direction:?}", cgroup.metadata()?.ino());
        if self.instance.attached.lock().has_link(&name) {
            return Ok(());
        }
        let link = program::attach_to_cgroup(self.code(program)?, cgroup, direction)?;
        self.instance.attached.lock().add(Link::Bpf { name, link })
    }

    /// Attaches a program to the instruction at `offset` of a file, for as long as the result is kept.
    pub(crate) fn attach_uprobe(
        &self,
        program: &str,
        file: &File,
        offset: u64,
        on_return: bool,
    ) -> anyhow::Result<OwnedFd> {
        super::uprobe::attach(self.instance.attached.lock().program(program)?, file, offset, on_return)
    }

    /// Has a program filter what a socket receives, for as long as that is open.
    pub(crate) fn attach_to_socket(&self, program: &str, socket: BorrowedFd<'_>) -> anyhow::Result<()> {
        Ok(sys::attach_filter(self.instance.attached.lock().program(program)?, socket)?)
    }

    /// Runs a program `frequency` times a second on each online CPU. Call it often: CPUs come and go, and a timer
    /// does not come back with its CPU.
    pub fn keep_timers(&mut self, program: &str, frequency: u64) -> anyhow::Result<()> {
        self.instance.attached.lock().keep_timers(program, frequency)
    }

    /// Stops recording. The maps stay readable.
    pub fn detach(&mut self) {
        self.seat.iter().for_each(|seat| seat.set_active(false));
        // A pinned probe keeps its seat, so that the next agent can still read its last records.
        if self.folder.is_some() || !self.instance.seating.as_ref().is_none_or(|seating| seating.close_if_alone()) {
            return wait_for_running_probes();
        }
        self.instance.close();
    }

    /// Whether the hook with this program was loaded, rather than skipped or replaced by its fallback.
    pub fn has_loaded(&self, program: &str) -> bool {
        self.instance.attached.lock().facts.hooks.iter().any(|loaded| loaded == program)
    }

    /// Whether it has an fentry or fexit program, which some kernels load but cannot attach.
    pub fn needs_trampolines(&self) -> bool {
        self.instance.attached.lock().facts.needs_trampolines
    }

    /// Whether it was loaded for a Trace that asked for its events' stacks.
    pub(crate) fn unwinds(&self) -> bool {
        self.instance.attached.lock().facts.unwinds
    }

    /// Whether any of its programs is a kprobe, which costs more for each event.
    pub fn uses_kprobes(&self) -> bool {
        self.instance.attached.lock().facts.uses_kprobes
    }

    /// `None` unless this probe loaded its object.
    pub(crate) fn build(&self) -> Option<Build> {
        self.loaded.as_ref().map(|loaded| loaded.build)
    }

    /// What it cannot see on this kernel, a sentence each.
    pub(crate) fn shortfalls(&self) -> Vec<String> {
        self.instance.attached.lock().facts.shortfalls.clone()
    }

    /// False if it writes records in the layouts of another version of the agent.
    pub(crate) fn is_readable(&self) -> bool {
        self.instance.is_readable
    }

    /// A hash of the plan that a declared gadget's probe follows.
    pub(crate) fn plan_hash(&self) -> Option<u64> {
        self.instance.attached.lock().facts.plan
    }

    pub(super) fn instance(&self) -> &Arc<Instance> {
        &self.instance
    }

    pub(crate) fn seat(&self) -> Option<&Seat> {
        self.seat.as_ref()
    }

    pub(crate) fn controls(&mut self) -> anyhow::Result<Box<dyn Controls>> {
        Ok(match &self.seat {
            Some(seat) => Box::new(seat.controls()?),
            None => Box::new(WithoutSeats::of(self)?),
        })
    }

    /// A program, as the aya type that its attribute implies.
    pub fn program<'a, P>(&'a mut self, name: &str) -> anyhow::Result<&'a mut P>
    where
        &'a mut P: TryFrom<&'a mut Code, Error = ProgramError>,
    {
        Ok(self.code(name)?.try_into()?)
    }

    fn code(&mut self, name: &str) -> anyhow::Result<&mut Code> {
        let code = self.loaded.as_mut().and_then(|loaded| loaded.object.program_mut(name));
        code.with_context(|| format!("no program {name}"))
    }

    /// A map, as the aya type that its declaration implies. Of a map that each seat has, it is this Trace's own.
    pub fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> anyhow::Result<M> {
        M::try_from(self.map(name)?).with_context(|| format!("opening map {name}"))
    }

    pub(crate) fn map(&mut self, name: &str) -> anyhow::Result<Map> {
        match self.own_maps.get(name).map(|map| map.as_fd()).or_else(|| self.instance.descriptor(name)) {
            Some(descriptor) => open_map(descriptor),
            None => {
                let other = self.loaded.as_mut().and_then(|loaded| loaded.object.take_map(name));
                other.with_context(|| format!("no map {name}"))
            }
        }
    }

    /// Replaces what the probe declared with `settings!` or `seat_settings!`; it takes effect from the next event.
    pub fn write_settings<T: FromBytes + IntoBytes + Copy + 'static>(&mut self, settings: T) -> anyhow::Result<()> {
        let map = ["SETTINGS", ".data.settings"].into_iter().find_map(|name| self.instance.descriptor(name));
        self.write_for_seat(map.context("the probe has no settings")?, settings).context("writing the probe's settings")
    }

    /// Replaces the tests of a probe that declares `prefilters!`.
    pub(crate) fn write_prefilter(&mut self, prefilter: Prefilter) -> anyhow::Result<()> {
        let map: BorrowedFd<'_> = self.instance.descriptor("WHERE").context("the probe has no prefilter")?;
        self.write_for_seat(map, prefilter).context("writing the probe's prefilter")
    }

    fn write_for_seat<T>(&self, array: BorrowedFd<'_>, value: T) -> anyhow::Result<()>
    where
        T: FromBytes + IntoBytes + Copy + 'static,
    {
        let mut array: Array<MapData, Plain<T>> = open_map(array)?.try_into()?;
        let index: u32 = self.seat.as_ref().map_or(0, |seat| seat.index as u32);
        Ok(without_preemption(|| array.set(index, Plain(value), 0))?)
    }

    /// Runs an iterator program once, and gives what it wrote.
    pub fn iterate(&mut self, name: &str) -> anyhow::Result<Vec<u8>> {
        let file: File = sys::iterate(self.instance.attached.lock().program(name)?).context("starting the iterator")?;
        let (mut file, mut bytes) = (file.take(ITERATION_BYTES), Vec::new());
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
        if let Some(logger) = self.loaded.as_mut().and_then(|loaded| loaded.logger.as_mut()) {
            logger.flush();
        }
    }

    /// How often the kernel skipped a program, mostly because one was already running on that CPU.
    pub fn skipped_runs(&self) -> u64 {
        self.instance.attached.lock().skipped_runs().saturating_sub(self.skipped_before)
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if self.stays {
            return;
        }
        self.folder.iter().for_each(|folder| unpin_all(folder));
        match &self.seat {
            Some(seat) => seat.leave(),
            None => self.instance.close(),
        }
    }
}

impl Loaded {
    fn attach(&mut self, attached: &mut Attached) -> anyhow::Result<()> {
        for hook in &self.hooks {
            for part in &hook.parts {
                match part.attach(&mut self.object, &mut attached.tracefs) {
                    Ok(link) => link.map_or(Ok(()), |link| attached.add(link))?,
                    Err(error) if hook.optional && self.build == Build::Portable => {
                        attached.facts.shortfalls.push(unseen(&part.target, &error));
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        self.is_attached = true;
        Ok(())
    }
}

pub(super) fn unseen(function: &str, cause: &anyhow::Error) -> String {
    format!("Calls of {function} are not traced: {cause:#}")
}
