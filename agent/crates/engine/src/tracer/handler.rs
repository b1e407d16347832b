//! The part of a gadget that runs, and what the tracer gives it. Every call is on the run's own thread.

use std::time::Duration;

use tracelet_core::containers::Selector;
use tracelet_core::gadgets::Operation;
use tracelet_core::parameters::Params;
use tracelet_records::Header;

use super::{Attribution, NodeContext, Selection};
use crate::containers::CgroupId;
use crate::kernel::Probe;
use crate::output::{Output, Restorer, Saver, Source};

/// An error from any method ends the run, except from `configure` on an edit and from `operate`: there
/// it is the message for the user, and the run goes on.
pub trait Handler {
    /// Applies `context.params`: before the hooks are attached, and again after each edit. Hooks never
    /// depend on parameters, so that an edit leaves no gap.
    fn configure(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// The hooks are attached, and the run is about to be reported as started.
    fn begin(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// A ring record of a selected container, for a gadget without a decoder. `record` starts with `header`.
    fn record(&mut self, _source: &Source, _header: &Header, _record: &[u8], output: &mut Output) {
        output.omit(1);
    }

    /// Called after the rings were read: about ten times a second, or as seldom as [`Self::idle_for`] allows.
    fn tick(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// How long it can do without a tick, as long as no record arrives and no container comes or goes.
    fn idle_for(&self) -> Duration {
        Duration::ZERO
    }

    /// A container now matches; also called at the start for those that run already.
    fn container_joined(&mut self, _source: &Source, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// A container has ended or no longer matches. Its cgroups are still attributed to it during this call.
    fn container_left(&mut self, _source: &Source, _why: Departure, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// `generate`, `collect` or `delete`, with that operation's parameters in `context.params`.
    fn operate(&mut self, operation: Operation, _context: &mut Context<'_>) -> anyhow::Result<()> {
        anyhow::bail!("Unsupported operation \"{operation}\"")
    }

    /// The last moment at which the probe records.
    fn stop(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// After `stop`: whether its maps hold data of undecided cgroups, which is worth a short wait.
    fn is_waiting(&mut self, _context: &mut Context<'_>) -> anyhow::Result<bool> {
        Ok(false)
    }

    /// The hooks are detached and the rings are empty: write what is left.
    fn finish(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// Saves what the next agent's handler could not learn from the records and maps that are still in the kernel.
    fn save(&self, _saver: &mut Saver<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// Reads that back, before [`Self::configure`]. Running containers then join again. After an error the handler is
    /// replaced by a new one.
    fn restore(&mut self, _restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// How many map entries it has read, and will remove in [`Self::release`].
    fn unreleased(&self) -> usize {
        0
    }

    /// All that it has done so far is saved, so the kernel's copy can go.
    fn release(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// Why a container is no longer traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// The container has ended.
    Ended,
    /// The container no longer matches the filter.
    Deselected,
}

/// What a handler is built from.
pub struct Setup<'a> {
    /// The run's probe, which records nothing yet unless an earlier agent left it.
    pub probe: &'a mut Probe,
    /// What the node offers to every run.
    pub node: &'a NodeContext,
    /// The namespace that confines a Trace outside the admin namespaces.
    pub tenant: Option<&'a str>,
    /// Whether the run goes on after an agent restart that has left a gap in what it records.
    pub resumed: bool,
}

/// What a handler works with during one call.
pub struct Context<'a> {
    /// The run's programs and maps.
    pub probe: &'a mut Probe,
    /// Where its results go.
    pub output: &'a mut Output,
    /// The run's parameters, or those of the operation that is being carried out.
    pub params: &'a Params,
    /// The Trace's filter.
    pub selector: &'a Selector,
    /// The containers that match it now.
    pub selection: &'a Selection,
}

impl<'a> Context<'a> {
    /// Says what to do with a map entry of this cgroup.
    pub fn attribute(&self, cgroup: CgroupId) -> Attribution<'a> {
        self.selection.attribute(cgroup)
    }

    /// For data that cannot wait: the selected container, or `None` after counting `events` if need be.
    pub fn attribute_now(&mut self, cgroup: CgroupId, events: u64) -> Option<&'a Source> {
        self.selection.attribute_now(cgroup, events, self.output)
    }
}

/// The handler of a gadget whose records are events by themselves. `configure` passes the parameters
/// to the probe.
pub fn plain_events(configure: fn(&mut Probe, &Params) -> anyhow::Result<()>) -> Box<dyn Handler> {
    struct PlainEvents(fn(&mut Probe, &Params) -> anyhow::Result<()>);

    impl Handler for PlainEvents {
        fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
            (self.0)(context.probe, context.params)
        }

        fn idle_for(&self) -> Duration {
            Duration::MAX
        }
    }
    Box::new(PlainEvents(configure))
}
