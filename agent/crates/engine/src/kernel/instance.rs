//! One loaded object's programs, links and maps, which the Traces in its seats share.

use std::collections::BTreeMap;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context as _, ensure};
use aya::maps::{Map, MapData};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracelet_records::seats::FORMAT;

use super::kprobe::{self, Tracefs};
use super::link::{Link, PinnedLinks, unpin_all};
use super::maps::{Cpus, Definition, online_cpus};
use super::program::recursion_misses;
use super::seating::Seating;
use super::store::Store;
use super::{RECORD_LAYOUT, perf_event, sys};

const FACTS: &str = "facts";
/// A symbolic link to the hash of the records that the programs write. It is made last, so it also marks a whole folder.
const LAYOUT: &str = "layout";
const KPROBE_RELEASE: Duration = Duration::from_secs(60);

/// What the next agent must know of an instance, and cannot ask the kernel.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Facts {
    pub format: u32,
    /// A hash of all that it was loaded from, if further Traces may join it.
    pub recipe: Option<u64>,
    /// A hash of a declared gadget's plan.
    #[serde(default)]
    pub plan: Option<u64>,
    pub seats: usize,
    #[serde(default)]
    pub unwinds: bool,
    pub maps_by_seat: BTreeMap<String, Definition>,
    /// The programs of the hooks that were loaded.
    pub hooks: Vec<String>,
    /// The programs whose skipped runs lose events.
    pub working: Vec<String>,
    pub shortfalls: Vec<String>,
    pub needs_trampolines: bool,
    pub uses_kprobes: bool,
    pub faults_count_as_misses: bool,
    pub kprobes: Vec<String>,
    /// Pins are numbered by these, since bpffs allows no dot in a name.
    pub maps: Vec<String>,
    pub programs: Vec<String>,
}

pub(super) struct Instance {
    /// False if an agent with other record layouts loaded it.
    pub is_readable: bool,
    /// `None` for an object that was built against the first release.
    pub seating: Option<Seating>,
    maps: BTreeMap<String, OwnedFd>,
    pub attached: Mutex<Attached>,
}

#[derive(Default)]
pub(super) struct Attached {
    pub facts: Facts,
    /// This field is dropped before the programs that it uses.
    pub links: Vec<Link>,
    pub programs: BTreeMap<String, OwnedFd>,
    pub tracefs: Option<Tracefs>,
    pub pinned: Option<PinnedLinks>,
}

impl Instance {
    pub fn new(
        facts: Facts,
        maps: BTreeMap<String, OwnedFd>,
        programs: BTreeMap<String, OwnedFd>,
    ) -> anyhow::Result<Self> {
        let seating: Option<Seating> = Seating::of(&maps, &facts)?;
        let attached = Attached { facts: Facts { format: FORMAT, ..facts }, programs, ..Attached::default() };
        Ok(Self { is_readable: true, seating, maps, attached: Mutex::new(attached) })
    }

    /// Takes over what an earlier agent pinned in `folder`.
    pub fn adopt(folder: &Path) -> anyhow::Result<Self> {
        let is_readable: bool = fs::read_link(folder.join(LAYOUT))? == Path::new(RECORD_LAYOUT);
        let facts: Facts = Store::open(folder, FACTS).get().context("its description is unreadable")?;
        ensure!(facts.format == FORMAT, "it is in format {}, and this agent knows {FORMAT}", facts.format);
        let open = |kind: &str, names: &[String]| -> io::Result<BTreeMap<String, OwnedFd>> {
            let pinned =
                |(index, name): (usize, &String)| Ok((name.clone(), sys::open_pinned(&pin(folder, kind, index))?));
            names.iter().enumerate().map(pinned).collect()
        };
        let (maps, programs) = (open("map", &facts.maps)?, open("program", &facts.programs)?);
        let pinned = PinnedLinks::open(folder.into(), facts.kprobes.len().try_into()?)?;
        let tracefs: Option<Tracefs> = if facts.kprobes.is_empty() { None } else { Tracefs::open().ok() };
        let mut instance = Self { is_readable, ..Self::new(facts, maps, programs)? };
        let attached: &mut Attached = instance.attached.get_mut();
        (attached.pinned, attached.tracefs) = (Some(pinned), tracefs);
        Ok(instance)
    }

    /// Pins it in a new folder below `parent`, unless it is pinned already, and gives its folder.
    pub fn pin_below(&self, parent: &Path) -> anyhow::Result<PathBuf> {
        let mut attached = self.attached.lock();
        if let Some(pinned) = &attached.pinned {
            return Ok(pinned.folder.clone());
        }
        let folder: PathBuf = parent.join(format!("{:016x}", fastrand::u64(..)));
        attached.pin_in(&folder, &self.maps).inspect_err(|_| unpin_all(&folder)).map(|()| folder)
    }

    pub fn descriptor(&self, map: &str) -> Option<BorrowedFd<'_>> {
        self.maps.get(map).map(OwnedFd::as_fd)
    }

    /// Detaches every program. The maps stay readable, and iterators can still run.
    pub fn close(&self) {
        let mut attached = self.attached.lock();
        let (pinned, kprobes) = (attached.pinned.take(), std::mem::take(&mut attached.facts.kprobes));
        let links: Vec<Link> = std::mem::take(&mut attached.links);
        // Detaching waits for the kernel, and the start of another Trace may be looking at this instance.
        drop(attached);
        if let Some(pinned) = pinned {
            unpin_all(&pinned.folder);
            if !kprobes.is_empty() {
                let is_own = move |name: &str| kprobes.iter().any(|own| own == name);
                // Without the thread, the next agent removes them.
                let _ = std::thread::Builder::new().spawn(|| kprobe::remove_once_released(is_own, KPROBE_RELEASE));
            }
        }
        drop(links);
    }
}

impl Attached {
    pub fn add(&mut self, link: Link) -> anyhow::Result<()> {
        if let Link::Kprobe(kprobe) = &link {
            self.facts.kprobes.push(kprobe.name().into());
        }
        self.links.push(match &mut self.pinned {
            Some(pinned) => pinned.hold(link)?,
            None => link,
        });
        Ok(())
    }

    pub fn has_link(&self, wanted: &str) -> bool {
        self.links.iter().any(|link| matches!(link, Link::Bpf { name, .. } if name == wanted))
            || self.pinned.as_ref().is_some_and(|pinned| pinned.has(wanted))
    }

    pub fn program(&self, name: &str) -> anyhow::Result<BorrowedFd<'_>> {
        self.programs.get(name).map(OwnedFd::as_fd).with_context(|| format!("no program {name}"))
    }

    pub fn keep_timers(&mut self, program: &str, frequency: u64) -> anyhow::Result<()> {
        let mut without_timer: Vec<u32> = online_cpus()?;
        self.links.retain(|link| match link {
            Link::Timer { cpu, frequency: own, .. } => {
                *own == frequency && without_timer.extract_if(.., |online| online == cpu).count() > 0
            }
            _ => true,
        });
        for cpu in without_timer {
            match perf_event::start_timer(self.program(program)?, cpu, frequency) {
                // The CPU is just coming or going.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                started => {
                    let event: OwnedFd = started.with_context(|| format!("starting a timer on CPU {cpu}"))?;
                    self.add(Link::Timer { cpu, frequency, event })?;
                }
            }
        }
        Ok(())
    }

    /// How often the kernel has skipped the programs, counted from some time before they were attached.
    pub fn skipped_runs(&self) -> u64 {
        let working = self.facts.working.iter().filter_map(|name| self.program(name).ok());
        let by_program: u64 = working.filter_map(recursion_misses).sum();
        let Facts { kprobes, faults_count_as_misses, .. } = &self.facts;
        by_program + self.tracefs.as_ref().map_or(0, |tracefs| tracefs.missed(kprobes, *faults_count_as_misses))
    }

    fn pin_in(&mut self, folder: &Path, maps: &BTreeMap<String, OwnedFd>) -> anyhow::Result<()> {
        fs::create_dir_all(folder)?;
        for (kind, objects) in [("map", maps), ("program", &self.programs)] {
            for (index, (name, object)) in objects.iter().enumerate() {
                sys::pin(object.as_fd(), &pin(folder, kind, index)).with_context(|| format!("pinning {name}"))?;
            }
        }
        self.facts.maps = maps.keys().cloned().collect();
        self.facts.programs = self.programs.keys().cloned().collect();
        Store::open(folder, FACTS).put(&self.facts)?;
        let (kprobes, cpus): (u32, u32) =
            (self.facts.kprobes.len().try_into()?, Cpus::of_machine()?.possible.try_into()?);
        let mut pinned = PinnedLinks::create(folder.into(), kprobes, cpus)?;
        self.links =
            std::mem::take(&mut self.links).into_iter().map(|link| pinned.hold(link)).collect::<Result<_, _>>()?;
        std::os::unix::fs::symlink(RECORD_LAYOUT, folder.join(LAYOUT))?;
        self.pinned = Some(pinned);
        Ok(())
    }
}

fn pin(folder: &Path, kind: &str, index: usize) -> PathBuf {
    folder.join(format!("{kind}-{index}"))
}

/// A further handle to a map.
pub(super) fn open_map(descriptor: BorrowedFd<'_>) -> anyhow::Result<Map> {
    Ok(Map::from_map_data(MapData::from_fd(descriptor.try_clone_to_owned()?)?)?)
}
