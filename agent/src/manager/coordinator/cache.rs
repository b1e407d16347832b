//! Keeps a small extract of each object that a watch reports.

use std::collections::BTreeMap;

use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(object: &impl Resource) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }
}

pub struct Cache<V> {
    pub objects: BTreeMap<Key, V>,
    pub listed: bool,
    incoming: BTreeMap<Key, V>,
}

pub enum Change<V> {
    None,
    One { key: Key, before: Option<V> },
    All,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), listed: false, incoming: BTreeMap::new() }
    }
}

impl<V> Cache<V> {
    /// An object for which `extract` gives nothing counts as absent.
    pub fn apply<K: Resource>(&mut self, event: Event<K>, extract: impl FnOnce(K) -> Option<V>) -> Change<V> {
        let (key, value) = match event {
            Event::Init => {
                self.incoming.clear();
                return Change::None;
            }
            Event::InitApply(object) => {
                let key = Key::of(&object);
                self.incoming.extend(extract(object).map(|value| (key, value)));
                return Change::None;
            }
            Event::InitDone => {
                self.objects = std::mem::take(&mut self.incoming);
                self.listed = true;
                return Change::All;
            }
            Event::Apply(object) => (Key::of(&object), extract(object)),
            Event::Delete(object) => (Key::of(&object), None),
        };
        let before = match value {
            Some(value) => self.objects.insert(key.clone(), value),
            None => self.objects.remove(&key),
        };
        Change::One { key, before }
    }

    pub fn differs_after(&self, change: Change<V>) -> bool
    where
        V: PartialEq,
    {
        match change {
            Change::None => false,
            Change::One { key, before } => self.objects.get(&key) != before.as_ref(),
            Change::All => true,
        }
    }
}
