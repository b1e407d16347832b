//! A container's identity, serialised once for all of its events.

use std::sync::Arc;

use tracelet_core::containers::{Container, Pod};
use tracelet_core::event::json::{Object, Word};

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
    pub fn new(container: Arc<Container>) -> Self {
        let members = Object::members(|object| write_identity(&container, object));
        Self(Arc::new(Identity { container, members }))
    }

    /// For what is known to be a pod's, but not which of its containers'.
    pub fn of_pod(pod: Arc<Pod>) -> Self {
        Self::new(Arc::new(Container { pod, ..Container::default() }))
    }

    pub fn of_node(name: &str) -> Self {
        Self::of_pod(Arc::new(Pod { node: name.into(), ..Pod::default() }))
    }

    pub fn container(&self) -> &Arc<Container> {
        &self.0.container
    }

    /// The `runtime` and `k8s` members.
    pub fn members(&self) -> &[u8] {
        &self.0.members
    }

    /// The members that every event starts with. `time` is a probe's.
    #[inline]
    pub fn write_common(&self, time: u64, object: &mut Object<'_>) {
        object.splice(self.members()).put("timestamp", clock::wall_time(time)).put("type", Word("normal"));
    }

    /// Differs between sources that exist at the same time.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

fn write_identity(container: &Container, object: &mut Object<'_>) {
    let pod = &container.pod;
    object.object("runtime", |runtime| {
        runtime
            .put_some("runtimeName", &container.runtime)
            .put_some("containerId", &container.id)
            .put_some("containerName", &container.name)
            .put_some("containerImageName", &container.image)
            .put_some("containerImageDigest", &container.image_digest);
    });
    object.object("k8s", |k8s| {
        k8s.put_some("node", &pod.node)
            .put_some("namespace", &pod.namespace)
            .put_some("podName", &pod.name)
            .put_some("podLabels", &pod.labels)
            .put_some("containerName", &container.name)
            .put_some("hostNetwork", pod.host_network)
            .object("owner", |object| {
                if let Some(owner) = pod.owners.last() {
                    object.put("kind", &owner.kind).put("name", &owner.name);
                }
            });
    });
}
