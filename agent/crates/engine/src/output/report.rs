//! What passes between a run and the controller.

use std::sync::Arc;

use tracelet_core::api::Counts;
use tracelet_core::containers::Container;

/// What a Trace's status held when the agent restarted.
#[derive(Clone, Debug, Default)]
pub struct Earlier {
    pub output: Option<String>,
    pub events: Counts,
}

/// An object for the controller to create.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub group: &'static str,
    pub kind: &'static str,
    /// Whom it describes.
    pub container: Arc<Container>,
    pub annotation_prefix: &'static str,
    pub spec: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// `None` when it has not changed since the previous report.
    pub output: Option<String>,
    pub events: Counts,
    /// How many running containers match.
    pub containers: u32,
    /// All that hold now.
    pub warnings: Vec<String>,
    /// Handed over once.
    pub resources: Vec<Resource>,
}
