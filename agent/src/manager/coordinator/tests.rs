//! Rounds without an API server: each takes only what is stored, as after a change of leader.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tracelet_core::api::{
    ACCEPTED_ANNOTATION, Accepted, Counts, FINALIZER, OPERATION_ANNOTATION, RUNNING, State, Trace, TraceStatus,
};
use tracelet_core::config::Config;
use tracelet_core::gadgets::{Shape, blackbox, opensnoop};
use tracelet_core::messages::NO_MATCH;
use tracelet_core::spec::ValidSpec;

use super::cache::Cache;
use super::child::ANSWER_WITHIN;
use super::desired::{DesiredState, operation_to_accept};
use super::fleet::{Agent, Fleet, Node};
use super::gather::Gathered;
use super::housekeeping::{Summary, Task};
use super::outcome::Answers;
use super::plan::Inputs;
use super::tally::Tally;
use super::{housekeeping, outcome, plan};

struct Cluster {
    parent: Trace,
    /// By node.
    children: BTreeMap<String, Trace>,
    fleet: Fleet,
    now: Timestamp,
}

fn trace(metadata: Value, spec: Value) -> Trace {
    let mut trace: Trace = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    trace.metadata.generation = Some(1);
    trace
}

impl Cluster {
    fn new(spec: Value) -> Self {
        let parent = trace(json!({"namespace": "gadget", "name": "web", "uid": "1"}), spec);
        let mut cluster = Self { parent, children: BTreeMap::new(), fleet: Fleet::default(), now: Timestamp::now() };
        cluster.set_node("a", Agent::Ready);
        cluster.set_node("b", Agent::Ready);
        cluster
    }

    fn started(spec: Value) -> Self {
        let mut cluster = Self::new(spec);
        cluster.ask("start");
        for node in ["a", "b"] {
            cluster.answer(node, "start", json!({"state": "Started"}));
        }
        cluster.round();
        cluster
    }

    fn set_node(&mut self, name: &str, agent: Agent) {
        let labels = std::sync::Arc::new([("name".to_owned(), name.to_owned())].into());
        self.fleet.nodes.insert(name.into(), Node { labels, agent });
    }

    fn ask(&mut self, operation: &str) -> usize {
        self.parent.annotations_mut().insert(OPERATION_ANNOTATION.into(), operation.into());
        self.round()
    }

    fn asked(&self, node: &str) -> Option<&str> {
        self.children[node].requested_operation()
    }

    /// Plays a node's agent.
    fn answer(&mut self, node: &str, operation: &str, status: Value) {
        let child = self.children.get_mut(node).unwrap();
        assert_eq!(child.annotations_mut().remove(OPERATION_ANNOTATION).unwrap_or_default(), operation);
        let mut status: TraceStatus = serde_json::from_value(status).unwrap();
        status.observed_generation = child.metadata.generation;
        status.started_at = Some(k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(self.now));
        status.conditions.set(RUNNING, status.is_started(), "", "", self.now);
        child.status = Some(status);
    }

    fn status(&self) -> TraceStatus {
        self.parent.status.clone().unwrap_or_default()
    }

    /// Returns how many children were written.
    fn round(&mut self) -> usize {
        let (config, now) = (Config::defaults("gadget"), self.now);
        let wanted = ValidSpec::new(&self.parent, &config);
        if let Some(accepted) = operation_to_accept(&self.parent, &wanted) {
            self.parent.annotations_mut().remove(OPERATION_ANNOTATION);
            self.parent.annotations_mut().insert(ACCEPTED_ANNOTATION.into(), json!(accepted).to_string());
        }
        let (parent, fleet) = (&self.parent.clone(), &self.fleet);
        let desired = &DesiredState::of(parent, wanted, &config, &Default::default());
        let Some(run) = desired.run.as_ref().filter(|_| !desired.is_settled(now)) else {
            self.parent.status = Some(outcome::status(parent, desired, None, now));
            return 0;
        };
        let mut gathered = Gathered::default();
        for child in self.children.values() {
            gathered.add(child.clone(), parent, run, if desired.begins() { desired.count() } else { 0 });
        }
        self.children.retain(|_, child| !gathered.outdated.iter().any(|outdated| outdated.name == child.metadata.name));
        let mut children = std::mem::take(&mut gathered.children);
        let targets = &plan::targets(run, fleet, &children, None, "b");
        let inputs = Inputs { parent, desired, run, fleet, targets, output_cap: 4096, now };
        let changed = plan::assign(&inputs, &mut children);
        for child in changed.iter().map(|index| &children[*index]) {
            let mut written = child.trace.clone();
            let stored = self.children.remove(child.node());
            let edited = stored.as_ref().is_none_or(|stored| stored.spec != written.spec);
            *written.metadata.generation.get_or_insert(0) += i64::from(edited);
            written.status = stored.and_then(|stored| stored.status);
            self.children.insert(child.node().into(), written);
        }
        let tally = &Tally::of(&inputs, &children, BTreeMap::new());
        if desired.pending.is_none() || tally.awaited_until.is_none() {
            let answers = Answers { run, tally, merged: gathered.merge(4096) };
            self.parent.status = Some(outcome::status(parent, desired, Some(answers), now));
        }
        changed.len()
    }
}

fn events(state: &str, times: std::ops::Range<u64>) -> Value {
    let output: String = times.clone().map(|time| format!("{{\"timestamp\":{time}}}\n")).collect();
    json!({"state": state, "output": output, "events": Counts::new(times.end - times.start, 1, 2)})
}

#[test]
fn an_operation_is_passed_on_once_and_acknowledged_when_all_have_answered() {
    let mut cluster = Cluster::new(json!({"gadget": "execsnoop"}));
    assert_eq!((cluster.ask("start"), cluster.round()), (2, 0));
    cluster.answer("a", "start", json!({"state": "Started", "operationWarning": NO_MATCH}));
    assert_eq!((cluster.round(), cluster.status().state), (0, None));
    cluster.answer("b", "start", json!({"state": "Started", "containers": 2}));
    cluster.round();
    let status = cluster.status();
    assert_eq!((status.state, status.acknowledged(), status.containers), (Some(State::Started), 1, Some(2)));
    assert_eq!(status.operation_warning, None);

    assert_eq!((cluster.ask("stop"), cluster.round()), (2, 0));
    cluster.answer("a", "stop", events("Stopped", 1000..1200));
    cluster.answer("b", "stop", events("Stopped", 0..200));
    cluster.round();
    let status = cluster.status();
    let kept = status.output.as_ref().unwrap().lines().count() as u64;
    assert!((100..400).contains(&kept));
    assert_eq!((status.state, status.events), (Some(State::Stopped), Some(Counts::new(kept, 402 - kept, 4))));

    cluster.ask("start");
    assert!(cluster.children.values().all(|child| child.status.is_none()), "a new run has new children");
}

#[test]
fn a_silent_node_is_named_and_its_late_answer_counts() {
    let mut cluster = Cluster::started(json!({"gadget": "execsnoop"}));
    cluster.ask("stop");
    cluster.answer("a", "stop", events("Stopped", 0..1));
    cluster.now += ANSWER_WITHIN;
    cluster.round();
    let status = cluster.status();
    assert_eq!((status.state, status.nodes.unwrap().silent), (Some(State::Stopped), vec!["b".into()]));
    assert_eq!(status.operation_warning.unwrap(), "Partial results: no answer from b");
    cluster.answer("b", "stop", events("Stopped", 1..2));
    cluster.round();
    assert_eq!((cluster.status().events.unwrap().kept, cluster.status().operation_warning), (2, None));
}

#[test]
fn a_failure_on_some_nodes_is_a_warning_and_on_all_an_error() {
    for everywhere in [false, true] {
        let mut cluster = Cluster::new(json!({"gadget": "execsnoop"}));
        cluster.ask("start");
        let failure = json!({"operationError": "no room"});
        cluster.answer("a", "start", failure.clone());
        cluster.answer("b", "start", if everywhere { failure } else { json!({"state": "Started"}) });
        cluster.round();
        cluster.round();
        let status = cluster.status();
        let assignment = (status.state, status.operation_error.as_deref(), status.operation_warning.as_deref());
        let expected = match everywhere {
            true => (None, Some("no room"), None),
            false => (Some(State::Started), None, Some("Partial results: failed on a")),
        };
        assert_eq!(assignment, expected);
    }
}

#[test]
fn a_node_joins_once_it_has_an_agent_and_is_stopped_at_the_parents_deadline() {
    let mut cluster = Cluster::started(json!({"gadget": "execsnoop", "duration": "1m"}));
    cluster.set_node("c", Agent::Absent);
    cluster.round();
    assert_eq!(cluster.status().nodes.unwrap().silent, ["c"]);
    cluster.now += SignedDuration::from_secs(40);
    cluster.set_node("c", Agent::Ready);
    cluster.round();
    cluster.answer("c", "start", json!({"state": "Started"}));
    cluster.now += SignedDuration::from_secs(20);
    cluster.round();
    assert_eq!((cluster.asked("a"), cluster.asked("c")), (None, Some("stop")));
    for (node, operation, state) in [("a", "", "Completed"), ("b", "", "Completed"), ("c", "stop", "Stopped")] {
        cluster.answer(node, operation, json!({"state": state}));
    }
    cluster.round();
    assert_eq!((cluster.status().state, cluster.status().nodes.unwrap().ready), (Some(State::Completed), 3));
}

#[test]
fn a_node_that_joins_late_gets_only_the_overrides_that_no_edit_has_dropped() {
    let mut cluster = Cluster::new(json!({"gadget": "filetop"}));
    let start = Accepted {
        count: 1,
        name: "start".into(),
        parameters: [("max_rows".into(), "1".into()), ("interval".into(), "5".into())].into(),
        refusal: None,
        uid: "1".into(),
    };
    cluster.parent.annotations_mut().insert(ACCEPTED_ANNOTATION.into(), json!(start).to_string());
    cluster.round();
    ["a", "b"].into_iter().for_each(|node| cluster.answer(node, "start", json!({"state": "Started"})));
    cluster.round();

    cluster.parent.spec.parameters = Some([("MAX_ROWS".into(), "3".into())].into());
    cluster.round();
    cluster.set_node("c", Agent::Ready);
    cluster.round();
    assert_eq!(json!(cluster.children["c"].next_operation().unwrap().parameters), json!({"interval": "5"}));
    assert_eq!(json!(cluster.status().run.unwrap().parameters), json!({"interval": "5"}));
}

#[test]
fn a_good_edit_is_passed_on_and_a_bad_one_is_not() {
    let mut cluster = Cluster::started(json!({"gadget": "execsnoop"}));
    cluster.parent.spec.filter = serde_json::from_value(json!({"lables": {}})).unwrap();
    assert_eq!((cluster.round(), cluster.status().state), (0, Some(State::Started)));
    assert!(cluster.status().operation_error.unwrap().contains("lables"));
    cluster.parent.spec.filter = serde_json::from_value(json!({"podname": "web"})).unwrap();
    cluster.parent.spec.node_selector.insert("name".into(), "a".into());
    cluster.round();
    assert_eq!(cluster.children["a"].spec.filter, cluster.parent.spec.filter);
    assert_eq!((cluster.asked("a"), cluster.asked("b"), cluster.status().operation_error), (None, Some("stop"), None));
}

#[test]
fn auto_collects_once_without_an_annotation() {
    let mut cluster = Cluster::new(json!({"gadget": "process-collector", "runMode": "Auto"}));
    cluster.round();
    cluster.answer("a", "collect", json!({"state": "Completed", "output": "[1]"}));
    cluster.answer("b", "collect", json!({"state": "Completed", "output": "[2]"}));
    cluster.round();
    let status = cluster.status();
    assert_eq!(serde_json::from_str::<Value>(&status.output.unwrap()).unwrap(), json!([1, 2]));
    assert_eq!((status.state, cluster.round()), (Some(State::Completed), 0));
}

#[test]
fn a_cluster_gadget_runs_on_one_node_and_moves_when_that_loses_its_agent() {
    let mut cluster = Cluster::new(json!({"gadget": "objectsnoop"}));
    assert_eq!(cluster.ask("start"), 1);
    cluster.answer("b", "start", json!({"state": "Started"}));
    cluster.round();
    cluster.set_node("b", Agent::Absent);
    cluster.round();
    assert_eq!((cluster.asked("a"), cluster.asked("b")), (Some("start"), Some("stop")));
}

#[test]
fn events_share_the_cap_down_to_a_floor_and_policies_do_not() {
    let share = |shape, nodes| plan::output_share(&opensnoop::GADGET, shape, 256 << 10, nodes);
    assert_eq!(plan::output_share(&blackbox::GADGET, Shape::Events, 256 << 10, 5000), Some(32 << 10));
    assert_eq!([share(Shape::Events, 2), share(Shape::Events, 5000)], [Some(128 << 10), Some(4 << 10)]);
    assert_eq!([share(Shape::Policy, 5000), share(Shape::Histogram, 5000)], [None, None]);
}

#[test]
fn only_traces_that_no_agent_serves_are_reported_and_released() {
    let mut cluster = Cluster::started(json!({"gadget": "execsnoop"}));
    let deleting =
        |name| json!({"name": name, "deletionTimestamp": cluster.now.to_string(), "finalizers": [FINALIZER]});
    let mut traces = Cache::default();
    for trace in [
        trace(deleting("abandoned"), json!({"node": "gone"})),
        trace(deleting("served"), json!({"node": "a"})),
        trace(json!({"name": "unknown"}), json!({"node": "gone"})),
        cluster.children.remove("a").unwrap(),
    ] {
        traces.apply(Event::Apply(trace), |trace| Some(Summary::of(&trace)));
    }
    let mut due = |after| {
        let due = housekeeping::due(&mut traces, &cluster.fleet, cluster.now + SignedDuration::from_secs(after), 10);
        due.into_iter().map(|(_, _, task)| task).collect::<Vec<_>>()
    };
    assert_eq!(due(0), [Task::Delete], "the child whose parent is gone");
    assert_eq!(due(5), [Task::ReleaseFinalizer, Task::Report(r#"Node "gone" does not exist"#.into())]);
}
