//! Decides what each child must be asked. It does no I/O, and repeating it changes nothing.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tracelet_core::api::{Parameters, Trace};
use tracelet_core::config::MIN_OUTPUT_BYTES;
use tracelet_core::gadgets::{Gadget, Operation, Scope, Shape, blackbox};
use tracelet_core::lifecycle::Command;

use super::child::{Assignment, Child};
use super::desired::{DesiredState, Run};
use super::fleet::Fleet;

/// A top's share of the output must have room for the line of one interval, and a black box's for a few incidents.
const MIN_LONG_LINES_BYTES: usize = 32 << 10;
/// The results of deleted nodes are kept, but an autoscaled cluster would pile them up for ever.
const MAX_DELETED_NODES: usize = 64;

/// The nodes that should take part.
pub fn targets<'a>(
    run: &'a Run,
    fleet: &'a Fleet,
    children: &[Child],
    pod_node: Option<&str>,
    own_node: &str,
) -> BTreeSet<&'a str> {
    let matching = fleet.matching(&run.record.spec.node_selector);
    let taking_part: BTreeSet<&str> = children.iter().filter(|child| !child.assignment.stop).map(Child::node).collect();
    if run.spec.gadget.scope == Scope::Cluster {
        let merit = |node: &&str| (fleet.is_served(node), taking_part.contains(node), *node == own_node);
        return matching.max_by_key(merit).into_iter().collect();
    }
    matching.filter(|node| pod_node.is_none_or(|own| own == *node) || taking_part.contains(node)).collect()
}

/// Each node's part of the output's cap, for output that is written again and again.
///
/// Rounded to a power of two, or each node that joins would change every child.
pub fn output_share(gadget: &Gadget, shape: Shape, cap: usize, nodes: usize) -> Option<usize> {
    let share = cap / nodes.checked_next_power_of_two()?;
    match shape {
        Shape::Events if *gadget != blackbox::GADGET => Some(share.max(MIN_OUTPUT_BYTES)),
        Shape::Events | Shape::Top => Some(share.max(MIN_LONG_LINES_BYTES).min(cap)),
        _ => None,
    }
}

pub struct Inputs<'a> {
    pub parent: &'a Trace,
    pub desired: &'a DesiredState,
    pub run: &'a Run,
    pub fleet: &'a Fleet,
    pub targets: &'a BTreeSet<&'a str>,
    pub output_cap: usize,
    pub now: Timestamp,
}

/// Changes and adds children, and returns the indices of those that must be written.
pub fn assign(inputs: &Inputs<'_>, children: &mut Vec<Child>) -> Vec<usize> {
    let Inputs { parent, desired, run, fleet, targets, output_cap, now } = *inputs;
    let accepts_nodes = desired.accepts_nodes(now);
    let known = children.len();
    if accepts_nodes {
        let run_number = children.first().map_or(desired.count(), |child| child.assignment.run);
        let assignment = Assignment { run: run_number, operation: desired.count(), stop: false, at: Time(now) };
        let present: BTreeSet<&str> = children.iter().map(Child::node).collect();
        let missing = targets.iter().filter(|node| !present.contains(*node) && fleet.is_served(node));
        let joining: Vec<_> = missing.map(|node| Child::new(parent, node, assignment.clone())).collect();
        children.extend(joining);
    }

    let spec = run.child_spec(parent);
    let share = output_share(run.spec.gadget, run.shape(), output_cap, targets.len());
    let first = run.spec.first_operation();
    let mut changed = Vec::new();
    for (index, child) in children.iter_mut().enumerate() {
        let wanted = targets.contains(child.node());
        // A child that joined on time ends by its own clock, even when there is no leader.
        let joined_late = child.busy || child.status.started_at > desired.status.started_at;
        let unwanted = !wanted || desired.must_stop() || (desired.is_overdue(now) && joined_late);
        let passed = desired.pending.as_ref().filter(|(accepted, _)| child.assignment.operation < accepted.count);
        let request = match passed {
            _ if index >= known || (child.assignment.stop && accepts_nodes && wanted) => {
                Some((first, &run.record.parameters))
            }
            _ if unwanted => {
                (first == Operation::Start && child.may_record()).then_some((Operation::Stop, NO_PARAMETERS))
            }
            // Another request now would overwrite a start that the node has not accepted yet.
            _ if child.trace.requested_operation().is_some() => None,
            Some((_, Ok(Command::OnRun(Operation::Start)))) => {
                (!child.is_started()).then_some((first, &run.record.parameters))
            }
            Some((accepted, Ok(Command::OnRun(operation)))) => {
                child.may_record().then_some((*operation, &accepted.parameters))
            }
            _ => None,
        };
        let edited = !unwanted && (accepts_nodes || desired.is_open()) && child.follow(&spec, share);
        if let Some((operation, parameters)) = request {
            child.ask(operation, parameters);
        }
        if edited || request.is_some() {
            child.record_assignment(if request.is_some() { desired.count() } else { child.assignment.operation }, now);
            changed.push(index);
        }
    }
    changed
}

const NO_PARAMETERS: &Parameters = &Parameters::new();

/// Takes out the oldest children of deleted nodes, where there are too many.
pub fn prune(children: &mut Vec<Child>, fleet: &Fleet) -> Vec<Child> {
    let is_deleted = |child: &Child| !fleet.nodes.contains_key(child.node());
    let mut excess = children.iter().filter(|child| is_deleted(child)).count().saturating_sub(MAX_DELETED_NODES);
    if excess > 0 {
        children.sort_by_key(|child| child.assignment.at.0);
    }
    let prune = |child: &mut Child| {
        let goes = excess > 0 && is_deleted(child);
        excess -= usize::from(goes);
        goes
    };
    children.extract_if(.., prune).collect()
}
