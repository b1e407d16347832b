//! A child is the Trace that stands for a cluster-wide Trace on one node. That node's agent serves it like any other.
//!
//! The leader records what it has asked of a child in an annotation on that child, in the same version-checked write as
//! the request. The next leader therefore neither repeats the request nor leaves it out.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use tracelet_core::api::{
    OPERATION_ANNOTATION, OUTPUT_BYTES_ANNOTATION, PARAMETER_ANNOTATION_PREFIX, PARENT_LABEL, Parameters, State, Trace,
    TraceSpec, TraceStatus, VALID,
};
use tracelet_core::gadgets::Operation;

use super::fleet::Fleet;

const ASSIGNMENT_ANNOTATION: &str = "gadget.kinvolk.io/told";
/// A node that takes longer is passed over as silent. Its answer still counts when it comes.
pub const ANSWER_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// The number of the parent's operation that began the run. Each run has its own children.
    pub run: u64,
    /// The number of the parent's newest operation that the child was given.
    pub operation: u64,
    pub stop: bool,
    pub at: Time,
}

#[derive(Clone, Debug)]
pub struct Child {
    /// Without its status.
    pub trace: Trace,
    /// Without its output.
    pub status: TraceStatus,
    pub assignment: Assignment,
    /// True until its agent has carried out the newest operation and seen the newest spec.
    pub busy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Answered,
    Awaited,
    Silent,
}

pub fn parent_of(trace: &Trace) -> Option<&OwnerReference> {
    let uid = trace.labels().get(PARENT_LABEL)?;
    trace.owner_references().iter().find(|owner| owner.uid == *uid)
}

/// Always the same for one run and node, so that a child cannot be made twice.
fn name(parent: &Trace, run: u64, node: &str) -> String {
    // FNV-1a, which unlike the standard hashers is the same in every version.
    let identity = format!("{}/{run}/{node}", parent.uid().unwrap_or_default());
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let suffix = identity.bytes().fold(0xcbf2_9ce4_8422_2325, mix) & 0xff_ffff_ffff;
    let part = |text: &str| text.chars().take(63).map(|c| if c == '.' { '-' } else { c }).collect::<String>();
    format!("{}-{}-{suffix:010x}", part(&parent.name_any()), part(node))
}

impl Child {
    /// The child and its output. `None` for a Trace that only looks like a child of `parent`.
    pub fn read(mut trace: Trace, parent: &Trace) -> Option<(Self, Option<String>)> {
        let assignment: Assignment = serde_json::from_str(trace.annotations().get(ASSIGNMENT_ANNOTATION)?).ok()?;
        if trace.name_any() != name(parent, assignment.run, &trace.spec.node) {
            return None;
        }
        let asked = trace.has_operation_waiting();
        let mut status = trace.status.take().unwrap_or_default();
        status.run = None;
        // An agent that finds the spec invalid leaves the operation where it is.
        let refused = status.conditions.holds(VALID) == Some(false) && !status.is_started();
        let busy = status.observed_generation != trace.metadata.generation || (asked && !refused);
        let output = status.output.take();
        Some((Self { trace, status, assignment, busy }, output))
    }

    pub fn new(parent: &Trace, node: &str, assignment: Assignment) -> Self {
        let mut trace =
            Trace::new(&name(parent, assignment.run, node), TraceSpec { node: node.into(), ..TraceSpec::default() });
        trace.metadata.namespace = parent.namespace();
        trace.metadata.owner_references = parent.controller_owner_ref(&()).map(|owner| vec![owner]);
        // Objects that a Trace creates take its labels, by which clients find them.
        if parent.spec.output_mode == "ExternalResource" {
            trace.metadata.labels.clone_from(&parent.metadata.labels);
        }
        trace.labels_mut().insert(PARENT_LABEL.into(), parent.uid().unwrap_or_default());
        Self { trace, status: TraceStatus::default(), assignment, busy: true }
    }

    pub fn node(&self) -> &str {
        &self.trace.spec.node
    }

    pub fn is_started(&self) -> bool {
        self.status.is_started()
    }

    /// Whether it is recording, or could begin to record without another request.
    pub fn may_record(&self) -> bool {
        let retries = self.trace.spec.run_mode == "Auto" && self.status.state != Some(State::Completed);
        !self.assignment.stop
            && (self.is_started() || self.busy || retries || self.trace.requested_operation().is_some())
    }

    pub fn progress(&self, fleet: &Fleet, now: Timestamp) -> Progress {
        match (self.busy, fleet.is_served(self.node())) {
            (true, true) if now < self.answer_due() => Progress::Awaited,
            (true, _) => Progress::Silent,
            (false, false) if self.is_started() => Progress::Silent,
            (false, _) => Progress::Answered,
        }
    }

    pub fn answer_due(&self) -> Timestamp {
        self.assignment.at.0.checked_add(ANSWER_WITHIN).unwrap_or(Timestamp::MAX)
    }

    /// Gives it the parent's spec and its share of the output. Returns whether that changed anything.
    pub fn follow(&mut self, spec: &TraceSpec, output_bytes: Option<usize>) -> bool {
        let spec = TraceSpec { node: self.trace.spec.node.clone(), ..spec.clone() };
        let share = output_bytes.map(|bytes| bytes.to_string());
        let annotations = self.trace.annotations_mut();
        let earlier_share = match share.clone() {
            Some(share) => annotations.insert(OUTPUT_BYTES_ANNOTATION.into(), share),
            None => annotations.remove(OUTPUT_BYTES_ANNOTATION),
        };
        let edited = self.trace.spec != spec;
        self.trace.spec = spec;
        self.busy |= edited;
        edited || earlier_share != share
    }

    pub fn ask(&mut self, operation: Operation, parameters: &Parameters) {
        let annotations = self.trace.annotations_mut();
        annotations.retain(|key, _| !key.starts_with(PARAMETER_ANNOTATION_PREFIX));
        annotations.insert(OPERATION_ANNOTATION.into(), operation.to_string());
        for (key, value) in parameters {
            annotations.insert(format!("{PARAMETER_ANNOTATION_PREFIX}{key}"), value.0.clone());
        }
        self.assignment.stop = operation == Operation::Stop;
        self.busy = true;
    }

    /// Writes the assignment into the Trace's annotation, after which the Trace is ready to be stored.
    pub fn record_assignment(&mut self, operation: u64, now: Timestamp) {
        (self.assignment.operation, self.assignment.at) = (operation, Time(now));
        self.trace
            .annotations_mut()
            .insert(ASSIGNMENT_ANNOTATION.into(), serde_json::json!(self.assignment).to_string());
    }
}
