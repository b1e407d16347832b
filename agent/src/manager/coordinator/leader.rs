//! The leader's watches, and the pace of its work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracelet_core::api::{Stored, Trace};
use tracelet_core::apiserver::{Failure, watch_objects};
use tracelet_core::backoff::Backoff;
use tracelet_core::gadgets::Catalogue;

use super::cache::{Cache, Change, Key};
use super::fleet::{AgentPod, Fleet, Labels};
use super::housekeeping::Summary;
use super::parent::Requeue;
use super::{Options, housekeeping, parent};

const AGENT_PODS: &str = "k8s-app=gadget";
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const ROUNDS_AT_ONCE: usize = 4;
const CHORES_AT_ONCE: usize = 16;
/// A listed Trace comes with its output, of up to 1 MiB.
const TRACES_PER_PAGE: u32 = 25;
const OBJECTS_PER_PAGE: u32 = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// A child has new output.
    Refresh,
    /// A child has answered, or the nodes have changed.
    Prompt,
    /// The user has asked for something.
    Now,
}

/// When a parent gets its next round.
struct Schedule {
    wanted: Option<Priority>,
    under_way: bool,
    last_round: Instant,
    requeue: Requeue,
    backoff: Backoff,
}

impl Schedule {
    fn due(&self) -> Option<Instant> {
        let wanted = self.wanted.map(|priority| match priority {
            Priority::Refresh => self.requeue.refresh,
            Priority::Prompt => self.requeue.prompt,
            Priority::Now => Duration::ZERO,
        });
        let pause = wanted.into_iter().chain(self.requeue.again).min();
        pause.filter(|_| !self.under_way).map(|pause| self.last_round + pause)
    }
}

struct Leader {
    options: Options,
    catalogue: watch::Receiver<Arc<Catalogue>>,
    nodes: Cache<Arc<Labels>>,
    agents: Cache<AgentPod>,
    traces: Cache<Summary>,
    fleet: Arc<Fleet>,
    fleet_is_stale: bool,
    parents: BTreeMap<Key, Schedule>,
    rounds: FuturesUnordered<BoxFuture<'static, (Key, Result<Requeue, Failure>)>>,
    housekeeping: FuturesUnordered<BoxFuture<'static, ()>>,
}

/// Runs until dropped, which also cancels all work under way.
pub async fn lead(
    mut options: Options,
    mut catalogue: watch::Receiver<Arc<Catalogue>>,
    node_count: watch::Sender<Option<usize>>,
) {
    let client = options.client.clone();
    let paged = |size| watcher::Config::default().page_size(size);
    let node_api =
        Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &ApiResource::erase::<core::Node>(&()));
    let pod_api = Api::<DynamicObject>::namespaced_with(
        client.clone(),
        &options.namespace,
        &ApiResource::erase::<core::Pod>(&()),
    );
    let mut nodes = watch_objects(node_api, paged(OBJECTS_PER_PAGE)).boxed();
    let mut agents = watch_objects(pod_api, paged(OBJECTS_PER_PAGE).labels(AGENT_PODS)).boxed();
    let mut traces = watch_objects(Api::<Stored<Trace>>::all(client), paged(TRACES_PER_PAGE)).boxed();
    let mut leader = Leader {
        options: options.clone(),
        catalogue: catalogue.clone(),
        nodes: Cache::default(),
        agents: Cache::default(),
        traces: Cache::default(),
        fleet: Arc::default(),
        fleet_is_stale: true,
        parents: BTreeMap::new(),
        rounds: FuturesUnordered::new(),
        housekeeping: FuturesUnordered::new(),
    };
    let mut next_sweep = Instant::now();
    loop {
        let mut wake = None;
        if leader.nodes.listed && leader.agents.listed && leader.traces.listed {
            if next_sweep <= Instant::now() {
                next_sweep = Instant::now() + SWEEP_EVERY;
                leader.survey();
                leader.begin_chores();
                node_count.send_replace(Some(leader.fleet.nodes.len()));
            }
            let idle = leader.traces.objects.is_empty() && !leader.fleet_is_stale;
            wake = leader.begin_rounds().into_iter().chain((!idle).then_some(next_sweep)).min();
        }
        tokio::select! {
            Some(event) = nodes.next() => {
                let change = leader.nodes.apply(event, |node| Some(Arc::new(node.metadata.labels.unwrap_or_default())));
                leader.fleet_is_stale |= leader.nodes.differs_after(change);
            }
            Some(event) = agents.next() => {
                let change = leader.agents.apply(event, |pod| Some(AgentPod::of(&pod)));
                leader.fleet_is_stale |= leader.agents.differs_after(change);
            }
            Some(event) = traces.next() => leader.hear(event),
            Some((key, outcome)) = leader.rounds.next() => leader.end_round(&key, outcome),
            // While housekeeping is under way, more of it may be waiting for a free slot.
            Some(()) = leader.housekeeping.next() => if leader.housekeeping.is_empty() { next_sweep = Instant::now() },
            Ok(()) = options.config.changed() => leader.want_all(|_| true),
            Ok(()) = catalogue.changed() => leader.want_all(|_| true),
            () = sleep_until(wake.unwrap_or(next_sweep)), if wake.is_some() => {}
        }
    }
}

impl Leader {
    fn hear(&mut self, event: Event<Stored<Trace>>) {
        let (key, before) = match self.traces.apply(event, |trace| Some(Summary::of(&trace.0))) {
            Change::None => return,
            Change::All => return self.want_all(|_| true),
            Change::One { key, before } => (key, before),
        };
        let after = self.traces.objects.get(&key);
        let changed = |digest: fn(&Summary) -> u64| before.as_ref().map(digest) != after.map(digest);
        let (asked, answered) = (changed(|trace| trace.request_digest), changed(|trace| trace.answer_digest));
        if let Some((name, _)) = after.or(before.as_ref()).and_then(|trace| trace.parent.clone()) {
            let parent = Key { name, namespace: key.namespace };
            self.want(parent, if answered { Priority::Prompt } else { Priority::Refresh });
        } else if asked {
            self.want(key, Priority::Now);
        }
    }

    fn want(&mut self, key: Key, priority: Priority) {
        if !self.traces.objects.get(&key).is_some_and(|trace| trace.node.is_empty()) {
            self.parents.remove(&key);
            return;
        }
        let schedule = self.parents.entry(key).or_insert(Schedule {
            wanted: None,
            under_way: false,
            last_round: Instant::now(),
            requeue: Requeue::default(),
            backoff: Backoff::REQUESTS,
        });
        schedule.wanted = schedule.wanted.max(Some(priority));
    }

    fn want_all(&mut self, concerned: fn(&Summary) -> bool) {
        let traces = &self.traces.objects;
        self.parents.retain(|key, _| traces.contains_key(key));
        let parents = traces.iter().filter(|(_, trace)| trace.node.is_empty() && concerned(trace));
        for key in parents.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.want(key, Priority::Prompt);
        }
    }

    fn survey(&mut self) {
        if !self.fleet_is_stale {
            return;
        }
        let nodes = self.nodes.objects.iter().map(|(key, labels)| (key.name.as_str(), labels));
        let fleet =
            Fleet::survey(nodes, self.agents.objects.values(), &self.options.node, &self.fleet, Timestamp::now());
        self.fleet_is_stale = fleet.awaits_an_agent();
        if fleet != *self.fleet {
            self.fleet = Arc::new(fleet);
            self.want_all(|trace| trace.active);
        }
    }

    fn begin_chores(&mut self) {
        let room = CHORES_AT_ONCE.saturating_sub(self.housekeeping.len());
        for (Key { namespace, name }, version, task) in
            housekeeping::due(&mut self.traces, &self.fleet, Timestamp::now(), room)
        {
            let api = Api::namespaced(self.options.client.clone(), &namespace);
            let work = async move {
                match housekeeping::execute(&api, &name, version, task.clone()).await {
                    Ok(()) | Err(Failure::Conflict | Failure::NotFound) => {}
                    Err(error) => {
                        tracing::warn!(namespace, name, ?task, %error, "cannot look after a Trace; retrying")
                    }
                }
            };
            self.housekeeping.push(work.boxed());
        }
    }

    /// Begins the rounds that are due, the longest waiting first. Returns when the next one is.
    fn begin_rounds(&mut self) -> Option<Instant> {
        while self.rounds.len() < ROUNDS_AT_ONCE {
            let scheduled =
                self.parents.iter_mut().filter_map(|(key, schedule)| Some((schedule.due()?, key, schedule)));
            let (due, key, schedule) = scheduled.min_by_key(|(due, ..)| *due)?;
            if due > Instant::now() {
                return Some(due);
            }
            (schedule.wanted, schedule.under_way) = (None, true);
            let (key, options, fleet) = (key.clone(), self.options.clone(), self.fleet.clone());
            let catalogue: Arc<Catalogue> = self.catalogue.borrow().clone();
            let round = async move {
                let outcome = parent::round(&options, &catalogue, &fleet, &key).await;
                (key, outcome)
            };
            self.rounds.push(round.boxed());
        }
        None
    }

    fn end_round(&mut self, key: &Key, outcome: Result<Requeue, Failure>) {
        let Some(schedule) = self.parents.get_mut(key) else {
            return;
        };
        (schedule.under_way, schedule.last_round) = (false, Instant::now());
        match outcome {
            Ok(requeue) => (schedule.requeue, schedule.backoff) = (requeue, Backoff::REQUESTS),
            Err(error) => {
                schedule.requeue.again = Some(schedule.backoff.fail());
                if !matches!(error, Failure::Conflict | Failure::NotFound)
                    && schedule.backoff.failures().is_power_of_two()
                {
                    tracing::warn!(key.namespace, key.name, %error, "cannot serve a cluster-wide Trace; retrying");
                }
            }
        }
    }
}
