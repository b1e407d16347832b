//! For what is known to be a pod's, but not which of its containers'.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::output::Source;

/// By the id of a container.
#[derive(Default)]
pub struct WholePods(FxHashMap<String, Source>);

impl WholePods {
    pub fn of(&mut self, source: &Source) -> &Source {
        let (container, whole) = (source.container(), || Source::of_pod(Arc::clone(&source.container().pod)));
        let known: &mut Source = self.0.entry(container.id.clone()).or_insert_with(whole);
        if !Arc::ptr_eq(&known.container().pod, &container.pod) {
            *known = whole();
        }
        known
    }

    pub fn retain(&mut self, has_container: impl Fn(&str) -> bool) {
        self.0.retain(|id, _| has_container(id));
    }
}
