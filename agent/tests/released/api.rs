//! `tracelet::api` as it was released.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResourceExt;
use kube::Resource;
use kube::core::ObjectMeta;
use kube::core::object::HasSpec;
use kube::core::object::HasStatus;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;
use tracelet::api::Accepted;
use tracelet::api::Conditions;
use tracelet::api::FailedNode;
use tracelet::api::Filter;
use tracelet::api::GadgetConfig;
use tracelet::api::GadgetConfigSpec;
use tracelet::api::GadgetConfigStatus;
use tracelet::api::LabelExpression;
use tracelet::api::LastOperation;
use tracelet::api::Limits;
use tracelet::api::NodeSummary;
use tracelet::api::Parameters;
use tracelet::api::RunRecord;
use tracelet::api::Scalar;
use tracelet::api::State;
use tracelet::api::Stored;
use tracelet::api::Trace;
use tracelet::api::TraceSpec;
use tracelet::api::TraceStatus;
use tracelet::api::Workload;
use tracelet::containers::Selector;
use tracelet::output::Counts;

const _: Duration = tracelet::api::units::MAX_DURATION;
fn units_parse_duration(text: &str) -> Result<Duration, String> {
    tracelet::api::units::parse_duration(text)
}
fn units_format_duration(duration: Duration) -> String {
    tracelet::api::units::format_duration(duration)
}
fn units_parse_bytes(text: &str) -> Result<u64, String> {
    tracelet::api::units::parse_bytes(text)
}
fn filter(
    namespace: Option<String>,
    podname: Option<String>,
    podname_alias: Option<String>,
    container_name: Option<String>,
    labels: Option<BTreeMap<String, Option<String>>>,
    label_expressions: Option<Vec<LabelExpression>>,
    workload: Option<Workload>,
    unknown: BTreeMap<String, Value>,
) -> Filter {
    Filter { namespace, podname, podname_alias, container_name, labels, label_expressions, workload, unknown }
}
fn filter_serialize<S: serde::Serializer>(this: &Filter, serializer: S) -> Result<S::Ok, S::Error> {
    Filter::serialize(this, serializer)
}
fn filter_deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Filter, D::Error> {
    Filter::deserialize(deserializer)
}
fn filter_selector(this: &Filter) -> Result<Selector, String> {
    Filter::selector(this)
}
fn filter_refuse_nulls_missing_from(this: &Filter, stored: Option<&Filter>) -> Result<(), String> {
    Filter::refuse_nulls_missing_from(this, stored)
}
implements!(Filter: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn label_expression(
    key: String,
    operator: String,
    values: Vec<String>,
    unknown: BTreeMap<String, Value>,
) -> LabelExpression {
    LabelExpression { key, operator, values, unknown }
}
implements!(LabelExpression: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn workload(kind: String, name: String, unknown: BTreeMap<String, Value>) -> Workload {
    Workload { kind, name, unknown }
}
implements!(Workload: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
const _: &str = tracelet::api::CONFIG_NAME;
fn gadget_config(metadata: ObjectMeta, spec: GadgetConfigSpec, status: Option<GadgetConfigStatus>) -> GadgetConfig {
    GadgetConfig { metadata, spec, status }
}
fn gadget_config_new(name: &str, spec: GadgetConfigSpec) -> GadgetConfig {
    GadgetConfig::new(name, spec)
}
implements!(GadgetConfig: Clone + CustomResourceExt + Debug + HasSpec + HasStatus + JsonSchema + PartialEq + Resource + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn gadget_config_spec(
    disabled_gadgets: Option<Vec<String>>,
    admin_namespaces: Option<Vec<String>>,
    default_parameters: Option<BTreeMap<String, Parameters>>,
    limits: Option<Limits>,
    excluded_kinds: Option<Vec<String>>,
    unknown: BTreeMap<String, Value>,
) -> GadgetConfigSpec {
    GadgetConfigSpec { disabled_gadgets, admin_namespaces, default_parameters, limits, excluded_kinds, unknown }
}
implements!(GadgetConfigSpec: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn gadget_config_status(
    observed_generation: Option<i64>,
    error: Option<String>,
    conditions: Conditions,
    applied: Option<GadgetConfigSpec>,
) -> GadgetConfigStatus {
    GadgetConfigStatus { observed_generation, error, conditions, applied }
}
implements!(GadgetConfigStatus: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn limits(
    status_output_bytes: Option<Scalar>,
    traces_per_node: Option<Scalar>,
    traces_per_namespace: Option<Scalar>,
    max_duration: Option<Scalar>,
    ring_buffer_bytes: Option<Scalar>,
    unknown: BTreeMap<String, Value>,
) -> Limits {
    Limits { status_output_bytes, traces_per_node, traces_per_namespace, max_duration, ring_buffer_bytes, unknown }
}
implements!(Limits: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn crd_manifests() -> Vec<(&'static str, String)> {
    tracelet::api::crd_manifests()
}
fn accepted(count: u64, name: String, parameters: Parameters, refusal: Option<String>, uid: String) -> Accepted {
    Accepted { count, name, parameters, refusal, uid }
}
fn accepted_acknowledgement(this: &Accepted, now: Timestamp) -> LastOperation {
    Accepted::acknowledgement(this, now)
}
implements!(Accepted: Clone + Debug + Default + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn parameters(it: BTreeMap<String, Scalar>) -> Parameters {
    it
}
fn scalar(inner: String) -> Scalar {
    Scalar(inner)
}
implements!(Scalar: Clone + Debug + Default + Eq + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
const _: &str = tracelet::api::COMPLETE;
fn conditions(inner: Vec<Condition>) -> Conditions {
    Conditions(inner)
}
fn conditions_is_empty(this: &Conditions) -> bool {
    Conditions::is_empty(this)
}
fn conditions_get<'s>(this: &'s Conditions, kind: &str) -> Option<&'s Condition> {
    Conditions::get(this, kind)
}
fn conditions_holds(this: &Conditions, kind: &str) -> Option<bool> {
    Conditions::holds(this, kind)
}
fn conditions_set(this: &mut Conditions, kind: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
    Conditions::set(this, kind, holds, reason, message, now)
}
fn conditions_observe(this: &mut Conditions, generation: Option<i64>) {
    Conditions::observe(this, generation)
}
implements!(Conditions: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn failed_node(name: String, error: String) -> FailedNode {
    FailedNode { name, error }
}
implements!(FailedNode: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn last_operation(name: String, time: Time, count: u64) -> LastOperation {
    LastOperation { name, time, count }
}
implements!(LastOperation: Clone + Debug + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn node_summary(total: u32, ready: u32, started: u32, failed: Vec<FailedNode>, silent: Vec<String>) -> NodeSummary {
    NodeSummary { total, ready, started, failed, silent }
}
implements!(NodeSummary: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
const _: &str = tracelet::api::RUNNING;
fn run_record(spec: TraceSpec, parameters: Parameters, gaps: u32) -> RunRecord {
    RunRecord { spec, parameters, gaps }
}
implements!(RunRecord: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn state(it: State) {
    match it {
        State::Started | State::Stopped | State::Completed => {}
    }
}
implements!(State: Clone + Copy + Debug + Eq + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn trace_status(
    state: Option<State>,
    output: Option<String>,
    operation_error: Option<String>,
    operation_warning: Option<String>,
    events: Option<Counts>,
    containers: Option<u32>,
    last_operation: Option<LastOperation>,
    conditions: Conditions,
    observed_generation: Option<i64>,
    started_at: Option<Time>,
    finished_at: Option<Time>,
    suspended: bool,
    run: Option<RunRecord>,
    nodes: Option<NodeSummary>,
) -> TraceStatus {
    TraceStatus {
        state,
        output,
        operation_error,
        operation_warning,
        events,
        containers,
        last_operation,
        conditions,
        observed_generation,
        started_at,
        finished_at,
        suspended,
        run,
        nodes,
    }
}
fn trace_status_acknowledged(this: &TraceStatus) -> u64 {
    TraceStatus::acknowledged(this)
}
fn trace_status_expiry(this: &TraceStatus, spec: &TraceSpec) -> Option<Timestamp> {
    TraceStatus::expiry(this, spec)
}
implements!(TraceStatus: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
const _: &str = tracelet::api::VALID;
fn stored<K>(inner: K) -> Stored<K> {
    Stored(inner)
}
fn trace(metadata: ObjectMeta, spec: TraceSpec, status: Option<TraceStatus>) -> Trace {
    Trace { metadata, spec, status }
}
fn trace_requested_operation(this: &Trace) -> Option<&str> {
    Trace::requested_operation(this)
}
fn trace_accepted_operation(this: &Trace) -> Option<Accepted> {
    Trace::accepted_operation(this)
}
fn trace_pending_operation(this: &Trace) -> Option<Accepted> {
    Trace::pending_operation(this)
}
fn trace_next_operation(this: &Trace) -> Option<Accepted> {
    Trace::next_operation(this)
}
fn trace_metadata_patch(this: &Trace, operation: Option<&Accepted>, finalizer: bool) -> Value {
    Trace::metadata_patch(this, operation, finalizer)
}
fn trace_new(name: &str, spec: TraceSpec) -> Trace {
    Trace::new(name, spec)
}
fn trace_has_finalizer(this: &Trace) -> bool {
    Trace::has_finalizer(this)
}
fn trace_stream_id(this: &Trace) -> String {
    Trace::stream_id(this)
}
implements!(Trace: Clone + CustomResourceExt + Debug + Default + HasSpec + HasStatus + JsonSchema + PartialEq + Resource + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn trace_spec(
    node: String,
    node_selector: BTreeMap<String, String>,
    gadget: String,
    run_mode: String,
    output_mode: String,
    output: String,
    parameters: Option<Parameters>,
    filter: Option<Filter>,
    duration: Option<Scalar>,
    ttl_seconds_after_finished: Option<i64>,
    unknown: BTreeMap<String, Value>,
) -> TraceSpec {
    TraceSpec {
        node,
        node_selector,
        gadget,
        run_mode,
        output_mode,
        output,
        parameters,
        filter,
        duration,
        ttl_seconds_after_finished,
        unknown,
    }
}
const _: &[&str] = TraceSpec::FIELDS;
implements!(TraceSpec: Clone + Debug + Default + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
const _: &str = tracelet::api::FINALIZER;
const _: &str = tracelet::api::OPERATION_ANNOTATION;
const _: &str = tracelet::api::PARAMETER_ANNOTATION_PREFIX;
const _: &str = tracelet::api::ACCEPTED_ANNOTATION;
const _: &str = tracelet::api::OUTPUT_BYTES_ANNOTATION;
const _: &str = tracelet::api::LAST_APPLIED_ANNOTATION;
