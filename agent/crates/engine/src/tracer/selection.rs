//! One Trace's view of the census: the container that each selected cgroup belongs to. It does no I/O, so the worker
//! can see what would change before it tells the kernel.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tracelet_core::containers::{Container, Occupant, Selector, Verdict};
use tracelet_core::gadgets::Scope;
use tracelet_records::selection::{SELECTED, SELECTOR_ENTRIES, UNDECIDED};

use crate::containers::life::Life;
use crate::containers::{Census, CgroupId, Details};
use crate::output::{Output, Source};

pub const MAX_CONTAINERS: usize = 4096;

#[derive(Clone)]
enum Entry {
    Selected {
        source: Source,
        ended: bool,
    },
    Undecided,
    /// Probes still report it, so that its events can be counted.
    Unidentified,
}

/// What a selection is made by.
pub(super) struct Criteria<'a> {
    pub selector: &'a Selector,
    pub scope: Scope,
    /// Containers in these cgroups are selected whatever the filter says.
    pub also: FxHashSet<CgroupId>,
    /// How many entries the selector map can take.
    pub room: usize,
    /// The node's own cgroups, for a Trace with `host`.
    pub host: FxHashMap<CgroupId, Occupant>,
    pub details: Details,
}

impl<'a> Criteria<'a> {
    pub fn new(selector: &'a Selector, scope: Scope) -> Self {
        Self {
            selector,
            scope,
            also: FxHashSet::default(),
            room: SELECTOR_ENTRIES as usize,
            host: FxHashMap::default(),
            details: Details::default(),
        }
    }
}

/// The cgroups that one Trace selects, and the container of each.
#[derive(Clone, Default)]
pub struct Selection {
    census: Arc<Census>,
    details: Details,
    /// What the selector map holds. The rest of the census is rejected.
    entries: FxHashMap<CgroupId, Entry>,
    /// By container id: the selected containers, and whether each has ended.
    containers: FxHashMap<String, (Source, bool)>,
    /// Set when there is no census and everything is selected.
    everything: Option<Source>,
    /// Matching cgroups that found no room.
    left_out: usize,
}

impl Selection {
    pub(super) fn everything(host: Container) -> Self {
        Self { everything: Some(Source::new(Arc::new(host))), ..Self::default() }
    }

    /// The selection that follows this one.
    pub(super) fn next(&self, census: Arc<Census>, criteria: &Criteria<'_>) -> Self {
        let by_filter = verdicts(&census, criteria.selector, criteria.scope);
        let verdict = |id: &CgroupId, occupant: &Occupant| match occupant {
            Occupant::Container { .. } if criteria.also.contains(id) => Verdict::Selected,
            _ => by_filter(occupant),
        };
        let mut wanted: Vec<(CgroupId, &Occupant, Verdict)> = census
            .cgroups
            .iter()
            .map(|(id, occupant)| match criteria.host.get(id) {
                Some(own) => (*id, own, Verdict::Selected),
                None => (*id, occupant, verdict(id, occupant)),
            })
            .filter(|(_, _, verdict)| *verdict != Verdict::Rejected)
            .collect();
        // At the limits, what is live comes before what has ended, and a container's own cgroup before
        // those nested in it, so that one pod cannot push out another by making cgroups.
        wanted.sort_unstable_by_key(|(id, ..)| *id);
        let mut seen: FxHashSet<&str> = FxHashSet::default();
        wanted.sort_by_cached_key(|(_, occupant, _)| match occupant {
            Occupant::Container { container, ended } => (*ended, !seen.insert(&container.id)),
            _ => (false, false),
        });

        let mut next = Self { census: Arc::clone(&census), details: criteria.details.clone(), ..Self::default() };
        for (id, occupant, verdict) in wanted {
            let entry = match (occupant, verdict) {
                _ if next.entries.len() >= criteria.room => None,
                (Occupant::Container { container, ended }, _) => next.admit(container, *ended, self),
                (Occupant::Unidentified(_), _) => Some(Entry::Unidentified),
                _ => Some(Entry::Undecided),
            };
            match entry {
                Some(entry) => drop(next.entries.insert(id, entry)),
                None => next.left_out += usize::from(!matches!(occupant, Occupant::Container { ended: true, .. })),
            }
        }
        next
    }

    fn admit(&mut self, container: &Arc<Container>, ended: bool, previous: &Self) -> Option<Entry> {
        if !self.containers.contains_key(&container.id) {
            if self.containers.len() >= MAX_CONTAINERS {
                return None;
            }
            let unchanged =
                previous.containers.get(&container.id).filter(|(source, _)| source.container() == container);
            let source = unchanged.map_or_else(|| Source::new(Arc::clone(container)), |(source, _)| source.clone());
            self.containers.insert(container.id.clone(), (source, ended));
        }
        self.containers.get(&container.id).map(|(source, _)| Entry::Selected { source: source.clone(), ended })
    }

    /// Says what to do with an event from this cgroup.
    #[inline]
    pub fn attribute(&self, cgroup: CgroupId) -> Attribution<'_> {
        if let Some(source) = &self.everything {
            return Attribution::Selected(source);
        }
        match self.entries.get(&cgroup) {
            Some(Entry::Selected { source, .. }) => Attribution::Selected(source),
            Some(Entry::Undecided) => Attribution::Undecided,
            Some(Entry::Unidentified) => Attribution::Unknown,
            None if self.census.cgroups.contains_key(&cgroup) => Attribution::Rejected,
            None if cgroup > self.census.watermark => Attribution::Undecided,
            None => Attribution::Unknown,
        }
    }

    /// For data that cannot wait: the selected container, or `None` after counting `events` if need be.
    pub fn attribute_now(&self, cgroup: CgroupId, events: u64, output: &mut Output) -> Option<&Source> {
        match self.attribute(cgroup) {
            Attribution::Selected(source) => return Some(source),
            Attribution::Undecided | Attribution::Unknown => output.leave_unattributed(events),
            Attribution::Rejected => {}
        }
        None
    }

    /// The selected containers that are running. Tracing the whole host, one that stands for it.
    pub fn running(&self) -> impl Iterator<Item = &Source> {
        self.containers.values().filter(|(_, ended)| !ended).map(|(source, _)| source).chain(&self.everything)
    }

    /// The cgroups of one selected container.
    pub fn cgroups_of<'a>(&'a self, container_id: &'a str) -> impl Iterator<Item = CgroupId> + 'a {
        let is_its = move |entry: &Entry| matches!(entry, Entry::Selected { source, .. } if source.container().id == container_id);
        self.entries.iter().filter(move |(_, entry)| is_its(entry)).map(|(id, _)| *id)
    }

    /// What the API server says now of the container's pod.
    pub(crate) fn life_of(&self, source: &Source) -> Option<Arc<Life>> {
        self.details.0.read().pods.get(&source.container().pod.uid).map(|pod| Arc::clone(&pod.life))
    }

    /// Every selected container, and whether it has ended.
    pub(super) fn containers(&self) -> impl Iterator<Item = (&Source, bool)> {
        self.containers.values().map(|(source, ended)| (source, *ended))
    }

    /// `None` if it is not selected.
    pub(super) fn has_ended(&self, source: &Source) -> Option<bool> {
        self.containers.get(&source.container().id).map(|(_, ended)| *ended)
    }

    pub(super) fn watermark(&self) -> CgroupId {
        self.census.watermark
    }

    pub(super) fn left_out(&self) -> usize {
        self.left_out
    }

    /// What the selector map holds for a cgroup. One that is gone needs no entry.
    pub(super) fn map_value(&self, cgroup: CgroupId) -> Option<u8> {
        match self.entries.get(&cgroup)? {
            Entry::Selected { ended: true, .. } => None,
            Entry::Selected { .. } => Some(SELECTED),
            Entry::Undecided | Entry::Unidentified => Some(UNDECIDED),
        }
    }

    pub(super) fn map_entries(&self) -> impl Iterator<Item = (CgroupId, u8)> {
        self.entries.keys().filter_map(|&id| Some((id, self.map_value(id)?)))
    }

    pub(super) fn source_of(&self, container_id: &str) -> Option<Source> {
        self.containers.get(container_id).map(|(source, _)| source.clone())
    }
}

fn verdicts<'a>(census: &'a Census, selector: &'a Selector, scope: Scope) -> impl Fn(&Occupant) -> Verdict + 'a {
    let containers = census.cgroups.values().filter_map(|occupant| match occupant {
        Occupant::Container { container, .. } if scope == Scope::Pod => Some(container),
        _ => None,
    });
    let whole_pods: FxHashSet<&str> = containers
        .filter(|container| selector.matches(container))
        .map(|container| container.pod.uid.as_str())
        .collect();
    move |occupant| match occupant {
        Occupant::Container { container, .. } if whole_pods.contains(container.pod.uid.as_str()) => Verdict::Selected,
        _ => selector.verdict(occupant),
    }
}

/// What to do with an event, given its cgroup.
#[derive(Clone, Copy, Debug)]
pub enum Attribution<'a> {
    /// Show it as this container's.
    Selected(&'a Source),
    /// The cgroup is not selected, so the event is dropped without being counted.
    Rejected,
    /// The container is not identified yet. Keep the event, and ask again later.
    Undecided,
    /// The container will never be identified, so the event is counted as unattributed.
    Unknown,
}

#[cfg(test)]
mod tests {
    use tracelet_core::containers::Pod;

    use super::*;

    fn container(namespace: &str, id: &str) -> Occupant {
        let pod = Arc::new(Pod { uid: namespace.into(), namespace: namespace.into(), ..Pod::default() });
        let container = Arc::new(Container { id: id.into(), name: id.into(), pod, ..Container::default() });
        Occupant::Container { container, ended: false }
    }

    fn select(cgroups: impl IntoIterator<Item = (CgroupId, Occupant)>, selector: &Selector, scope: Scope) -> Selection {
        let census = Census { watermark: 100_000, cgroups: cgroups.into_iter().collect() };
        Selection::default().next(Arc::new(census), &Criteria::new(selector, scope))
    }

    #[test]
    fn each_cgroup_gets_one_of_four_answers() {
        let selector = Selector { namespaces: vec!["shop".into()], ..Selector::default() };
        let cgroups = [(1, container("shop", "a")), (2, container("bank", "b")), (3, Occupant::Pending(None))];
        let selection = select(cgroups, &selector, Scope::Container);
        assert!(matches!(selection.attribute(1), Attribution::Selected(source) if source.container().id == "a"));
        assert!(matches!(selection.attribute(2), Attribution::Rejected));
        assert!(matches!(
            [3, 100_001].map(|id| selection.attribute(id)),
            [Attribution::Undecided, Attribution::Undecided]
        ));
        assert!(matches!(selection.attribute(4), Attribution::Unknown));
        assert_eq!([1, 2, 3].map(|id| selection.map_value(id)), [Some(SELECTED), None, Some(UNDECIDED)]);
    }

    #[test]
    fn a_pod_gadget_takes_the_siblings_of_a_named_container() {
        let selector = Selector { container_name: Some("a".into()), ..Selector::default() };
        let cgroups = || [(1, container("shop", "a")), (2, container("shop", "b")), (3, container("bank", "c"))];
        assert_eq!(select(cgroups(), &selector, Scope::Container).running().count(), 1);
        assert_eq!(select(cgroups(), &selector, Scope::Pod).running().count(), 2);
    }

    #[test]
    fn containers_beyond_the_limit_are_counted() {
        let cgroups = (1..=4100).map(|id| (id, container("shop", &id.to_string())));
        let selection = select(cgroups, &Selector::default(), Scope::Container);
        assert_eq!((selection.running().count(), selection.left_out()), (MAX_CONTAINERS, 4));
    }

    #[test]
    fn nested_cgroups_cannot_push_out_a_later_container() {
        let greedy = container("shop", "greedy");
        let cgroups = (1..=20_000).map(|id| (id, greedy.clone())).chain([(20_001, container("shop", "late"))]);
        let selection = select(cgroups, &Selector::default(), Scope::Container);
        assert_eq!(selection.map_value(20_001), Some(SELECTED));
        assert_eq!(selection.left_out(), 20_001 - SELECTOR_ENTRIES as usize);
    }
}
