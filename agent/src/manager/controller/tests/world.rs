//! Simulated [`Effects`], which fail on demand and check the rules that must hold at every write.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tracelet_core::api::{Counts, Trace, TraceStatus};
use tracelet_core::apiserver::Failure;
use tracelet_core::gadgets::Operation;
use tracelet_core::parameters::Params;
use tracelet_engine::output::{Earlier, Report};
use tracelet_engine::tracer::{Continuity, RunError, Suspended};

use crate::manager::controller::effects::{Effects, Now, Part, PendingResource, StartError};
use crate::manager::controller::events::KubeEvent;
use crate::manager::controller::plan::Plan;

pub const OTHER_FINALIZER: &str = "example.com/backup";

/// What happens to the next request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Dropped,
    /// It takes effect, but its answer never arrives.
    Unanswered,
    TooLarge,
}

pub struct World {
    pub now: Now,
    pub stored: Value,
    pub faults: VecDeque<Fault>,
    pub api_is_away: bool,
    pub writes: usize,
    pub expired: bool,
    pub run: Option<FakeRun>,
    /// Whether the node has a bpffs.
    pub can_keep: bool,
    /// How many events the run that it keeps has seen.
    pub kept: Option<u64>,
    pub failing_starts: usize,
    /// The newest operation that has taken effect in this agent's life.
    pub carried_out: u64,
    pub reports: usize,
    /// Whether other Traces hold the turn to start.
    pub others_are_starting: bool,
    pub is_in_queue: bool,
    pub events: Vec<&'static str>,
}

pub struct FakeRun {
    pub plan: Plan,
    pub seen: u64,
    pub bytes_per_event: usize,
    pub broken: bool,
    reported: u64,
}

pub fn merge(target: &mut Value, patch: Value) {
    let Value::Object(patch) = patch else {
        return *target = patch;
    };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in patch {
        match value {
            Value::Null => drop(target.as_object_mut().unwrap().remove(&key)),
            value => merge(&mut target[&key], value),
        }
    }
}

impl World {
    pub fn trace(&self) -> Trace {
        serde_json::from_value(self.stored.clone()).unwrap()
    }

    pub fn advance(&mut self, by: Duration) {
        self.now = Now { wall: self.now.wall + by, steady: self.now.steady + by };
    }

    /// Stores a change as the API server does.
    pub fn store(&mut self, patch: Value) {
        let before = self.trace();
        merge(&mut self.stored, patch);
        let after = self.trace();
        if after != before {
            let version: u64 = before.metadata.resource_version.unwrap().parse().unwrap();
            let generation = before.metadata.generation.unwrap() + i64::from(before.spec != after.spec);
            let metadata = json!({"resourceVersion": (version + 1).to_string(), "generation": generation});
            merge(&mut self.stored["metadata"], metadata);
        }
    }

    fn request<T>(&mut self, serve: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        let unavailable = || Failure::Unavailable("connection reset".into());
        if self.api_is_away {
            return Err(unavailable());
        }
        match self.faults.pop_front() {
            None => serve(self),
            Some(Fault::Dropped) => Err(unavailable()),
            Some(Fault::Unanswered) => serve(self).and(Err(unavailable())),
            Some(Fault::TooLarge) => Err(Failure::TooLarge),
        }
    }

    fn apply(&mut self, part: Part, patch: Value) -> Result<Trace, Failure> {
        if patch["metadata"]["resourceVersion"] != self.stored["metadata"]["resourceVersion"] {
            return Err(Failure::Conflict);
        }
        let section = if part == Part::Status { "status" } else { "metadata" };
        let before = self.trace();
        self.store(json!({ section: patch[section] }));
        self.writes += 1;
        let after = self.trace();
        check_write(&before, &after);
        Ok(after)
    }

    fn take_effect(&mut self, plan: &Plan) {
        if !plan.spec.auto && self.stored["spec"]["runMode"] != "Auto" {
            let operation = self.trace().accepted_operation().map_or(0, |operation| operation.count);
            let unasked = operation <= self.carried_out || self.trace().pending_operation().is_none();
            assert!(!unasked, "operation {operation} took effect twice");
            self.carried_out = operation;
        }
    }
}

fn check_write(before: &Trace, after: &Trace) {
    let has_other = |trace: &Trace| trace.metadata.finalizers.iter().flatten().any(|name| name == OTHER_FINALIZER);
    assert_eq!(has_other(before), has_other(after), "another's finalizer was changed");

    if after.accepted_operation() == before.accepted_operation() {
        assert_eq!(before.requested_operation(), after.requested_operation(), "a request was erased");
    } else {
        let accepted = after.accepted_operation().unwrap();
        assert_eq!(before.pending_operation(), None, "an accepted operation was overwritten");
        assert_eq!(Some(accepted.name.as_str()), before.requested_operation());
    }

    let (old, new) = (before.status.clone().unwrap_or_default(), after.status.clone().unwrap_or_default());
    if new.acknowledged() != old.acknowledged() {
        let (last, pending) = (new.last_operation.clone().unwrap(), before.pending_operation().unwrap());
        assert_eq!((last.count, &last.name), (old.acknowledged() + 1, &pending.name));
    }
    let seen = |status: &TraceStatus| status.events.map_or(0, |events| events.seen);
    assert!(old.started_at != new.started_at || seen(&old) <= seen(&new), "a run's count fell");
}

#[derive(Clone)]
pub struct Fake(pub Rc<RefCell<World>>);

impl Effects for Fake {
    fn now(&self) -> Now {
        self.0.borrow().now
    }

    fn runs_on_node(&self) -> usize {
        1
    }

    fn publish_event(&mut self, _: &Trace, event: KubeEvent) {
        self.0.borrow_mut().events.push(event.reason);
    }

    async fn get(&mut self) -> Result<Trace, Failure> {
        self.0.borrow_mut().request(|world| Ok(world.trace()))
    }

    async fn patch(&mut self, part: Part, patch: Value) -> Result<Trace, Failure> {
        self.0.borrow_mut().request(|world| world.apply(part, patch))
    }

    async fn delete(&mut self, trace: &Trace) -> Result<(), Failure> {
        self.0.borrow_mut().request(|world| {
            world.expired = world.trace().metadata.resource_version == trace.metadata.resource_version;
            world.expired.then_some(()).ok_or(Failure::Conflict)
        })
    }

    async fn resolve_kind(&mut self, kind: &str) -> Result<String, String> {
        (kind == "deploy").then(|| "Deployment".into()).ok_or_else(|| format!("no kind {kind:?}"))
    }

    async fn create(&mut self, _: &Trace, _: &PendingResource) -> Result<(), Failure> {
        self.0.borrow_mut().request(|_| Ok(()))
    }

    fn open_stream(&mut self, _: &Trace) {}

    fn close_stream(&mut self) {}

    fn take_turn(&mut self) -> bool {
        let mut world = self.0.borrow_mut();
        world.is_in_queue = true;
        !world.others_are_starting
    }

    fn leave_queue(&mut self) {
        self.0.borrow_mut().is_in_queue = false;
    }

    async fn start(&mut self, plan: &Plan, earlier: Option<Earlier>) -> Result<Continuity, StartError> {
        let mut world = self.0.borrow_mut();
        assert!(world.run.is_none(), "a second run was started");
        if earlier.is_none() {
            assert!(world.is_in_queue && !world.others_are_starting, "it started out of turn");
            world.take_effect(plan);
            // Stored times are whole seconds, and the checks tell runs apart by theirs.
            world.advance(Duration::from_secs(1));
        }
        if let Some(left) = world.failing_starts.checked_sub(1) {
            world.failing_starts = left;
            return Err(StartError::Failed("failed to create tracer: no memory".into()));
        }
        let kept = world.kept.filter(|_| earlier.is_some());
        let has_gap = earlier.is_some() && kept.is_none();
        let seen = earlier.map_or(0, |earlier| earlier.events.seen).max(kept.unwrap_or(0));
        world.kept = world.can_keep.then_some(seen);
        world.run = Some(FakeRun { plan: plan.clone(), seen, bytes_per_event: 1, broken: false, reported: seen });
        Ok(Continuity { has_gap, cannot_last: None })
    }

    fn has_unreported(&self) -> bool {
        self.0.borrow().run.as_ref().is_none_or(|run| run.broken || run.seen != run.reported)
    }

    async fn update(&mut self, plan: &Plan) -> Result<(), RunError> {
        if plan.spec.selector.pod_name.as_deref() == Some("refused") {
            return Err(RunError::Refused("the run cannot take this".into()));
        }
        self.0.borrow_mut().run.as_mut().unwrap().plan = plan.clone();
        Ok(())
    }

    async fn report(&mut self) -> Result<Report, RunError> {
        let mut world = self.0.borrow_mut();
        world.reports += 1;
        let run = world.run.as_mut().unwrap();
        if run.broken {
            return Err(RunError::Ended("the reader died".into()));
        }
        let changed = std::mem::replace(&mut run.reported, run.seen) != run.seen;
        Ok(Report {
            output: changed.then(|| "x".repeat(run.seen as usize * run.bytes_per_event)),
            events: Counts { seen: run.seen, kept: run.seen, ..Counts::default() },
            ..Report::default()
        })
    }

    async fn operate(&mut self, _: Operation, _: Params) -> Result<Report, RunError> {
        self.report().await
    }

    async fn stop(&mut self) -> Result<Report, RunError> {
        let report = self.report().await;
        self.0.borrow_mut().run = None;
        report
    }

    async fn suspend(&mut self) -> Result<Suspended, RunError> {
        Ok(Suspended { report: self.stop().await?, is_recording: self.is_kept() })
    }

    fn is_kept(&self) -> bool {
        self.0.borrow().kept.is_some()
    }

    async fn forget(&mut self) {
        let mut world = self.0.borrow_mut();
        assert!(world.run.is_none(), "a running probe was unpinned");
        world.kept = None;
    }

    async fn collect(&mut self, plan: &Plan) -> Result<Report, RunError> {
        let mut world = self.0.borrow_mut();
        world.take_effect(plan);
        world.advance(Duration::from_secs(1));
        Ok(Report { output: Some("[]".into()), ..Report::default() })
    }

    fn can_help(&self, _: &Plan, _: &str) -> bool {
        false
    }

    async fn help(&mut self, _: &Plan, _: &str, _: Operation) -> Result<Report, RunError> {
        Err(RunError::Refused("no recorder is simulated".into()))
    }
}
