//! Blocked time by stack. The probe adds each wait as it ends, and the agent those that never did.

use std::time::Duration;

use aya::maps::{HashMap, MapData};
use tracelet_core::gadgets::offcpu::GADGET;
use tracelet_core::gadgets::walltime::STATES;
use tracelet_records::schedule::{Asleep, Blocked, RUNNING, THREADS, WaitKey, Waited};
use tracelet_records::summary::Actor;
use zerocopy::FromBytes as _;

use super::draining::{self, Summary};
use super::stack_sums::{self, StackSums};
use super::table::{Row, Tally};
use crate::kernel::{Hook, Plain, clock, without_preemption};
use crate::output::{Restorer, Saver, Source};
use crate::probe_object;
use crate::stacks::{ById, NAMED_BYTES, Request};
use crate::tracer::{Attribution, Context, Handler, Implementation, Setup};

const FIND_SLEEPERS: &str = "find_sleepers";
/// How many threads' memory is read in one turn, which must end before the helper is given up on.
const SLEEPERS_PER_TURN: usize = 128;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("offcpu"),
    // What ends a wait is attached before what begins it.
    hooks: &[
        Hook::new("woken", &["sched_wakeup"]),
        Hook::new("waking", &["sched_waking"]),
        Hook::new("switching", &["sched_switch"]),
        Hook::new(FIND_SLEEPERS, &["task"]),
    ],
    shares_programs: false,
    handler: &OffCpu::start,
    // The last is for the rows of undecided cgroups.
    handler_bytes: stack_sums::HELD_BYTES + NAMED_BYTES + (4 << 20),
    saved_bytes: stack_sums::SAVED_BYTES + (4 << 20),
    ..Implementation::of(&GADGET)
};

impl Tally for Waited {
    type Key = WaitKey;

    fn samples(&self) -> u64 {
        self.waits
    }
}

struct OffCpu {
    stacks: ById,
    threads: HashMap<MapData, u32, Plain<Blocked>>,
    sums: StackSums,
    has_newcomers: bool,
    stopped_at: u64,
    resumed: bool,
}

fn still_blocked(threads: &HashMap<MapData, u32, Plain<Blocked>>) -> impl Iterator<Item = Blocked> {
    let ids =
        threads.keys().take(2 * THREADS as usize).filter_map(Result::ok).collect::<std::collections::BTreeSet<u32>>();
    let threads = ids.into_iter().filter_map(|tid| without_preemption(|| threads.get(&tid, 0)).ok());
    threads.map(|Plain(thread)| thread).filter(|thread| thread.activity.state != RUNNING)
}

impl OffCpu {
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
        let (mut stacks, threads) = (ById::start(setup.probe, None)?, setup.probe.take_map("THREADS_SEEN")?);
        // Read now, they do not hold up the first stacks.
        stacks.namer.kernel_symbols();
        let sums = StackSums::default();
        draining::handler(
            setup,
            Self { stacks, threads, sums, has_newcomers: true, stopped_at: 0, resumed: setup.resumed },
        )
    }

    fn name_sleepers(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        for batch in context.probe.iterate(FIND_SLEEPERS)?.chunks(SLEEPERS_PER_TURN * size_of::<Asleep>()) {
            let request = |asleep: Asleep| {
                let Attribution::Selected(source) = context.attribute(asleep.cgroup) else { return None };
                let registers = if asleep.is_native == 0 { [0; _] } else { asleep.registers };
                let request = Request::of_blocked(source.container(), asleep.image, registers, asleep.thread_pointer);
                Some((asleep.stack as u32, request, asleep.kernel.into()))
            };
            let sleepers = batch.chunks_exact(size_of::<Asleep>()).flat_map(Asleep::read_from_bytes);
            self.stacks
                .add(sleepers.filter(|it| self.stacks.get(it.stack as u32).is_none()).filter_map(request).collect());
        }
        Ok(())
    }

    fn add_wait(&mut self, source: &Source, actor: &Actor, (stack, state): (u32, u32), waited: Waited) {
        let (state, stack) = (STATES[state as usize % STATES.len()].field().key, self.stacks.get_or_unknown(stack));
        self.sums.add(source, (actor, Some(state)), &stack.user, stack.kernel(), waited.nanoseconds.div_ceil(1000));
        self.sums.count_samples(waited.waits);
    }
}

impl Summary for OffCpu {
    type Value = Waited;

    /// The interval is short, so that most processes still exist when their stacks are named.
    const DRAIN_PERIOD: Duration = Duration::from_millis(250);

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.resumed {
            super::warn_of_restart(context.output);
        }
        Ok(())
    }

    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.tick(context).map(drop)
    }

    fn add(&mut self, rows: Vec<Row<Waited>>, context: &mut Context<'_>) {
        self.stacks.namer.collect_snapshots();
        self.stacks.learn(rows.iter().map(|row| (row.key.stack, row.source.container(), row.key.slot.cgroup)));
        for Row { source, key, value } in rows.into_iter().filter(|row| row.value.waits > 0) {
            self.add_wait(&source, &key.actor, (key.stack, key.state), value);
        }
        self.sums.report(&self.stacks.namer, context.output);
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        if self.stacks.is_full() {
            self.stacks.keep_only(&still_blocked(&self.threads).map(|thread| thread.stack as u32).collect());
        }
        if std::mem::take(&mut self.has_newcomers) {
            self.name_sleepers(context)?;
        }
        Ok(false)
    }

    fn container_joined(&mut self, source: &Source) {
        self.stacks.namer.meet(source.container());
        self.has_newcomers = true;
    }

    fn container_left(&mut self, source: &Source) {
        self.stacks.namer.close_files_of(&source.container().id);
    }

    fn stop(&mut self) {
        self.stopped_at = clock::since_boot();
    }

    fn finish(&mut self, context: &mut Context<'_>) {
        for Blocked { activity, cgroup, actor, stack } in Vec::from_iter(still_blocked(&self.threads)) {
            if let Attribution::Selected(source) = context.attribute(cgroup) {
                self.stacks.learn([(stack as u32, source.container(), cgroup)]);
                let waited = Waited { waits: 1, nanoseconds: self.stopped_at.saturating_sub(activity.since) };
                self.add_wait(source, &actor, (stack as u32, activity.state), waited);
                context.output.see(1);
            }
        }
        self.sums.report(&self.stacks.namer, context.output);
        self.sums.write(context.params, context.output);
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&self.sums)
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.sums, self.resumed) = (restorer.take()?, false);
        Ok(())
    }
}
