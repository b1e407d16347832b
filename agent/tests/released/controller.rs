//! `tracelet::controller` as it was released.

use super::is;
use futures::Stream;
use kube::Api;
use kube::Client;
use kube::runtime::watcher::Event;
use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch::Receiver;
use tokio_util::sync::CancellationToken;
use tracelet::api::Parameters;
use tracelet::api::Trace;
use tracelet::api::TraceSpec;
use tracelet::api::TraceStatus;
use tracelet::config::Config;
use tracelet::containers::Discovery;
use tracelet::containers::Selector;
use tracelet::controller::Metrics;
use tracelet::controller::Options;
use tracelet::controller::ValidSpec;
use tracelet::controller::requests::Failure;
use tracelet::controller::resource::Naming;
use tracelet::gadgets::Gadget;
use tracelet::gadgets::Operation;
use tracelet::gadgets::OutputMode;
use tracelet::gadgets::parameters::Params;
use tracelet::output::Resource;
use tracelet::output::stream::Streams;
use tracelet::tracer::Tracer;

fn requests_failure(it: Failure) {
    match it {
        Failure::Conflict | Failure::NotFound | Failure::TooLarge => {}
        Failure::Refused(p0) => is::<String>(p0),
        Failure::Unavailable(p0) => is::<String>(p0),
    }
}
fn requests_failure_kind_is_gone(this: &Failure) -> bool {
    Failure::kind_is_gone(this)
}
implements!(Failure: Clone + Debug + Display + From<kube::Error> + PartialEq + Send + Sync + std::error::Error);
async fn requests_timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    tracelet::controller::requests::timed(request).await
}
fn requests_retry_delay(failures: u32) -> Duration {
    tracelet::controller::requests::retry_delay(failures)
}
fn requests_merge_diff(old: &Value, new: &Value) -> Value {
    tracelet::controller::requests::merge_diff(old, new)
}
fn requests_status_patch(trace: &Trace, wanted: &TraceStatus) -> Value {
    tracelet::controller::requests::status_patch(trace, wanted)
}
const _: &str = tracelet::controller::resource::ORIGIN_LABEL;
fn resource_naming_new(output: Option<&str>, home: &str, tenant: bool) -> Result<Naming, String> {
    Naming::new(output, home, tenant)
}
implements!(Naming: Send + Sync);
async fn resource_create(
    client: &Client,
    trace: &Trace,
    resource: &Resource,
    naming: &Naming,
    operation: Option<u64>,
) -> Result<(), Failure> {
    tracelet::controller::resource::create(client, trace, resource, naming, operation).await
}
fn resource_annotations(trace: &Trace, resource: &Resource) -> BTreeMap<String, String> {
    tracelet::controller::resource::annotations(trace, resource)
}
fn metrics_register(registry: &mut Registry) -> Metrics {
    Metrics::register(registry)
}
implements!(Metrics: Clone + Send + Sync);
fn options(
    client: Client,
    node: String,
    config: Receiver<Arc<Config>>,
    tracer: Tracer,
    discovery: Discovery,
    streams: Streams,
    metrics: Metrics,
) -> Options {
    Options { client, node, config, tracer, discovery, streams, metrics }
}
implements!(Options: Send + Sync);
async fn run(options: Options, synced: impl Fn(), shutdown: CancellationToken) {
    tracelet::controller::run(options, synced, shutdown).await
}
fn valid_spec(it: ValidSpec) {
    let _: &'static Gadget = it.gadget;
    let _: bool = it.auto;
    let _: OutputMode = it.output_mode;
    let _: Option<String> = it.output;
    let _: Selector = it.selector;
    let _: Option<String> = it.tenant;
    let _: Option<Duration> = it.duration;
    let _: Vec<String> = it.warnings;
}
fn valid_spec_new(trace: &Trace, config: &Config) -> Result<ValidSpec, String> {
    ValidSpec::new(trace, config)
}
fn valid_spec_of(spec: &TraceSpec, trace: &Trace, config: &Config) -> Result<ValidSpec, String> {
    ValidSpec::of(spec, trace, config)
}
fn valid_spec_parameters(this: &ValidSpec, overrides: &Parameters) -> Result<Option<BTreeMap<String, String>>, String> {
    ValidSpec::parameters(this, overrides)
}
fn valid_spec_params(this: &ValidSpec, overrides: &Parameters) -> Result<Params, String> {
    ValidSpec::params(this, overrides)
}
fn valid_spec_operation(this: &ValidSpec, name: &str) -> Result<Operation, String> {
    ValidSpec::operation(this, name)
}
fn valid_spec_first_operation(this: &ValidSpec) -> Operation {
    ValidSpec::first_operation(this)
}
fn valid_spec_can_become(this: &ValidSpec, edited: &ValidSpec) -> bool {
    ValidSpec::can_become(this, edited)
}
implements!(ValidSpec: Clone + Send + Sync);
fn find_gadget(name: &str) -> Result<&'static Gadget, String> {
    tracelet::controller::find_gadget(name)
}
fn normalised_parameters(gadget: &Gadget, given: &Parameters) -> Result<BTreeMap<String, String>, String> {
    tracelet::controller::normalised_parameters(gadget, given)
}
fn watch_objects<K>(api: Api<K>, config: kube::runtime::watcher::Config) -> impl Stream<Item = Event<K>> + Send
where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    tracelet::controller::watch_objects(api, config)
}
