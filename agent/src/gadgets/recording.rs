//! The part of a gadget that runs, and what the tracer gives it. Every call is on the run's own thread.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tracelet_records::Header;

use super::{Gadget, Operation, Params};
use crate::containers::{CgroupId, Selector};
use crate::kernel::Probe;
use crate::output::{Output, Source};

/// An error from any method ends the run, except from `configure` on an edit and from `operate`: there
/// it is the message for the user, and the run goes on.
pub trait Recorder {
    /// Applies `context.params`: before the hooks are attached, and again after each edit. Hooks never
    /// depend on parameters, so that an edit leaves no gap.
    fn configure(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// A ring record of a selected container. `record` starts with `header`.
    fn record(&mut self, gadget: &Gadget, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        match gadget.format {
            Some(format) => output.record(source, header.time, record, format),
            None => output.omit(1),
        }
    }

    /// About ten times a second, after the rings were read.
    fn tick(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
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

    /// After `stop`: whether its maps hold data of undecided cgroups, which is worth a short wait.
    fn is_waiting(&mut self, _context: &mut Context<'_>) -> anyhow::Result<bool> {
        Ok(false)
    }

    /// The hooks are detached and the rings are empty: write what is left.
    fn finish(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Ended,
    Deselected,
}

/// What a recorder is built from.
pub struct Setup<'a> {
    pub probe: &'a mut Probe,
    pub node: &'a NodeContext,
    /// The namespace that confines a Trace outside the admin namespaces.
    pub tenant: Option<&'a str>,
    /// Whether the run goes on after an agent restart, so that what it records has a gap.
    pub resumed: bool,
}

pub struct Context<'a> {
    pub probe: &'a mut Probe,
    pub output: &'a mut Output,
    pub params: &'a Params,
    pub selector: &'a Selector,
    pub selection: &'a crate::tracer::Selection,
}

impl<'a> Context<'a> {
    /// Whose a cgroup in a map key is.
    pub fn attribute(&self, cgroup: CgroupId) -> Attribution<'a> {
        self.selection.attribute(cgroup)
    }

    /// For data that cannot wait: the selected container, or `None` after counting `events` if need be.
    pub fn attribute_now(&mut self, cgroup: CgroupId, events: u64) -> Option<&'a Source> {
        match self.attribute(cgroup) {
            Attribution::Selected(source) => return Some(source),
            Attribution::Undecided | Attribution::Unknown => self.output.leave_unattributed(events),
            Attribution::Rejected => {}
        }
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Attribution<'a> {
    Selected(&'a Source),
    /// Not this Trace's: drop it without a count.
    Rejected,
    /// Keep it and ask again later.
    Undecided,
    /// It will not be known: count it as unattributed.
    Unknown,
}

/// What every run on a node shares.
#[derive(Clone, Default)]
pub struct NodeContext {
    /// Empty in standalone mode.
    pub name: String,
    /// Where the node's cgroups are mounted.
    pub cgroup_root: PathBuf,
    pub peers: Option<Arc<dyn PeerLookup>>,
    pub objects: Option<Arc<dyn super::cluster::ObjectSource>>,
}

/// Names the pod or Service behind an address.
pub trait PeerLookup: Send + Sync {
    /// Never blocks: `Pending` starts a look-up, so ask again later.
    fn peer(&self, address: IpAddr) -> std::task::Poll<Option<Arc<Peer>>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub kind: PeerKind,
    pub namespace: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    /// A Service's pod selector.
    pub selector: BTreeMap<String, String>,
    /// A Service's target ports, each a number or a name, by protocol (`TCP`, `UDP`) and port.
    pub target_ports: BTreeMap<(String, u16), String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerKind {
    Pod,
    Service,
}

/// The recorder of a gadget whose records are events by themselves. `configure` passes the parameters
/// to the probe.
pub fn plain_events(configure: fn(&mut Probe, &Params) -> anyhow::Result<()>) -> Box<dyn Recorder> {
    struct PlainEvents(fn(&mut Probe, &Params) -> anyhow::Result<()>);

    impl Recorder for PlainEvents {
        fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
            (self.0)(context.probe, context.params)
        }
    }
    Box::new(PlainEvents(configure))
}
