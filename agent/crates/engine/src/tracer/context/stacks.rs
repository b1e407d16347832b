//! An event's stacks.

use rustc_hash::FxHashSet;
use tracelet_core::event::Event;
use tracelet_core::event::context::{KERNEL_STACK, USER_STACK};

use crate::kernel::Probe;
use crate::output::Subject;
use crate::stacks::{ById, Namer, Programs};

pub struct Stacks {
    by_id: ById,
    /// Events whose stack had been pushed out of the probe's map.
    missing: u64,
    is_unwound: bool,
}

impl Stacks {
    pub fn new(probe: &mut Probe, lineage: &mut Probe) -> anyhow::Result<Self> {
        let mut by_id = ById::start(probe, Some(Programs::of(lineage)?))?;
        // Read now, they do not hold up the first event until its process has ended.
        by_id.namer.kernel_symbols();
        Ok(Self { by_id, missing: 0, is_unwound: probe.unwinds() })
    }

    pub fn namer(&self) -> &Namer {
        &self.by_id.namer
    }

    pub fn tick(&mut self) {
        self.by_id.namer.collect_snapshots();
    }

    pub fn write(&mut self, subject: &Subject<'_>, event: &mut Event<'_>) {
        let id @ 1.. = subject.header.stack() else { return };
        if self.by_id.get(id).is_none() {
            if self.by_id.is_full() {
                self.by_id.keep_only(&FxHashSet::default());
            }
            self.by_id.learn([(id, subject.source.container(), subject.header.cgroup)]);
        }
        let Some(stack) = self.by_id.get(id) else { return self.missing += 1 };
        event.list(USER_STACK, stack.user()).list(KERNEL_STACK, stack.kernel());
    }

    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        let missing = format!("{} events have no stacks, because too many distinct ones were waiting", self.missing);
        let plain: &str = "User stacks follow only frame pointers until the Trace is started again";
        self.namer()
            .shortfalls()
            .chain((!self.is_unwound).then_some(plain))
            .map(String::from)
            .chain((self.missing > 0).then_some(missing))
    }
}
