//! What a user asks of a Trace.

#![allow(clippy::duplicated_attributes, reason = "printer columns share types")]

use std::collections::BTreeMap;

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scalar::quantity_schema;
use super::{FINALIZER, Filter, Parameters, Scalar, TraceStatus};

/// Which gadget to run, where, and on which containers.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gadget.kinvolk.io",
    version = "v1alpha1",
    kind = "Trace",
    namespaced,
    status = "TraceStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "A Trace runs one gadget. Annotate it with gadget.kinvolk.io/operation=start, stop, collect, generate or delete, and read its status.",
    selectable = ".spec.node",
    selectable = ".spec.gadget",
    printcolumn(name = "Gadget", type_ = "string", json_path = ".spec.gadget"),
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.node"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Events", type_ = "integer", json_path = ".status.events.seen"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Error", type_ = "string", json_path = ".status.operationError"),
    printcolumn = r#"{"name":"Containers","type":"integer","jsonPath":".status.containers","priority":1}"#,
    printcolumn = r#"{"name":"Lost","type":"integer","jsonPath":".status.events.lost","priority":1}"#,
    printcolumn = r#"{"name":"Warning","type":"string","jsonPath":".status.operationWarning","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "default" = {}))]
pub struct TraceSpec {
    /// The node that serves this Trace. Leave it out to trace across the cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,

    /// Labels of the nodes that a Trace without `node` runs on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    #[serde(deserialize_with = "super::scalar::text_map")]
    pub node_selector: BTreeMap<String, String>,

    /// The gadget's name, such as execsnoop. `kubectl tracelet gadgets` lists them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub gadget: String,

    /// Manual waits for the operation annotation. Auto starts or collects by itself.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["Auto", "Manual"], "default" = "Manual"))]
    pub run_mode: String,

    /// Where results go: status.output, a stream, a file on the node, or an object that the gadget creates.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend(
        "enum" = ["Status", "Stream", "File", "ExternalResource"],
        "default" = "Status"
    ))]
    pub output_mode: String,

    /// File mode: the file's name below `/var/log/tracelet/<namespace>`. ExternalResource mode: `[namespace/]name` of the object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,

    /// The gadget's options. An edit takes effect on a running Trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Parameters>,

    /// The containers to trace; without it, all that this Trace's namespace may see. An edit takes effect on a running Trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,

    /// Ends each run after this long: 30s, 5m, 1h30m, or a number of seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_schema")]
    pub duration: Option<Scalar>,

    /// Deletes the Trace this long after its run has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_147_483_647))]
    pub ttl_seconds_after_finished: Option<i64>,

    /// Kept so that they can be refused: pruning a mistyped `filter` would trace everything.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

impl TraceSpec {
    /// The names of the spec's fields, from which an error suggests the nearest.
    pub const FIELDS: &[&str] = &[
        "node",
        "nodeSelector",
        "gadget",
        "runMode",
        "outputMode",
        "output",
        "parameters",
        "filter",
        "duration",
        "ttlSecondsAfterFinished",
    ];
}

impl Trace {
    /// Whether its status says that a run has begun and not ended.
    pub fn is_started(&self) -> bool {
        self.status.as_ref().is_some_and(TraceStatus::is_started)
    }

    /// Whether it has Tracelet's own finalizer.
    pub fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|name| name == FINALIZER)
    }

    /// The name that users know it by, which for a child is that of its cluster-wide Trace.
    pub fn public_name(&self) -> String {
        let parent =
            self.owner_references().iter().find(|owner| Some(&owner.uid) == self.labels().get(super::PARENT_LABEL));
        parent.map_or_else(|| self.name_any(), |parent| parent.name.clone())
    }

    /// The id by which readers ask for this Trace's stream.
    pub fn stream_id(&self) -> String {
        let namespace = self.namespace().unwrap_or_default();
        format!("trace_{namespace}_{}", self.name_any())
    }
}
