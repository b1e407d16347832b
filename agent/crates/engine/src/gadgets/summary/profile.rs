//! The CPU profiler. The probe counts raw stacks; several times a second they are named, while their processes still
//! live, and summed. `stop` writes the document.

use std::time::Duration;

use tracelet_core::gadgets::profile::{FREQUENCY, GADGET, KERNEL, USER};
use tracelet_records::summary::{ProfileSettings, SampleKey, Samples};

use super::draining::{self, Summary};
use super::stack_sums::{self, StackSums};
use super::table::{Row, Tally};
use crate::kernel::Hook;
use crate::output::{Restorer, Saver, Source};
use crate::stacks::{Namer, Programs};
use crate::tracer::{Context, Handler, Implementation, Setup};
use crate::{kernel, probe_object};

const PROGRAM: &str = "profile_sample";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("profile"),
    hooks: &[Hook::new(PROGRAM, &["cpu-clock"])],
    // Each Trace samples at its own frequency, and nothing runs between the samples.
    shares_programs: false,
    handler: &Profiler::start,
    // Beside the sums: a batch of rows, and those of undecided cgroups.
    handler_bytes: stack_sums::HELD_BYTES + (8 << 20),
    saved_bytes: stack_sums::SAVED_BYTES + (4 << 20),
    ..Implementation::of(&GADGET)
};

impl Tally for Samples {
    type Key = SampleKey;

    fn samples(&self) -> u64 {
        self.count
    }
}

struct Profiler {
    namer: Namer,
    sums: StackSums,
    resumed: bool,
}

impl Profiler {
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
        setup.probe.add_stack_maps()?;
        let programs = Programs::of(setup.probe)?;
        let namer = Namer::start(setup.probe, Some(programs))?;
        draining::handler(setup, Self { namer, sums: StackSums::default(), resumed: setup.resumed })
    }

    fn keep_timers(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        context.probe.keep_timers(PROGRAM, context.params.number(FREQUENCY))
    }
}

impl Summary for Profiler {
    type Value = Samples;

    /// The interval is short, so that most processes still exist when their stacks are named.
    const DRAIN_PERIOD: Duration = Duration::from_millis(250);

    fn add(&mut self, rows: Vec<Row<Samples>>, context: &mut Context<'_>) {
        self.namer.collect_snapshots();
        let request =
            |row: &Row<Samples>| self.namer.request(row.source.container(), row.key.slot.cgroup, &row.value.stack);
        let requests = rows.iter().map(request).collect();
        let user_stacks = self.namer.name(requests);
        for (Row { source, value: Samples { count, actor, stack }, .. }, user) in rows.iter().zip(user_stacks) {
            self.sums.add(source, (actor, None), &user, self.namer.kernel_names(&stack.kernel).into_iter(), *count);
            self.sums.count_samples(*count);
        }
        self.sums.report(&self.namer, context.output);
    }

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.resumed {
            super::warn_of_restart(context.output);
        }
        let (with_user, with_kernel) = (!context.params.flag(KERNEL), !context.params.flag(USER));
        if with_kernel {
            // Read now, they do not hold up the first samples.
            self.namer.kernel_symbols();
        }
        let settings =
            ProfileSettings { user: with_user.into(), kernel: with_kernel.into(), pid_level: kernel::own_pid_level() };
        context.probe.write_settings(settings)?;
        self.keep_timers(context)
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        self.keep_timers(context).map(|()| false)
    }

    fn container_joined(&mut self, source: &Source) {
        self.namer.meet(source.container());
    }

    fn container_left(&mut self, source: &Source) {
        self.namer.close_files_of(&source.container().id);
    }

    fn finish(&mut self, context: &mut Context<'_>) {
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

/// Frames are named after their addresses.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(
    records: &[&[u8]],
    params: &tracelet_core::parameters::Params,
    source: &Source,
    output: &mut crate::output::Output,
) {
    let mut sums = StackSums::default();
    for Samples { count, actor, stack } in crate::gadgets::replay::each(records) {
        let names =
            |frames: &[u64]| Vec::from_iter(crate::symbols::addresses(frames).map(|at| format!("f{at:x}").into()));
        let user = crate::stacks::UserStack { frames: names(&stack.user), build_ids: Vec::new() };
        sums.add(source, (&actor, None), &user, names(&stack.kernel).iter().map(|name| &**name), count % (1 << 32));
        sums.count_samples(count % (1 << 32));
    }
    sums.write(params, output);
}
