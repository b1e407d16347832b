//! Outstanding allocations by stack. The probe keeps the sampled ones, and the agent sums them as the run ends.

mod allocators;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use allocators::{ALLOCATED, FREE};
use anyhow::ensure;
use aya::maps::{HashMap, MapData};
use rustc_hash::{FxHashMap, FxHashSet};
use tracelet_core::gadgets::memleak::{GADGET, SAMPLE};
use tracelet_records::memory::{ALLOCATIONS, Allocation, AllocationKey, LeakSettings, Site, SiteKey, heap};
use tracelet_records::stack::Image;
use tracelet_records::summary::Actor;

use super::draining::{self, Summary};
use super::stack_sums::{self, StackSums};
use super::table::{Row, Tally};
use crate::gadgets::uprobes::Uprobes;
use crate::kernel::{Hook, Plain, uprobe, without_preemption};
use crate::output::{Restorer, Saver, Source};
use crate::probe_object;
use crate::stacks::{ById, NAMED_BYTES};
use crate::symbols::process;
use crate::tracer::{Context, Handler, Implementation, Setup};

/// How often the allocations of processes that have ended are removed, which takes a look at all allocations.
const SWEEP_PERIOD: Duration = Duration::from_secs(10);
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

struct Leaks {
    stacks: ById,
    outstanding: HashMap<MapData, Plain<AllocationKey>, Plain<Allocation>>,
    /// The processes that have had a sample.
    heaps: FxHashMap<u64, (Source, Actor, Image)>,
    uprobes: Uprobes,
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
            uprobes: Uprobes::start(&allocators::TARGET)?,
            swept: Instant::now(),
            sums: StackSums::default(),
            resumed: setup.resumed,
        };
        draining::handler(setup, leaks)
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
        self.uprobes.tick(context);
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
        self.uprobes.container_joined(source);
    }

    fn container_left(&mut self, source: &Source) {
        self.stacks.namer.close_files_of(&source.container().id);
        self.uprobes.container_left(source);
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
        if self.uprobes.is_empty() && context.selection.running().next().is_some() {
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
