//! The fields that `ancestry` and `stack` add to an event.

mod accounts;
mod ancestry;
mod stacks;

pub(super) use ancestry::Ancestry;
pub(super) use stacks::Stacks;
use tracelet_core::event::Event;
use tracelet_core::gadgets::Query;
use tracelet_records::selection::Mode;

use crate::kernel::{Hook, Kernel, Probe, Recipe};
use crate::output::{Enricher, Source, Subject};

const FIND_PROCESSES: &str = "find_processes";

/// The probe that follows where each process came from, and where its program lies. All Traces share it.
pub const LINEAGE: (&[u8], &[Hook]) = (
    crate::probe_object!("lineage"),
    // What removes an entry is attached before what makes one.
    &[
        Hook::new("process_freed", &["sched_process_free"]),
        Hook::new("program_replaced", &["setup_new_exec"]),
        Hook::new("process_forked", &["sched_process_fork"]),
        Hook::new(FIND_PROCESSES, &["task"]),
    ],
);

pub(super) fn needs_lineage(query: &Query) -> bool {
    query.ancestry.is_some() || query.has_stack
}

/// Takes a seat in the [`LINEAGE`] probe, unless an earlier agent has `left` one.
pub(super) fn follow_lineage(kernel: &Kernel, is_shared: bool, left: Option<Probe>) -> anyhow::Result<Probe> {
    let mode = Mode { node_pid_level: crate::kernel::own_pid_level(), ..Mode::default() };
    let start =
        kernel.begin_start(Recipe { object: LINEAGE.0, plan: None, hooks: LINEAGE.1, mode, is_shared, unwinds: false });
    let mut probe: Probe = left.filter(Probe::is_readable).map_or_else(|| start.probe(), Ok)?;
    if let Err(refusal) = probe.attach() {
        probe = start.instead_of(probe.build(), refusal)?;
        probe.attach()?;
    }
    probe.seat().inspect(|seat| seat.renew_lease());
    probe.iterate(FIND_PROCESSES)?;
    start.finish(&probe);
    Ok(probe)
}

pub(super) struct EventContext {
    pub ancestry: Option<Ancestry>,
    pub stacks: Option<Stacks>,
}

impl Enricher for EventContext {
    fn enrich(&mut self, subject: &Subject<'_>, event: &mut Event<'_>) {
        self.ancestry.iter_mut().for_each(|ancestry| ancestry.write(subject, event));
        self.stacks.iter_mut().for_each(|stacks| stacks.write(subject, event));
    }

    fn meet(&mut self, source: &Source) {
        self.stacks.iter().for_each(|stacks| stacks.namer().meet(source.container()));
    }

    fn forget(&mut self, source: &Source) {
        self.stacks.iter().for_each(|stacks| stacks.namer().close_files_of(&source.container().id));
    }

    fn tick(&mut self) {
        self.stacks.iter_mut().for_each(Stacks::tick);
    }

    fn shortfall(&self) -> Option<String> {
        let of_stacks = self.stacks.iter().flat_map(Stacks::shortfalls);
        let all: Vec<String> = self.ancestry.iter().flat_map(Ancestry::shortfalls).chain(of_stacks).collect();
        (!all.is_empty()).then(|| all.join("; "))
    }
}
