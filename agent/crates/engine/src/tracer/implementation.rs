//! All that the tracer needs to run a gadget.

use std::time::Duration;

use tracelet_core::gadgets::{Gadget, Scope, Shape};
use tracelet_records::declared::Plan;
use tracelet_records::selection::Mode;

use super::{Handler, Setup, Testable, plain_events};
use crate::kernel::{Hook, Kernel, Plain, Probe, Recipe};
use crate::output::Decode;

/// Makes a run's handler.
pub type NewHandler = dyn Fn(&mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> + Sync;

/// The Linux side of a gadget.
pub struct Implementation {
    /// Its description.
    pub gadget: &'static Gadget,
    /// From [`probe_object!`](crate::probe_object).
    pub object: &'static [u8],
    /// What the object is to read, for a gadget that is declared.
    pub plan: Option<&'static Plain<Plan>>,
    /// Where the object's programs are attached, in this order.
    pub hooks: &'static [Hook],
    /// False for a probe that only fills maps, which spares the memory of the rings.
    pub uses_ring: bool,
    /// Whether its Traces share one loaded object, for which the probe must deliver to each seat.
    pub shares_programs: bool,
    /// Whether the probe records all by itself, so that it is worth keeping while no agent runs.
    pub outlives_agent: bool,
    /// Whether it takes stacks without being asked for `stack`.
    pub always_unwinds: bool,
    /// How long a run that writes no lines goes without a checkpoint. Its records stay in the kernel meanwhile.
    pub checkpoint_pause: Duration,
    /// Decodes a ring record that is one event by itself. Without it, records go to the handler.
    pub decode: Option<Decode>,
    /// Whether records go to the handler even so, which then passes them on.
    pub handler_reads_all: bool,
    /// What its probe can test of a `where`.
    pub testable: Testable,
    /// Called once the object is loaded, before its hooks are attached.
    pub handler: &'static NewHandler,
    /// The most that the handler keeps in the agent's memory, which is set aside when the run starts.
    pub handler_bytes: u64,
    /// The most that it saves in a checkpoint.
    pub saved_bytes: u64,
}

impl Implementation {
    /// The base of an implementation, with no probe and a handler that does nothing.
    pub const fn of(gadget: &'static Gadget) -> Self {
        const IDLE: &NewHandler = &|_| Ok(plain_events(|_, _| Ok(())));
        let uses_ring: bool =
            matches!(gadget.shape, Shape::Events | Shape::Policy) && !matches!(gadget.scope, Scope::Cluster);
        let is_lasting: bool = !matches!(gadget.shape, Shape::Snapshot) && !matches!(gadget.scope, Scope::Cluster);
        Self {
            gadget,
            object: &[],
            plan: None,
            hooks: &[],
            uses_ring,
            shares_programs: is_lasting,
            outlives_agent: is_lasting,
            always_unwinds: matches!(gadget.shape, Shape::Stacks),
            checkpoint_pause: Duration::from_secs(2),
            decode: None,
            handler_reads_all: false,
            testable: Testable::NOTHING,
            handler: IDLE,
            handler_bytes: 0,
            saved_bytes: 0,
        }
    }

    /// Loads it as the agent would, to see whether the kernel accepts it. Nothing is attached.
    pub fn try_loading(&self, kernel: &Kernel, mode: Mode) -> anyhow::Result<Probe> {
        let Self { object, plan, hooks, shares_programs: is_shared, .. } = *self;
        kernel.load_anew(Recipe { object, plan, hooks, mode, is_shared, unwinds: false })
    }
}
