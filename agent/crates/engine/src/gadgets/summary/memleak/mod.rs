//! Outstanding allocations by stack. The probe keeps the sampled ones, and the agent sums them as the run ends.

mod allocators;

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use allocators::{Allocator, FREE, FileId, Finder};
use anyhow::ensure;
use aya::maps::{HashMap, MapData};
use rustc_hash::{FxHashMap, FxHashSet};
use tracelet_core::containers::Container;
use tracelet_core::gadgets::memleak::{GADGET, SAMPLE};
use tracelet_records::memory::{ALLOCATIONS, Allocation, AllocationKey, LeakSettings, Site, SiteKey, heap};
use tracelet_records::stack::Image;
use tracelet_records::summary::Actor;

use super::draining::{self, Summary};
use super::stack_sums::{self, StackSums};
use super::table::{Row, Tally};
use crate::kernel::{Hook, Plain, Probe, uprobe, without_preemption};
use crate::output::{Restorer, Saver, Source};
use crate::probe_object;
use crate::stacks::{ById, NAMED_BYTES};
use crate::symbols::{Helper, process};
use crate::tracer::{Context, Handler, Implementation, Setup};

const ALLOCATED: &str = "allocated";
const SEARCH_PERIOD: Duration = Duration::from_secs(1);
/// How often the allocations of processes that have ended are removed, which takes a look at all allocations.
const SWEEP_PERIOD: Duration = Duration::from_secs(10);
/// Each takes up to 30 descriptors.
const MAX_FILES: usize = 16;
const MAX_HEAPS: usize = 16_384;

/// The topic of a warning.
const ALLOCATORS: &str = "allocators";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("memleak"),
    hooks: &[
        Hook::new(FREE, &["free"]),
        Hook::new(ALLOCATED, &["malloc"]),
        Hook::new("in_malloc", &["malloc"]),
        Hook::new("in_calloc", &["calloc"]),
        Hook::new("in_realloc", &["realloc"]),
        Hook::new("in_memalign", &["memalign"]),
        Hook::new("in_posix_memalign", &["posix_memalign"]),
    ],
    shares_programs: false,
    // Nothing would remove the breakpoints if no agent came back.
    outlives_agent: false,
    handler: &Leaks::start,
    // The last is for a file's strings, the heaps, and the rows of undecided cgroups.
    handler_bytes: stack_sums::HELD_BYTES + NAMED_BYTES + (16 << 20),
    ..Implementation::of(&GADGET)
};

impl Tally for Site {
    type Key = SiteKey;

    fn samples(&self) -> u64 {
        self.samples
    }
}

/// The probes on one file. They keep the mount through which it was opened.
struct Probed {
    id: FileId,
    /// `None` once that container has gone.
    container_id: Option<String>,
    _events: Vec<OwnedFd>,
}

struct Leaks {
    stacks: ById,
    outstanding: HashMap<MapData, Plain<AllocationKey>, Plain<Allocation>>,
    /// The processes that have had a sample.
    heaps: FxHashMap<u64, (Source, Actor, Image)>,
    finder: Helper<Finder>,
    probed: Vec<Probed>,
    searched: Option<Instant>,
    swept: Instant,
    sums: StackSums,
    resumed: bool,
}

impl Leaks {
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
        ensure!(
            uprobe::returns_pass_seccomp()?,
            "on this kernel a return probe makes a system call that a seccomp filter may refuse, which kills the \
             process; Linux 6.12.14, 6.13.3 and later have mended that"
        );
        let leaks = Self {
            stacks: ById::start(setup.probe, None)?,
            outstanding: setup.probe.take_map("OUTSTANDING")?,
            heaps: FxHashMap::default(),
            finder: Helper::start("allocators", |_| {})?,
            probed: Vec::new(),
            searched: None,
            swept: Instant::now(),
            sums: StackSums::default(),
            resumed: setup.resumed,
        };
        draining::handler(setup, leaks)
    }

    /// A file whose container has gone is probed through another before it is let go, so that no `free` is missed.
    fn search(&mut self, context: &mut Context<'_>) {
        let containers: Vec<Arc<Container>> =
            context.selection.running().map(|it| Arc::clone(it.container())).collect();
        let orphans: Vec<Probed> = self.probed.extract_if(.., |file| file.container_id.is_none()).collect();
        let (ids, room): (Vec<FileId>, usize) =
            (orphans.iter().map(|file| file.id).collect(), MAX_FILES - self.probed.len());
        let found = self.finder.ask(move |finder| {
            if !ids.is_empty() {
                finder.forget(&ids);
            }
            finder.find(&containers, room)
        });
        let mut failure: Option<anyhow::Error> = None;
        for allocator in found.unwrap_or_default() {
            match probe(&allocator, context.probe) {
                Ok(events) => self.probed.push(Probed {
                    id: allocator.id,
                    container_id: Some(allocator.container_id),
                    _events: events,
                }),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            context.output.warn(ALLOCATORS, format!("An allocator is not traced: {error:#}"));
        } else if self.probed.len() == MAX_FILES {
            context.output.warn(ALLOCATORS, format!("Only the allocators in the first {MAX_FILES} files are traced"));
        }
        self.searched = Some(Instant::now());
    }

    /// The kernel begins a walk anew when its current key is freed.
    fn allocations(&self) -> impl Iterator<Item = (AllocationKey, Allocation)> {
        let keys = self.outstanding.keys().take(4 * ALLOCATIONS as usize).filter_map(Result::ok);
        let keys: BTreeSet<(u64, u64)> = keys.map(|Plain(key)| (key.heap, key.address)).collect();
        keys.into_iter().filter_map(|(heap, address)| {
            let key = AllocationKey { heap, address };
            Some((key, without_preemption(|| self.outstanding.get(&Plain(key), 0)).ok()?.0))
        })
    }

    fn sweep(&mut self) {
        let ended = self.heaps.extract_if(|_, (.., image)| !process::is_current(image));
        let ended: FxHashSet<u64> = ended.map(|(heap, _)| heap).collect();
        if !ended.is_empty() {
            for key in Vec::from_iter(self.allocations().map(|(key, _)| key).filter(|key| ended.contains(&key.heap))) {
                let _ = without_preemption(|| self.outstanding.remove(&Plain(key)));
            }
        }
        self.swept = Instant::now();
    }
}

/// Frees come first, and a function's return before its entry, so that nothing is begun whose end would be missed.
fn probe(Allocator { file, programs, .. }: &Allocator, probe: &Probe) -> anyhow::Result<Vec<OwnedFd>> {
    let mut events: Vec<OwnedFd> = Vec::new();
    let (frees, others): (Vec<_>, Vec<_>) = programs.iter().partition(|(_, program)| **program == FREE);
    for (&offset, &program) in frees.into_iter().chain(others) {
        if program != FREE {
            events.push(probe.attach_uprobe(ALLOCATED, file, offset, true)?);
        }
        events.push(probe.attach_uprobe(program, file, offset, false)?);
    }
    events.reverse();
    Ok(events)
}

impl Summary for Leaks {
    type Value = Site;

    const DRAIN_PERIOD: Duration = Duration::from_millis(250);

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.resumed {
            super::warn_of_restart(context.output);
        }
        context.probe.write_settings(LeakSettings { sample_bytes: context.params.number(SAMPLE) })
    }

    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.tick(context).map(drop)
    }

    fn add(&mut self, rows: Vec<Row<Site>>, context: &mut Context<'_>) {
        self.stacks.namer.collect_snapshots();
        self.stacks.learn(rows.iter().map(|row| (row.key.stack as u32, row.source.container(), row.key.slot.cgroup)));
        for Row { source, value: Site { samples, actor, image }, .. } in rows {
            if self.heaps.len() < MAX_HEAPS {
                self.heaps.entry(heap(image.local_pid, image.stack_start)).or_insert((source, actor, image));
            }
            self.sums.count_samples(samples);
        }
        self.sums.report(&self.stacks.namer, context.output);
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        if self.searched.is_none_or(|searched| searched.elapsed() >= SEARCH_PERIOD) {
            self.search(context);
        }
        if self.swept.elapsed() >= SWEEP_PERIOD {
            self.sweep();
        }
        if self.stacks.is_full() {
            let in_use: FxHashSet<u32> = self.allocations().map(|(_, allocation)| allocation.stack as u32).collect();
            self.stacks.keep_only(&in_use);
        }
        Ok(false)
    }

    fn container_joined(&mut self, source: &Source) {
        self.stacks.namer.meet(source.container());
        self.searched = None;
    }

    fn container_left(&mut self, source: &Source) {
        let id: &str = &source.container().id;
        self.stacks.namer.close_files_of(id);
        self.probed.iter_mut().for_each(|file| drop(file.container_id.take_if(|own| own == id)));
    }

    fn finish(&mut self, context: &mut Context<'_>) {
        self.heaps.retain(|_, (_, actor, image)| {
            // The first sample may have come from any thread, and before the process named itself.
            let name: Vec<u8> = std::fs::read(format!("/proc/{}/comm", image.local_pid)).unwrap_or_default();
            let name: &[u8] = name.strip_suffix(b"\n").unwrap_or(&name);
            actor.comm = std::array::from_fn(|at| name.get(at).copied().unwrap_or(0));
            process::is_current(image)
        });
        let mut bytes: FxHashMap<(u64, u32), u64> = FxHashMap::default();
        for (key, allocation) in self.allocations() {
            let sum: &mut u64 = bytes.entry((key.heap, allocation.stack as u32)).or_default();
            *sum = sum.saturating_add(allocation.bytes);
        }
        for ((heap, stack), bytes) in bytes {
            if let Some((source, actor, _)) = self.heaps.get(&heap) {
                self.sums.add(
                    source,
                    (actor, None),
                    &self.stacks.get_or_unknown(stack).user,
                    std::iter::empty(),
                    bytes,
                );
            }
        }
        if self.probed.is_empty() && context.selection.running().next().is_some() {
            context.output.warn(ALLOCATORS, "No process has an allocator that memleak can follow".into());
        }
        self.sums.write(context.params, context.output);
    }

    fn save(&self, _: &mut Saver<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn restore(&mut self, _: &mut Restorer<'_>) -> anyhow::Result<()> {
        anyhow::bail!("the allocations went with the earlier agent's probe")
    }
}
