//! A container's identity, serialised once for all of its events.

use std::sync::Arc;

use tracelet_core::containers::{Container, Pod};
use tracelet_core::event::json::{Object, Word};
use tracelet_core::event::{Event, identity};

use crate::containers::host_cgroup;
use crate::kernel::clock;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Source(Arc<Identity>);

#[derive(Debug)]
struct Identity {
    container: Arc<Container>,
    members: Vec<u8>,
}

impl Source {
    /// Serialises the container's identity.
    pub fn new(container: Arc<Container>) -> Self {
        let members = Event::json_members(|event| write_identity(&container, event));
        Self(Arc::new(Identity { container, members }))
    }

    /// For what is known to be a pod's, but not which of its containers'.
    pub fn of_pod(pod: Arc<Pod>) -> Self {
        Self::new(Arc::new(Container { pod, ..Container::default() }))
    }

    /// For events that belong to no pod.
    pub fn of_node(name: &str) -> Self {
        Self::of_pod(Arc::new(Pod { node: name.into(), ..Pod::default() }))
    }

    /// The container that the events come from.
    pub fn container(&self) -> &Arc<Container> {
        &self.0.container
    }

    /// The `runtime` and `k8s` members.
    pub fn members(&self) -> &[u8] {
        &self.0.members
    }

    /// Puts the fields that name the container.
    #[inline(always)]
    pub fn write<'e, 'a>(&self, event: &'e mut Event<'a>) -> &'e mut Event<'a> {
        event.serialised(self.members(), |event| write_identity(self.container(), event))
    }

    /// Puts the fields that every event starts with. `time` is a probe's.
    #[inline]
    pub fn write_at(&self, time: u64, event: &mut Event<'_>) {
        self.write(event).put(identity::TIMESTAMP, clock::wall_time(time)).put(identity::EVENT_TYPE, Word("normal"));
    }

    /// The same, into an open JSON object.
    #[inline]
    pub fn write_common(&self, time: u64, object: &mut Object<'_>) {
        Event::append_to(object, |event| self.write_at(time, event));
    }

    /// Differs between sources that exist at the same time.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

fn write_identity(container: &Container, event: &mut Event<'_>) {
    let pod = &container.pod;
    if let Some(path) = host_cgroup(container) {
        event.group(identity::RUNTIME, |_| {}).group(identity::K8S, |k8s| _ = k8s.put(identity::NODE, &pod.node));
        event.put(identity::CGROUP, path);
        return;
    }
    event.group(identity::RUNTIME, |runtime| {
        runtime
            .put_some(identity::RUNTIME_NAME, &container.runtime)
            .put_some(identity::CONTAINER_ID, &container.id)
            .put_some(identity::RUNTIME_CONTAINER_NAME, &container.name)
            .put_some(identity::IMAGE_NAME, &container.image)
            .put_some(identity::IMAGE_DIGEST, &container.image_digest);
    });
    event.group(identity::K8S, |k8s| {
        k8s.put_some(identity::NODE, &pod.node)
            .put_some(identity::NAMESPACE, &pod.namespace)
            .put_some(identity::POD_NAME, &pod.name)
            .put_some(identity::POD_LABELS, &pod.labels)
            .put_some(identity::CONTAINER_NAME, &container.name)
            .put_some(identity::HOST_NETWORK, pod.host_network)
            .group(identity::OWNER, |event| {
                if let Some(owner) = pod.owners.last() {
                    event.put(identity::OWNER_KIND, &owner.kind).put(identity::OWNER_NAME, &owner.name);
                }
            });
    });
}
