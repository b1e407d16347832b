//! The table and the directory together, fed in the orders that a real node can produce.

use std::sync::Arc;
use std::time::Duration;

use tracelet_core::containers::{Container, Occupant, Owner, Pod};

use super::cgroup_path::Claim;
use super::cri::{ContainerInfo, ListedContainer, Listing, Sandbox};
use super::directory::{API_PATIENCE, Directory, Update};
use super::owners::LookupState;
use super::pods::PodRecord;
use super::table::{IDENTIFY_WITHIN, LINGER, MAX_LINGERING, Table};
use super::{Scan, cgroup_path, *};

const ROOT: CgroupId = 1;

struct Node {
    table: Table,
    directory: Directory,
    listing: Listing,
    now: Duration,
}

fn uid(pod: char) -> String {
    pod.to_string().repeat(32)
}

fn id(container: char) -> String {
    container.to_string().repeat(64)
}

fn claim(pod: char, container: char) -> Option<Claim> {
    cgroup_path::parse(&format!("kubepods/pod{}/{}", uid(pod), id(container)))
}

fn record(pod: char) -> PodRecord {
    let pod = Pod { uid: uid(pod), namespace: "shop".into(), name: format!("pod-{pod}"), ..Pod::default() };
    PodRecord { pod, ..PodRecord::default() }
}

fn owner(kind: &str) -> Owner {
    Owner { kind: kind.into(), name: "web".into(), ..Owner::default() }
}

impl Node {
    fn new() -> Self {
        let mut table = Table::new("/cgroups".into(), "containerd");
        table.scanned(Scan { complete_up_to: ROOT, cgroups: vec![(ROOT, None)] }, Duration::ZERO);
        Self { table, directory: Directory::new("node".into()), listing: Listing::default(), now: Duration::ZERO }
    }

    /// Pod `a` with container `1` in cgroup 10.
    fn with_a_container() -> Self {
        let mut node = Self::new();
        node.hear(Update::Pod(record('a')));
        node.runtime_lists('a', '1');
        node.create(10, claim('a', '1'));
        node
    }

    fn hear(&mut self, update: Update) {
        self.directory.hear(update, self.now);
    }

    fn create(&mut self, cgroup: CgroupId, claim: Option<Claim>) {
        self.table.created(cgroup, claim, self.now);
    }

    /// The sandbox's id is made of the pod's letter.
    fn runtime_lists(&mut self, pod: char, container: char) {
        let Pod { uid: pod_uid, namespace, name, .. } = record(pod).pod;
        let sandbox = Sandbox { pod_uid, namespace, name, is_static: pod == 'f', ..Sandbox::default() };
        let listed = ListedContainer { pod_uid: uid(pod), running: true, info: ContainerInfo::new("app", "web:1", "") };
        self.listing.sandboxes.insert(id(pod), sandbox);
        self.listing.containers.insert(id(container), listed);
        self.listing.after = self.table.demand().newest;
        self.hear(Update::Runtime(self.listing.clone()));
    }

    fn census(&mut self) -> Census {
        self.table.census(&mut self.directory, self.now)
    }

    fn occupant(&mut self, cgroup: CgroupId) -> Occupant {
        self.census().cgroups[&cgroup].clone()
    }

    fn container(&mut self, cgroup: CgroupId) -> (Arc<Container>, bool) {
        match self.occupant(cgroup) {
            Occupant::Container { container, ended } => (container, ended),
            other => panic!("cgroup {cgroup} holds {other:?}"),
        }
    }
}

#[test]
fn a_new_cgroup_is_pending_until_both_sources_have_spoken() {
    let mut node = Node::new();
    node.create(10, claim('a', '1'));
    assert_eq!((node.census().watermark, node.occupant(10)), (10, Occupant::Pending(None)));
    node.hear(Update::Pod(record('a')));
    assert!(matches!(node.occupant(10), Occupant::Pending(Some(pod)) if pod.name == "pod-a"));
    assert!(node.table.demand().waiting);
    node.runtime_lists('a', '1');
    let (container, ended) = node.container(10);
    assert_eq!((&*container.name, &*container.pod.name, ended), ("app", "pod-a", false));
    assert!(!node.table.demand().waiting && !node.table.has_timers());
}

#[test]
fn a_pause_container_is_the_host() {
    let mut node = Node::with_a_container();
    node.create(11, claim('a', 'a'));
    assert_eq!(node.occupant(11), Occupant::Host);
}

#[test]
fn a_container_id_under_another_pod_is_never_believed() {
    let mut node = Node::with_a_container();
    node.hear(Update::Pod(record('b')));
    node.create(11, claim('b', '1'));
    node.now += IDENTIFY_WITHIN;
    assert!(matches!(node.occupant(11), Occupant::Unidentified(Some(pod)) if pod.name == "pod-b"));
}

#[test]
fn an_unidentified_container_is_still_named_later() {
    let mut node = Node::new();
    node.create(10, claim('a', '1'));
    node.now += IDENTIFY_WITHIN;
    assert_eq!(node.occupant(10), Occupant::Unidentified(None));
    node.runtime_lists('a', '1');
    assert_eq!(node.container(10).0.pod.name, "pod-a");
}

#[test]
fn a_deleted_pods_status_names_a_container_that_the_runtime_forgot() {
    let mut node = Node::new();
    let containers = vec![(id('1'), ContainerInfo::new("job", "web:1", ""))];
    node.hear(Update::PodDeleted(PodRecord { containers, ..record('a') }));
    node.census();
    node.create(10, claim('a', '1'));
    node.table.removed(10, node.now);
    let (container, ended) = node.container(10);
    assert_eq!((&*container.name, ended), ("job", true));
}

#[test]
fn a_container_keeps_its_arc_until_a_label_changes() {
    let mut node = Node::with_a_container();
    let before = node.container(10).0;
    node.hear(Update::AllPods(vec![record('a')]));
    node.runtime_lists('b', '2');
    assert!(Arc::ptr_eq(&before, &node.container(10).0));
    let mut labelled = record('a');
    labelled.pod.labels.insert("app".into(), "web".into());
    node.hear(Update::Pod(labelled));
    assert_eq!(node.container(10).0.pod.labels["app"], "web");
}

#[test]
fn churning_nested_cgroups_ends_no_container_and_evicts_none() {
    let mut node = Node::with_a_container();
    node.runtime_lists('f', '2');
    node.create(11, claim('f', '2'));
    node.table.removed(11, node.now);
    for cgroup in (12..).take(MAX_LINGERING * 2) {
        node.create(cgroup, claim('a', '1'));
        node.table.removed(cgroup, node.now);
    }
    assert_eq!(node.census().cgroups.len(), 3 + MAX_LINGERING);
    assert!(!node.container(10).1);
    assert!(node.container(11).1);
}

#[test]
fn churn_leaves_nothing_behind() {
    let mut node = Node::with_a_container();
    let mut owned = record('a');
    owned.pod.owners = vec![owner("Job")];
    node.hear(Update::PodDeleted(owned));
    node.table.removed(10, node.now);
    node.now += LINGER;
    node.census();
    assert_eq!((node.table.size(), node.directory.size()), ((1, 0), (0, 0)));
    assert!(!node.table.has_timers() && !node.directory.has_timers(node.now));
}

#[test]
fn a_pod_is_withheld_until_its_owners_are_known_or_overdue() {
    for answered in [true, false] {
        let mut node = Node::with_a_container();
        let mut owned = record('a');
        owned.pod.owners = vec![owner("ReplicaSet")];
        node.hear(Update::Pod(owned));
        assert_eq!(node.occupant(10), Occupant::Pending(None));
        let mut asked = Vec::new();
        node.directory.request_owners(node.now, |lookup| {
            asked.push(lookup.clone());
            true
        });
        let mut chain = vec![owner("ReplicaSet")];
        if answered {
            chain.push(owner("Deployment"));
            node.hear(Update::Owners { lookup: asked.remove(0), chain: chain.clone(), reach: LookupState::Top });
        } else {
            node.now += API_PATIENCE;
        }
        assert_eq!(node.container(10).0.pod.owners, chain);
    }
}

#[test]
fn a_refusal_delays_no_pod_and_is_doubted_for_a_while() {
    let mut node = Node::with_a_container();
    let mut owned = record('a');
    owned.pod.owners = vec![owner("ReplicaSet")];
    node.hear(Update::Pod(owned));
    let mut answer = |chain: &[&str], reach| {
        let mut asked = None;
        node.directory.request_owners(node.now, |lookup| asked.replace(lookup.clone()).is_none());
        node.hear(Update::Owners { lookup: asked?, chain: chain.iter().copied().map(owner).collect(), reach });
        let known = node.container(10).0.pod.owners.len();
        node.now += Duration::from_secs(60);
        Some(known)
    };
    assert_eq!(answer(&["ReplicaSet"], LookupState::Barred), Some(1));
    assert_eq!(answer(&["ReplicaSet", "Rollout"], LookupState::Barred), Some(2));
    let later: Vec<_> = std::iter::from_fn(|| answer(&["ReplicaSet"], LookupState::Barred)).take(99).collect();
    assert_eq!(later, [2; 9]);
}

#[test]
fn a_static_pod_needs_no_mirror_and_heeds_no_false_one() {
    let mut node = Node::new();
    node.runtime_lists('f', '1');
    node.create(10, claim('f', '1'));
    let mut mirror = PodRecord { mirror_of: Some(uid('f')), ..record('b') };
    mirror.pod.labels.insert("from".into(), "mirror".into());
    node.hear(Update::Pod(mirror.clone()));
    let pod = node.container(10).0.pod.clone();
    assert_eq!((&*pod.name, pod.labels.len()), ("pod-f", 0));
    mirror.pod.name = "pod-f".into();
    node.hear(Update::Pod(mirror));
    assert_eq!(node.container(10).0.pod.labels["from"], "mirror");
}

#[test]
fn a_pod_of_a_node_in_a_container_next_door_is_the_host() {
    let mut node = Node::with_a_container();
    node.create(11, claim('b', '2').map(|claim| Claim { enclosed: true, ..claim }));
    assert_eq!(node.occupant(11), Occupant::Pending(None));
    node.runtime_lists('a', '1');
    assert_eq!(node.occupant(11), Occupant::Host);
}

#[test]
fn lost_records_hold_the_watermark_until_a_scan() {
    let mut node = Node::with_a_container();
    node.table.lost_records();
    node.create(30, None);
    assert_eq!(node.census().watermark, 10);
    let cgroups = vec![(ROOT, None), (20, claim('b', '2')), (30, None), (50, None)];
    node.table.scanned(Scan { complete_up_to: 30, cgroups }, node.now);
    assert_eq!((node.census().watermark, node.occupant(20)), (30, Occupant::Pending(None)));
    assert!(node.container(10).1);
}

#[test]
fn a_container_that_went_with_its_pod_while_no_agent_ran_keeps_its_name_for_a_while() {
    let mut earlier = Node::with_a_container();
    let (container, _) = earlier.container(10);
    let mut next = Node { table: Table::new("/cgroups".into(), "containerd"), ..Node::new() };
    next.table.restore(rmp_serde::from_slice(&rmp_serde::to_vec_named(&earlier.table.saved()).unwrap()).unwrap());
    next.table.scanned(Scan { complete_up_to: ROOT, cgroups: vec![(ROOT, None)] }, next.now);
    next.hear(Update::Runtime(Listing { after: 10, ..Listing::default() }));
    next.now += 2 * LINGER;
    assert_eq!((next.container(10), next.census().watermark), ((container, true), 10));
    next.now += 2 * LINGER;
    assert_eq!(next.census().cgroups.len(), 1);
}
