//! A gadget that an admin declares.

#![allow(clippy::duplicated_attributes, reason = "printer columns share types")]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Conditions, Parameters, Scalar};

/// Where to probe, what to read there, and who may run it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gadget.kinvolk.io",
    version = "v1alpha1",
    kind = "CustomGadget",
    status = "CustomGadgetStatus",
    derive = "PartialEq",
    doc = "A gadget that is declared in YAML. Its name is then a Trace's spec.gadget. Whoever may write one can read any node's memory.",
    printcolumn(name = "Valid", type_ = "string", json_path = ".status.conditions[?(@.type==\"Valid\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Error", type_ = "string", json_path = ".status.error"),
    printcolumn = r#"{"name":"Summary","type":"string","jsonPath":".spec.summary","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "default" = {}))]
pub struct CustomGadgetSpec {
    /// One sentence on what it shows.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,

    /// The namespaces that may run it on their own pods, beside the admin namespaces. "*" stands for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,

    /// The parameters of Traces that do not set them, such as where or histogram.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,

    /// Up to 16. An edit of them ends the gadget's runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<ProbeSpec>,

    /// Kept so that they can be refused.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// One hook, and the fields of its events. `a|b` stands for the first of two that the kernel has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ProbeSpec {
    /// What its events have in the field `probe`. Default: the hook's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Scalar>,

    /// A function of the kernel or of a loaded module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<Scalar>,

    /// A tracepoint, such as sched_process_exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracepoint: Option<Scalar>,

    /// A system call of 64-bit programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub syscall: Option<Scalar>,

    /// A function in a container's program or library: its `path` and `symbol`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uprobe: Option<Parameters>,

    /// An earlier `tracepoint` from which the duration counts, and the `key` that both have in common.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Parameters>,

    /// When the arguments are read: at entry or at return. Default: at return if a field needs that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Scalar>,

    /// A value that must not be 0, or its comparison with a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Scalar>,

    /// The socket that decides whose event it is, in the place of the current task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Scalar>,

    /// Whether the gadget runs without this probe on a kernel that lacks its hook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optional: Option<Scalar>,

    /// By name: where a value comes `from`, and the form `as` which it is shown.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "Parameters")]
    pub fields: BTreeMap<String, Value>,

    /// Kept so that they can be refused.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// What the agents make of the spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomGadgetStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// What is wrong with the spec, on any of the nodes' kernels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,

    /// Valid, if it suits at least one of them.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,

    /// The form of each field.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,

    /// For each kernel's release: `ok`, or what is wrong there.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kernels: BTreeMap<String, String>,
}

/// In [`CustomGadgetStatus::kernels`].
pub const SUITS_KERNEL: &str = "ok";

impl CustomGadget {
    /// Its status, unless that is of an earlier spec.
    pub fn current_status(&self) -> Option<&CustomGadgetStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)
    }
}
