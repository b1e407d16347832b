//! What the API server says of how a pod's containers end, and whether that was meant to happen.

/// Times are since boot, and say when this agent first heard of a thing.
#[derive(Clone, Debug, Default)]
pub struct Life {
    /// When its deletion was asked for.
    pub leaving_since: Option<u64>,
    /// Why the kubelet has ended the whole pod, such as `Evicted`.
    pub reason: String,
    /// Whether its work is done, so that the kubelet stops its sidecars.
    pub is_finished: bool,
    pub containers: Vec<Plan>,
    /// The latest two of each container.
    pub ends: Vec<End>,
}

/// From a container's spec.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub name: String,
    pub image: String,
    /// When it was given another image.
    pub replaced_at: Option<u64>,
    pub is_sidecar: bool,
    /// The probes whose failure makes the kubelet stop it, in words.
    pub fatal_probes: Option<&'static str>,
}

/// How the kubelet says that a container has ended.
#[derive(Clone, Debug, Default)]
pub struct End {
    pub container_id: String,
    pub exit_code: i32,
    /// Such as `Error` or `OOMKilled`.
    pub reason: String,
}

impl Life {
    /// Keeps the times of the pod's last version.
    pub(super) fn follow(&mut self, earlier: &Self, now: u64) {
        self.leaving_since = earlier.leaving_since.or(self.leaving_since);
        for plan in &mut self.containers {
            let before: Option<&Plan> = earlier.plan(&plan.name);
            plan.replaced_at = before.and_then(|it| if it.image == plan.image { it.replaced_at } else { Some(now) });
        }
    }

    pub fn plan(&self, name: &str) -> Option<&Plan> {
        self.containers.iter().find(|plan| plan.name == name)
    }

    pub fn end(&self, container_id: &str) -> Option<&End> {
        self.ends.iter().find(|end| end.container_id == container_id)
    }
}
