//! What passes between a run and the controller.

use std::sync::Arc;

use tracelet_core::api::Counts;
use tracelet_core::containers::Container;

/// What a Trace's status held when the agent restarted.
#[derive(Clone, Debug, Default)]
pub struct Earlier {
    /// `status.output`.
    pub output: Option<String>,
    /// `status.events`.
    pub events: Counts,
}

/// An object for the controller to create.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// Its API group. The version is discovered.
    pub group: &'static str,
    /// Its kind.
    pub kind: &'static str,
    /// The container that it describes.
    pub container: Arc<Container>,
    /// Begins the key of each annotation that says where it came from.
    pub annotation_prefix: &'static str,
    /// Its `spec`.
    pub spec: serde_json::Value,
}

impl Resource {
    /// The group and kind of a Kubernetes Event about the container's pod. Its `spec` has an `action` and a `note`.
    pub const POD_EVENT: (&str, &str) = ("events.k8s.io", "Event");
}

/// A run's results so far, for the Trace's status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// `None` when it has not changed since the previous report.
    pub output: Option<String>,
    /// The account of the whole run.
    pub events: Counts,
    /// How many running containers match.
    pub containers: u32,
    /// Every warning that applies now.
    pub warnings: Vec<String>,
    /// The objects to create. Each is in one report only.
    pub resources: Vec<Resource>,
}
