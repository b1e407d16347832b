//! What a gadget is, as data.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::declared::Declared;
use crate::event::{Field, common};
use crate::output::{Merge, Merged};
use crate::parameters::{Parameter, Params};

/// What a user asks for through the operation annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Begins a run.
    Start,
    /// Ends the run, and writes its final result.
    Stop,
    /// Writes a policy from what the run has recorded so far.
    Generate,
    /// Takes a snapshot, or reads a recording.
    Collect,
    /// Frees a recording.
    Delete,
}

impl Operation {
    /// Every operation.
    pub const ALL: [Self; 5] = [Self::Start, Self::Stop, Self::Generate, Self::Collect, Self::Delete];

    /// Its name, as the annotation has it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Generate => "generate",
            Self::Collect => "collect",
            Self::Delete => "delete",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for Operation {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        Self::ALL.into_iter().find(|operation| operation.as_str() == text).ok_or(())
    }
}

/// Where a run's results go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OutputMode {
    /// To `status.output`.
    #[default]
    Status,
    /// To a stream that is read through the agent's pod.
    Stream,
    /// To a file on the node.
    File,
    /// To a Kubernetes object that the gadget creates.
    ExternalResource,
}

impl fmt::Display for OutputMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// What a filter selects for this gadget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The matching containers.
    Container,
    /// Every container of a pod that has a matching one.
    Pod,
    /// The whole node, whatever the filter. For admin namespaces only.
    Node,
    /// The whole cluster, from one place. For admin namespaces only.
    Cluster,
}

/// The form of a gadget's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One line for each event.
    Events,
    /// One line for each interval: `{"stats":[...]}`.
    Top,
    /// One document, written when the run stops.
    Histogram,
    /// A profile, written when the run stops.
    Stacks,
    /// An array, written by `collect`.
    Snapshot,
    /// A document, written by `generate`.
    Policy,
    /// A list of recorded containers; `collect` gives their events.
    Recorder,
}

impl Shape {
    /// Whether `stop` leads to `Completed` rather than `Stopped`.
    pub const fn completes(self) -> bool {
        matches!(self, Self::Histogram | Self::Stacks)
    }

    /// Whether the output is JSON Lines that grow while the run goes on.
    pub const fn is_lines(self) -> bool {
        matches!(self, Self::Events | Self::Top)
    }
}

/// A check of the parameters as a whole, before each is parsed. It is given `None` for a Trace without any.
pub type Precheck = fn(given: Option<&BTreeMap<String, String>>) -> Result<(), String>;

/// A gadget's description: what it is called, what it takes and what it writes.
pub struct Gadget {
    /// The value of `spec.gadget`.
    pub name: &'static str,
    /// One sentence.
    pub summary: &'static str,
    /// Markdown for the reference page: limits, costs, what a field does not say.
    pub notes: &'static str,
    /// The operations that it takes.
    pub operations: &'static [Operation],
    /// The output modes that it supports.
    pub output_modes: &'static [OutputMode],
    /// What a filter selects.
    pub scope: Scope,
    /// The form of its output.
    pub shape: Shape,
    /// Its own parameters. Its shape, scope and fields decide which of the common ones it takes too.
    pub parameters: &'static [Parameter],
    /// A check that runs before the parameters are parsed one by one.
    pub precheck: Option<Precheck>,
    /// The parameter by which a helper Trace names the Trace that its operation is for.
    pub helper_parameter: Option<&'static str>,
    /// The fields of its events or rows, apart from those that name the container.
    pub fields: &'static [Field],
    /// The fields of the items in its lists of objects.
    pub item_fields: &'static [Field],
    /// The field that holds the id of an event's process, if it is among its fields.
    pub process: Field,
    /// Whether a stack leads to each of its events.
    pub has_stacks: bool,
    /// Whether `redact` is on unless a Trace turns it off.
    pub redacts_by_default: bool,
    /// What precedes the cause when it cannot start.
    pub start_failure: &'static str,
    /// How the outputs of several nodes are joined.
    pub merge: Merge,
    /// Set for a CustomGadget.
    pub declared: Option<&'static Declared>,
}

impl Gadget {
    /// The base of a gadget that reports each ring record as one event. Others override what differs.
    pub const EVENTS: Self = Self {
        name: "",
        summary: "",
        notes: "",
        operations: &[Operation::Start, Operation::Stop],
        output_modes: &[OutputMode::Status, OutputMode::Stream, OutputMode::File],
        scope: Scope::Container,
        shape: Shape::Events,
        parameters: &[],
        precheck: None,
        helper_parameter: None,
        fields: &[],
        item_fields: &[],
        process: common::PID.field(),
        has_stacks: true,
        redacts_by_default: false,
        start_failure: "failed to create tracer",
        merge: Merge::Events,
        declared: None,
    };

    /// The base of a gadget that answers `collect` with an array.
    pub const SNAPSHOT: Self = Self {
        operations: &[Operation::Collect],
        output_modes: &[OutputMode::Status],
        shape: Shape::Snapshot,
        merge: Merge::Arrays,
        ..Self::EVENTS
    };

    /// Joins the outputs of several nodes into one of at most `budget` stored bytes.
    pub fn merged(&self, outputs: &[&str], params: &Params, budget: usize) -> Merged {
        self.merge_with(params).all(outputs, params, budget)
    }

    /// A parameter's key as the gadget spells it. One that the gadget lacks is only trimmed.
    pub fn parameter_key<'a>(&self, typed: &'a str) -> &'a str {
        self.all_parameters().find(|parameter| parameter.is_called(typed)).map_or(typed.trim(), |known| known.key)
    }

    /// What begins a run, or takes a snapshot.
    pub fn first_operation(&self) -> Operation {
        if self.operations.contains(&Operation::Start) { Operation::Start } else { Operation::Collect }
    }

    /// The error is the Trace API's message for the first invalid value.
    pub fn parse_parameters(&self, given: Option<&BTreeMap<String, String>>) -> Result<Params, String> {
        self.precheck.map_or(Ok(()), |check| check(given))?;
        self.parse_some_parameters(given.unwrap_or(&BTreeMap::new()))
    }

    /// For defaults, which need not be complete: each key must exist, and its value be valid.
    pub fn check_some_parameters(&self, given: &BTreeMap<String, String>) -> Result<(), String> {
        let params: Params = self.parse_some_parameters(given)?;
        let unknown = params.warnings().iter().find(|warning| warning.contains(" is ignored"));
        unknown.map_or(Ok(()), |unknown| Err(unknown.replace(" is ignored", "")))
    }
}

impl fmt::Debug for Gadget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Gadget {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.declared.map(|it| &it.outline) == other.declared.map(|it| &it.outline)
    }
}

impl Eq for Gadget {}
