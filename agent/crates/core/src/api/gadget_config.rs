//! The cluster's settings.

#![allow(clippy::duplicated_attributes, reason = "printer columns share types")]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scalar::{opaque_schema, quantity_schema};
use super::{Conditions, Parameters, Scalar};

/// The only name that a GadgetConfig may have.
pub const CONFIG_NAME: &str = "default";

/// What Traces may do. A field that is left out has its default.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gadget.kinvolk.io",
    version = "v1alpha1",
    kind = "GadgetConfig",
    status = "GadgetConfigStatus",
    derive = "PartialEq",
    doc = "The settings of every Tracelet agent. There is one, named default, and changes need no restart.",
    printcolumn(name = "Valid", type_ = "string", json_path = ".status.conditions[?(@.type==\"Valid\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Error", type_ = "string", json_path = ".status.error")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "default" = {}))]
pub struct GadgetConfigSpec {
    /// Gadgets that may not run. Their running Traces stop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled_gadgets: Option<Vec<String>>,

    /// Namespaces whose Traces see the whole node. Default: the agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admin_namespaces: Option<Vec<String>>,

    /// For each gadget, the parameters of Traces that do not set them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_parameters: Option<BTreeMap<String, Parameters>>,

    /// Bounds on what Traces may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,

    /// Kinds that objectsnoop does not watch. Default: Secret, Event, Lease and Trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excluded_kinds: Option<Vec<String>>,

    /// Kept so that they can be refused: pruning a mistyped field would lift its restriction.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// The spec's field for the parameters that no Trace can override.
pub const ENFORCED_PARAMETERS: &str = "enforcedParameters";

impl GadgetConfigSpec {
    /// By gadget, or `*`. They are kept among the unknown fields, since a released struct cannot gain one.
    pub fn enforced_parameters(&self) -> Result<BTreeMap<String, Parameters>, String> {
        let given: &Value = self.unknown.get(ENFORCED_PARAMETERS).unwrap_or(&Value::Null);
        let read = Option::<BTreeMap<String, Parameters>>::deserialize(given).map(Option::unwrap_or_default);
        read.map_err(|_| format!("spec.{ENFORCED_PARAMETERS} needs a gadget's name or \"*\" above each parameter"))
    }
}

/// Bounds on what Traces may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Limits {
    /// The most that status.output holds, from 4Ki to 1Mi. Default: 256Ki.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_schema")]
    pub status_output_bytes: Option<Scalar>,

    /// Traces running at once on a node, up to 32. Default: 32.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_schema")]
    pub traces_per_node: Option<Scalar>,

    /// Traces of one namespace running at once on a node. Admin namespaces are exempt. Default: 8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_schema")]
    pub traces_per_namespace: Option<Scalar>,

    /// The longest run, such as 1h. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_schema")]
    pub max_duration: Option<Scalar>,

    /// Each run's kernel buffer: a power of two from 64Ki. Times tracesPerNode, at most 256Mi. Default: 4Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_schema")]
    pub ring_buffer_bytes: Option<Scalar>,

    /// Unknown fields are kept so that validation can refuse them.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// Whether the spec is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GadgetConfigStatus {
    /// The metadata.generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// What is wrong with the spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,

    /// Valid.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,

    /// The last good spec, which is the one in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "opaque_schema")]
    pub applied: Option<GadgetConfigSpec>,
}
