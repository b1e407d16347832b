//! A place to which Traces may send their results.

#![allow(clippy::duplicated_attributes, reason = "printer columns share types")]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Conditions, Scalar};

/// One of `otlp` and `prometheus`, and who may use it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gadget.kinvolk.io",
    version = "v1alpha1",
    kind = "Exporter",
    status = "ExporterStatus",
    derive = "PartialEq",
    doc = "Where the results of a Trace go that names it in its parameter export.",
    printcolumn(name = "Valid", type_ = "string", json_path = ".status.conditions[?(@.type==\"Valid\")].status"),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".spec.otlp.endpoint"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Error", type_ = "string", json_path = ".status.error")
)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "default" = {}))]
pub struct ExporterSpec {
    /// Sends logs, metrics and spans to an OpenTelemetry collector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub otlp: Option<OtlpSpec>,

    /// Serves the groups of `by` and `histogram` at /metrics/traces of each agent, to whoever can reach its port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusSpec>,

    /// The namespaces that may use it, beside the admin namespaces. "*" stands for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,

    /// The most series that one Trace has on one node. Default: 10000.
    #[serde(default, rename = "maxSeries", skip_serializing_if = "Option::is_none")]
    pub max_series: Option<Scalar>,

    /// Kept so that they can be refused.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// An OpenTelemetry collector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct OtlpSpec {
    /// Such as `https://collector.observability:4317`. Over HTTP, /v1/logs and the like are appended.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub endpoint: String,

    /// grpc or http. Default: grpc for port 4317, and else http.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub protocol: String,

    /// A Secret in the agents' namespace. Its ca.crt, tls.crt and tls.key are for TLS, and each other key is a header.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub secret: String,

    /// Kept so that they can be refused.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// It has no settings: write `prometheus: {}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct PrometheusSpec {
    /// Kept so that they can be refused.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// What the agents make of the spec. Whether a collector answers shows on each Trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExporterStatus {
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// What is wrong with the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,

    /// Valid.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
