//! What each node must be told. Pure, and the same however often it is asked.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tracelet_core::api::{Parameters, Trace};
use tracelet_core::config::MIN_OUTPUT_BYTES;
use tracelet_core::gadgets::{Operation, Scope, Shape};

use super::child::{Child, Told};
use super::fleet::Fleet;
use super::intent::{Intent, Order, Run};

/// An interval's line must fit.
const MIN_TOP_BYTES: usize = 32 << 10;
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
    let taking_part: BTreeSet<&str> = children.iter().filter(|child| !child.told.stop).map(Child::node).collect();
    if run.spec.gadget.scope == Scope::Cluster {
        let merit = |node: &&str| (fleet.is_served(node), taking_part.contains(node), *node == own_node);
        return matching.max_by_key(merit).into_iter().collect();
    }
    matching.filter(|node| pod_node.is_none_or(|own| own == *node) || taking_part.contains(node)).collect()
}

/// Each node's part of the output's cap, for output that is written again and again.
///
/// Rounded to a power of two, or each node that joins would change every child.
pub fn output_share(shape: Shape, cap: usize, nodes: usize) -> Option<usize> {
    let share = cap / nodes.checked_next_power_of_two()?;
    match shape {
        Shape::Events => Some(share.max(MIN_OUTPUT_BYTES)),
        Shape::Top => Some(share.max(MIN_TOP_BYTES).min(cap)),
        _ => None,
    }
}

pub struct Situation<'a> {
    pub parent: &'a Trace,
    pub intent: &'a Intent,
    pub run: &'a Run,
    pub fleet: &'a Fleet,
    pub targets: &'a BTreeSet<&'a str>,
    pub output_cap: usize,
    pub now: Timestamp,
}

/// Changes and adds children, and returns the indices of those that must be written.
pub fn instruct(situation: &Situation<'_>, children: &mut Vec<Child>) -> Vec<usize> {
    let Situation { parent, intent, run, fleet, targets, output_cap, now } = *situation;
    let recruits = intent.recruits(now);
    let known = children.len();
    if recruits {
        let run_number = children.first().map_or(intent.count(), |child| child.told.run);
        let told = Told { run: run_number, operation: intent.count(), stop: false, at: Time(now) };
        let present: BTreeSet<&str> = children.iter().map(Child::node).collect();
        let missing = targets.iter().filter(|node| !present.contains(*node) && fleet.is_served(node));
        let joining: Vec<_> = missing.map(|node| Child::new(parent, node, told.clone())).collect();
        children.extend(joining);
    }

    let spec = run.child_spec(parent);
    let share = output_share(run.spec.gadget.shape, output_cap, targets.len());
    let first = run.spec.first_operation();
    let mut changed = Vec::new();
    for (index, child) in children.iter_mut().enumerate() {
        let wanted = targets.contains(child.node());
        // The others end by their own clocks, even with no leader.
        let joined_late = child.busy || child.status.started_at > intent.status.started_at;
        let unwanted = !wanted || intent.must_stop() || (intent.is_overdue(now) && joined_late);
        let passed = intent.pending.as_ref().filter(|(accepted, _)| child.told.operation < accepted.count);
        let request = match passed {
            _ if index >= known || (child.told.stop && recruits && wanted) => Some((first, &run.record.parameters)),
            _ if unwanted => {
                (first == Operation::Start && child.may_record()).then_some((Operation::Stop, NO_PARAMETERS))
            }
            // It would overwrite the start that the node has not accepted yet.
            _ if child.trace.requested_operation().is_some() => None,
            Some((_, Order::Pass(Operation::Start))) => {
                (!child.is_started()).then_some((first, &run.record.parameters))
            }
            Some((accepted, Order::Pass(operation))) => {
                child.may_record().then_some((*operation, &accepted.parameters))
            }
            _ => None,
        };
        let edited = !unwanted && (recruits || intent.is_open()) && child.follow(&spec, share);
        if let Some((operation, parameters)) = request {
            child.ask(operation, parameters);
        }
        if edited || request.is_some() {
            child.seal(if request.is_some() { intent.count() } else { child.told.operation }, now);
            changed.push(index);
        }
    }
    changed
}

const NO_PARAMETERS: &Parameters = &Parameters::new();

/// Takes out the oldest children of deleted nodes, where there are too many.
pub fn shed(children: &mut Vec<Child>, fleet: &Fleet) -> Vec<Child> {
    let is_deleted = |child: &Child| !fleet.nodes.contains_key(child.node());
    let mut excess = children.iter().filter(|child| is_deleted(child)).count().saturating_sub(MAX_DELETED_NODES);
    if excess > 0 {
        children.sort_by_key(|child| child.told.at.0);
    }
    let shed = |child: &mut Child| {
        let goes = excess > 0 && is_deleted(child);
        excess -= usize::from(goes);
        goes
    };
    children.extract_if(.., shed).collect()
}
