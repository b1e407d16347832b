//! Everything that a reconciler does to the world.

use std::time::Instant;

use jiff::Timestamp;
use serde_json::Value;
use tracelet_core::api::Trace;
use tracelet_core::apiserver::Failure;
use tracelet_core::gadgets::Operation;
use tracelet_core::parameters::Params;
use tracelet_engine::output::{Earlier, Report, Resource};
use tracelet_engine::tracer::{Continuity, RunError, Suspended};

use super::events::KubeEvent;
use super::plan::Plan;

/// Deadlines are stored, so they follow the wall clock. Pacing and retries follow the steady one.
#[derive(Clone, Copy)]
pub struct Now {
    pub wall: Timestamp,
    pub steady: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Metadata,
    Status,
}

pub enum StartError {
    /// A limit on running Traces is reached.
    NoRoom(String),
    Failed(String),
}

/// One Trace's view of the API server and the tracer. It owns the Trace's run, if there is one.
pub trait Effects {
    fn now(&self) -> Now;
    /// How many runs share the node's budget for status refreshes.
    fn runs_on_node(&self) -> usize;
    fn publish_event(&mut self, trace: &Trace, event: KubeEvent);

    async fn get(&mut self) -> Result<Trace, Failure>;
    async fn patch(&mut self, part: Part, patch: Value) -> Result<Trace, Failure>;
    /// Deletes the Trace if it is still exactly `trace`.
    async fn delete(&mut self, trace: &Trace) -> Result<(), Failure>;
    async fn resolve_kind(&mut self, kind: &str) -> Result<String, String>;
    /// Creates the object unless it exists for the same `operation` and container.
    async fn create(&mut self, trace: &Trace, pending: &PendingResource) -> Result<(), Failure>;

    /// Makes the Trace's stream exist, until it is closed.
    fn open_stream(&mut self, trace: &Trace);
    fn close_stream(&mut self);
    /// Whether it is this Trace's turn to load probes. It joins the node's queue if it is not in it yet, and the turn
    /// ends with the next `start` or `collect`.
    fn take_turn(&mut self) -> bool;
    fn leave_queue(&mut self);
    async fn start(&mut self, plan: &Plan, earlier: Option<Earlier>) -> Result<Continuity, StartError>;
    /// Whether a report could differ from the last one.
    fn has_unreported(&self) -> bool;
    async fn update(&mut self, plan: &Plan) -> Result<(), RunError>;
    async fn report(&mut self) -> Result<Report, RunError>;
    async fn operate(&mut self, operation: Operation, params: Params) -> Result<Report, RunError>;
    /// Nothing is attached afterwards, whatever it returns.
    async fn stop(&mut self) -> Result<Report, RunError>;
    /// For an agent that is stopping: like `stop`, unless the run can go on recording for the next.
    async fn suspend(&mut self) -> Result<Suspended, RunError>;
    /// Whether the node keeps a run of this Trace for the time between two agents.
    fn is_kept(&self) -> bool;
    /// Removes that, when no run is going on.
    async fn forget(&mut self);
    async fn collect(&mut self, plan: &Plan) -> Result<Report, RunError>;
    /// Whether the Trace `<namespace>/<name>` is running this plan's gadget here.
    fn can_help(&self, plan: &Plan, target: &str) -> bool;
    /// Carries out an operation on that Trace's run, and publishes the result on this one's stream.
    async fn help(&mut self, plan: &Plan, target: &str, operation: Operation) -> Result<Report, RunError>;
}

/// An object that a run has asked for.
pub struct PendingResource {
    pub resource: Resource,
    /// The number of the operation that asked. `None` when a container's end did.
    pub operation: Option<u64>,
    /// The run's `spec.output`.
    pub output: Option<String>,
    pub tenant: bool,
}
