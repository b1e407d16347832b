//! The CPU profiler. The probe counts raw stacks; several times a second they are named,
//! while their processes still live, and summed ([`stacks`]). `stop` writes the document.

mod stacks;

use std::time::Duration;

use stacks::Stacks;
use tracelet_core::gadgets::profile::{FREQUENCY, GADGET, KERNEL, USER};
use tracelet_core::output::profile::Format;
use tracelet_records::summary::{ProfileSettings, Stack, StackKey};

use super::draining;
use super::draining::Summary;
use super::table::{Row, Tally};
use crate::kernel::Hook;
use crate::output::{Restorer, Saver, Source};
use crate::symbols::{KernelSymbols, Programs, Request, UserSymbols, addresses};
use crate::tracer::{Context, Handler, Implementation, Setup};
use crate::{kernel, probe_object};

const PROGRAM: &str = "profile_sample";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("profile"),
    hooks: &[Hook::new(PROGRAM, &["cpu-clock"])],
    // Each Trace samples at its own frequency, and nothing runs between the samples.
    shares_programs: false,
    handler: &Profiler::start,
    // The stacks, the symbols of the kernel and of files, and the rows of undecided cgroups.
    handler_bytes: 64 << 20,
    saved_bytes: 10 << 20,
    ..Implementation::of(&GADGET)
};

impl Tally for Stack {
    type Key = StackKey;

    fn samples(&self) -> u64 {
        self.count
    }
}

struct Profiler {
    programs: Programs,
    kernel_symbols: Option<KernelSymbols>,
    user_symbols: UserSymbols,
    stacks: Stacks,
    resumed: bool,
}

impl Profiler {
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
        let profiler = Self {
            programs: Programs::of(setup.probe)?,
            kernel_symbols: None,
            user_symbols: UserSymbols::start()?,
            stacks: Stacks::default(),
            resumed: setup.resumed,
        };
        draining::handler(setup, profiler)
    }

    fn keep_timers(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        context.probe.keep_timers(PROGRAM, context.params.number(FREQUENCY))
    }
}

impl Summary for Profiler {
    type Value = Stack;

    /// The interval is short, so that most processes still exist when their stacks are named.
    const DRAIN_PERIOD: Duration = Duration::from_millis(250);

    fn add(&mut self, rows: Vec<Row<Stack>>, context: &mut Context<'_>) {
        let request = |row: &Row<Stack>| Request {
            container: row.source.container().clone(),
            image: row.value.image,
            program: self.programs.path(row.key.slot.cgroup, &row.value.image),
            addresses: addresses(&row.value.user).collect(),
        };
        let user_stacks = self.user_symbols.name(rows.iter().map(request).collect());
        if let Some(warning) = self.user_symbols.shortfall() {
            context.output.warn("user symbols", warning.into());
        }
        let nameless = KernelSymbols::default();
        for (row, user) in rows.iter().zip(user_stacks) {
            let kernel = self.kernel_symbols.as_ref().unwrap_or(&nameless).names(&row.value.kernel);
            self.stacks.add(&row.source, &row.value.actor, user.iter().map(|name| &**name), kernel, row.value.count);
        }
        context.output.summarise(self.stacks.kept(), self.stacks.omitted());
    }

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.resumed {
            super::warn_of_restart(context.output);
        }
        let (with_user, with_kernel) = (!context.params.flag(KERNEL), !context.params.flag(USER));
        if with_kernel && self.kernel_symbols.is_none() {
            match KernelSymbols::load() {
                Ok(symbols) => self.kernel_symbols = Some(symbols),
                Err(error) => context.output.warn("kernel symbols", format!("Kernel frames have no names: {error:#}")),
            }
        }
        let settings =
            ProfileSettings { user: with_user.into(), kernel: with_kernel.into(), pid_level: kernel::own_pid_level() };
        context.probe.write_settings(settings)?;
        self.keep_timers(context)
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        self.keep_timers(context).map(|()| false)
    }

    fn container_left(&mut self, source: &Source) {
        self.user_symbols.close_files_of(&source.container().id);
    }

    fn finish(&mut self, context: &mut Context<'_>) {
        let (budget, with_values) = (context.output.budget(), context.output.wants_values());
        let (document, omitted) = self.stacks.document(Format::of(context.params), budget, with_values);
        context.output.summarise(self.stacks.kept() - omitted, self.stacks.omitted() + omitted);
        context.output.document(document);
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        self.stacks.save(saver)
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.stacks, self.resumed) = (Stacks::restore(restorer)?, false);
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
    let mut stacks = Stacks::default();
    for stack in crate::gadgets::replay::each::<Stack>(records) {
        let names =
            |frames: &[u64]| -> Vec<String> { addresses(frames).map(|address| format!("f{address:x}")).collect() };
        let (user, kernel) = (names(&stack.user), names(&stack.kernel));
        let count: u64 = stack.count % (1 << 32);
        stacks.add(source, &stack.actor, user.iter().map(String::as_str), kernel.iter().map(String::as_str), count);
    }
    output.document(stacks.document(Format::of(params), output.budget(), output.wants_values()).0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outer_frames_are_looked_up_at_their_call() {
        assert_eq!(addresses(&[100, 200, 0, 7]).collect::<Vec<_>>(), [100, 199]);
    }
}
