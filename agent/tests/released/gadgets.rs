//! `tracelet::gadgets` as it was released.

use super::is;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::Receiver;
use std::task::Poll;
use tokio_util::sync::DropGuard;
use tracelet::containers::CgroupId;
use tracelet::containers::Selector;
use tracelet::gadgets::Attribution;
use tracelet::gadgets::Context;
use tracelet::gadgets::Departure;
use tracelet::gadgets::Field;
use tracelet::gadgets::Gadget;
use tracelet::gadgets::NodeContext;
use tracelet::gadgets::Operation;
use tracelet::gadgets::OutputMode;
use tracelet::gadgets::Peer;
use tracelet::gadgets::PeerKind;
use tracelet::gadgets::PeerLookup;
use tracelet::gadgets::Recorder;
use tracelet::gadgets::Scope;
use tracelet::gadgets::Setup;
use tracelet::gadgets::Shape;
use tracelet::gadgets::cluster::Change;
use tracelet::gadgets::cluster::Feed;
use tracelet::gadgets::cluster::FeedHealth;
use tracelet::gadgets::cluster::ObjectSource;
use tracelet::gadgets::parameters::Kind;
use tracelet::gadgets::parameters::Parameter;
use tracelet::gadgets::parameters::Params;
use tracelet::gadgets::parameters::Refusal;
use tracelet::kernel::Hook;
use tracelet::kernel::Probe;
use tracelet::output::Format;
use tracelet::output::Output;
use tracelet::output::Source;
use tracelet::output::json::Object;
use tracelet::output::json::Word;
use tracelet::output::merge::Merge;
use tracelet::tracer::Selection;
use tracelet_records::Header;
use tracelet_records::Process;
use tracelet_records::network::Address;
use tracelet_records::network::Ends;

fn cluster_change(
    time: u64,
    operation: &'static str,
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    generation: i64,
    manager: String,
) -> Change {
    Change { time, operation, api_version, kind, namespace, name, generation, manager }
}
implements!(Change: Send + Sync);
fn cluster_feed(changes: Receiver<Change>, health: Arc<FeedHealth>, watches: DropGuard) -> Feed {
    Feed { changes, health, watches }
}
fn cluster_feed_drain(this: &Feed, source: &Source, output: &mut Output, limit: usize) {
    Feed::drain(this, source, output, limit)
}
implements!(Feed: Send);
fn cluster_feed_health(lost: AtomicU64, warning: Mutex<Option<String>>) -> FeedHealth {
    FeedHealth { lost, warning }
}
implements!(FeedHealth: Default + Send + Sync);
struct OwnObjectSource;

impl ObjectSource for OwnObjectSource {
    fn subscribe(&self) -> anyhow::Result<Feed> {
        unreachable!()
    }
}
const _: &[&Gadget] = tracelet::gadgets::cluster::GADGETS;
const _: Field = tracelet::gadgets::decode::MOUNT_NAMESPACE;
const _: Field = tracelet::gadgets::decode::PID;
const _: Field = tracelet::gadgets::decode::TID;
const _: Field = tracelet::gadgets::decode::COMM;
const _: Field = tracelet::gadgets::decode::UID;
const _: Field = tracelet::gadgets::decode::GID;
fn decode_write_process(header: &Header, process: &Process, object: &mut Object<'_>) {
    tracelet::gadgets::decode::write_process(header, process, object)
}
fn decode_flag_names(bits: u64, table: &[(u64, &'static str)]) -> impl Iterator<Item = Word<'static>> {
    tracelet::gadgets::decode::flag_names(bits, table)
}
fn decode_walked_path(components: &[u8], cut: bool) -> Vec<u8> {
    tracelet::gadgets::decode::walked_path(components, cut)
}
fn decode_limited(text: &[u8], limit: usize) -> (&[u8], bool) {
    tracelet::gadgets::decode::limited(text, limit)
}
fn decode_syscall_name(number: i64, is_32_bit: bool) -> Option<&'static str> {
    tracelet::gadgets::decode::syscall_name(number, is_32_bit)
}
const _: Field = tracelet::gadgets::network::endpoint::IP_VERSION;
const _: Field = tracelet::gadgets::network::endpoint::SRC_ADDR;
const _: Field = tracelet::gadgets::network::endpoint::SRC_PORT;
const _: Field = tracelet::gadgets::network::endpoint::DST_ADDR;
const _: Field = tracelet::gadgets::network::endpoint::DST_PORT;
const _: Field = tracelet::gadgets::network::endpoint::NETWORK_NAMESPACE;
fn network_endpoint_address(words: Address) -> IpAddr {
    tracelet::gadgets::network::endpoint::address(words)
}
fn network_endpoint_words(address: IpAddr) -> Address {
    tracelet::gadgets::network::endpoint::words(address)
}
fn network_endpoint_version(address: IpAddr) -> u8 {
    tracelet::gadgets::network::endpoint::version(address)
}
fn network_endpoint_write_ends(ends: &Ends, object: &mut Object<'_>) {
    tracelet::gadgets::network::endpoint::write_ends(ends, object)
}
const _: &[&Gadget] = tracelet::gadgets::network::GADGETS;
fn parameters_kind(it: Kind) {
    match it {
        Kind::Flag | Kind::Text => {}
        Kind::Integer { min, max } => is::<(i64, i64)>((min, max)),
        Kind::Choice(p0) => is::<&'static [&'static str]>(p0),
        Kind::Custom { values, accept } => is::<(&'static str, fn(&str) -> Result<String, String>)>((values, accept)),
    }
}
implements!(Kind: Clone + Copy + Debug + Send + Sync);
fn parameters_refusal(it: Refusal) {
    match it {
        Refusal::QuotedKey | Refusal::WithCause => {}
        Refusal::Named(p0) => is::<&'static str>(p0),
        Refusal::Custom(p0) => is::<fn(&str) -> String>(p0),
    }
}
implements!(Refusal: Clone + Copy + Debug + Send + Sync);
fn parameters_parameter(
    key: &'static str,
    help: &'static str,
    kind: Kind,
    default: Option<&'static str>,
    refusal: Refusal,
) -> Parameter {
    Parameter { key, help, kind, default, refusal }
}
const fn parameters_parameter_new(key: &'static str, kind: Kind, help: &'static str) -> Parameter {
    Parameter::new(key, kind, help)
}
const fn parameters_parameter_flag(key: &'static str, help: &'static str) -> Parameter {
    Parameter::flag(key, help)
}
const fn parameters_parameter_default(this: Parameter, value: &'static str) -> Parameter {
    Parameter::default(this, value)
}
const fn parameters_parameter_refusal(this: Parameter, refusal: Refusal) -> Parameter {
    Parameter::refusal(this, refusal)
}
fn parameters_parameter_values(this: &Parameter) -> String {
    Parameter::values(this)
}
fn parameters_parameter_accept(this: &Parameter, given: &str) -> Result<String, String> {
    Parameter::accept(this, given)
}
fn parameters_parameter_is_called(this: &Parameter, key: &str) -> bool {
    Parameter::is_called(this, key)
}
implements!(Parameter: Clone + Copy + Debug + Send + Sync);
fn parameters_parse_flag(value: &str) -> Option<bool> {
    tracelet::gadgets::parameters::parse_flag(value)
}
fn parameters_params_text<'s>(this: &'s Params, key: &str) -> Option<&'s str> {
    Params::text(this, key)
}
fn parameters_params_flag(this: &Params, key: &str) -> bool {
    Params::flag(this, key)
}
fn parameters_params_number<T: FromStr + Default>(this: &Params, key: &str) -> T {
    Params::number(this, key)
}
fn parameters_params_list<'s>(this: &'s Params, key: &str) -> impl Iterator<Item = &'s str> {
    Params::list(this, key)
}
fn parameters_params_warnings(this: &Params) -> &[String] {
    Params::warnings(this)
}
implements!(Params: Clone + Debug + Default + Eq + PartialEq + Send + Sync);
fn parameters_split_list(value: &str) -> impl Iterator<Item = &str> {
    tracelet::gadgets::parameters::split_list(value)
}
fn reference_markdown() -> String {
    tracelet::gadgets::reference::markdown()
}
fn summary_to_flame_graph(document: &str, title: &str) -> anyhow::Result<String> {
    tracelet::gadgets::summary::to_flame_graph(document, title)
}
fn summary_to_folded(document: &str) -> anyhow::Result<String> {
    tracelet::gadgets::summary::to_folded(document)
}
fn summary_to_pprof(document: &str) -> anyhow::Result<Vec<u8>> {
    tracelet::gadgets::summary::to_pprof(document)
}
const _: &[&Gadget] = tracelet::gadgets::summary::GADGETS;
fn field(key: &'static str, help: &'static str, column_width: Option<u8>) -> Field {
    Field { key, help, column_width }
}
const fn field_new(key: &'static str, help: &'static str) -> Field {
    Field::new(key, help)
}
const fn field_column(this: Field, width: u8) -> Field {
    Field::column(this, width)
}
implements!(Field: Clone + Copy + Debug + Send + Sync);
fn gadget(
    name: &'static str,
    summary: &'static str,
    notes: &'static str,
    operations: &'static [Operation],
    output_modes: &'static [OutputMode],
    scope: Scope,
    shape: Shape,
    parameters: &'static [Parameter],
    precheck: Option<fn(Option<&BTreeMap<String, String>>) -> Result<(), String>>,
    helper_parameter: Option<&'static str>,
    fields: &'static [Field],
    object: &'static [u8],
    hooks: &'static [Hook],
    uses_ring: bool,
    format: Option<Format>,
    recorder: fn(&mut Setup<'_>) -> anyhow::Result<Box<dyn Recorder>>,
    recorder_bytes: u64,
    start_failure: &'static str,
    merge: Merge,
) -> Gadget {
    Gadget {
        name,
        summary,
        notes,
        operations,
        output_modes,
        scope,
        shape,
        parameters,
        precheck,
        helper_parameter,
        fields,
        object,
        hooks,
        uses_ring,
        format,
        recorder,
        recorder_bytes,
        start_failure,
        merge,
    }
}
const _: Gadget = Gadget::EVENTS;
const _: Gadget = Gadget::SNAPSHOT;
fn gadget_first_operation(this: &Gadget) -> Operation {
    Gadget::first_operation(this)
}
fn gadget_parse_parameters(this: &Gadget, given: Option<&BTreeMap<String, String>>) -> Result<Params, String> {
    Gadget::parse_parameters(this, given)
}
fn gadget_check_some_parameters(this: &Gadget, given: &BTreeMap<String, String>) -> Result<(), String> {
    Gadget::check_some_parameters(this, given)
}
implements!(Gadget: Debug + Eq + PartialEq + Send + Sync);
fn operation(it: Operation) {
    match it {
        Operation::Start | Operation::Stop | Operation::Generate | Operation::Collect | Operation::Delete => {}
    }
}
const _: [Operation; 5] = Operation::ALL;
const fn operation_as_str(this: Operation) -> &'static str {
    Operation::as_str(this)
}
implements!(Operation: Clone + Copy + Debug + Display + Eq + FromStr + Hash + PartialEq + Send + Sync);
fn output_mode(it: OutputMode) {
    match it {
        OutputMode::Status | OutputMode::Stream | OutputMode::File | OutputMode::ExternalResource => {}
    }
}
implements!(OutputMode: Clone + Copy + Debug + Default + Display + Eq + Hash + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn scope(it: Scope) {
    match it {
        Scope::Container | Scope::Pod | Scope::Node | Scope::Cluster => {}
    }
}
implements!(Scope: Clone + Copy + Debug + Eq + PartialEq + Send + Sync);
fn shape(it: Shape) {
    match it {
        Shape::Events
        | Shape::Top
        | Shape::Histogram
        | Shape::Stacks
        | Shape::Snapshot
        | Shape::Policy
        | Shape::Recorder => {}
    }
}
const fn shape_completes(this: Shape) -> bool {
    Shape::completes(this)
}
const fn shape_is_lines(this: Shape) -> bool {
    Shape::is_lines(this)
}
implements!(Shape: Clone + Copy + Debug + Eq + PartialEq + Send + Sync);
fn parameter_is_the_same(it: tracelet::gadgets::parameters::Parameter) -> tracelet::gadgets::Parameter {
    it
}
fn params_is_the_same(it: tracelet::gadgets::parameters::Params) -> tracelet::gadgets::Params {
    it
}
fn attribution<'a>(it: Attribution<'a>) {
    match it {
        Attribution::Rejected | Attribution::Undecided | Attribution::Unknown => {}
        Attribution::Selected(p0) => is::<&'a Source>(p0),
    }
}
implements!(Attribution<'static>: Clone + Copy + Debug + Send + Sync);
fn context<'a>(
    probe: &'a mut Probe,
    output: &'a mut Output,
    params: &'a Params,
    selector: &'a Selector,
    selection: &'a Selection,
) -> Context<'a> {
    Context { probe, output, params, selector, selection }
}
fn context_attribute<'a>(this: &Context<'a>, cgroup: CgroupId) -> Attribution<'a> {
    Context::attribute(this, cgroup)
}
fn context_attribute_now<'a>(this: &mut Context<'a>, cgroup: CgroupId, events: u64) -> Option<&'a Source> {
    Context::attribute_now(this, cgroup, events)
}
implements!(Context<'static>: Send);
fn departure(it: Departure) {
    match it {
        Departure::Ended | Departure::Deselected => {}
    }
}
implements!(Departure: Clone + Copy + Debug + Eq + PartialEq + Send + Sync);
fn node_context(
    name: String,
    cgroup_root: PathBuf,
    peers: Option<Arc<dyn PeerLookup>>,
    objects: Option<Arc<dyn ObjectSource>>,
) -> NodeContext {
    NodeContext { name, cgroup_root, peers, objects }
}
implements!(NodeContext: Clone + Default + Send + Sync);
fn peer(
    kind: PeerKind,
    namespace: String,
    name: String,
    labels: BTreeMap<String, String>,
    selector: BTreeMap<String, String>,
    target_ports: BTreeMap<(String, u16), String>,
) -> Peer {
    Peer { kind, namespace, name, labels, selector, target_ports }
}
implements!(Peer: Clone + Debug + Eq + PartialEq + Send + Sync);
fn peer_kind(it: PeerKind) {
    match it {
        PeerKind::Pod | PeerKind::Service => {}
    }
}
implements!(PeerKind: Clone + Copy + Debug + Eq + PartialEq + Send + Sync);
struct OwnPeerLookup;

impl PeerLookup for OwnPeerLookup {
    fn peer(&self, _: IpAddr) -> Poll<Option<Arc<Peer>>> {
        unreachable!()
    }
}
struct OwnRecorder;

impl Recorder for OwnRecorder {
    fn configure(&mut self, _: &mut Context<'_>) -> anyhow::Result<()> {
        unreachable!()
    }
    fn record(&mut self, _: &Gadget, _: &Source, _: &Header, _: &[u8], _: &mut Output) {
        unreachable!()
    }
    fn tick(&mut self, _: &mut Context<'_>) -> anyhow::Result<()> {
        unreachable!()
    }
    fn container_joined(&mut self, _: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        unreachable!()
    }
    fn container_left(&mut self, _: &Source, _: Departure, _: &mut Context<'_>) -> anyhow::Result<()> {
        unreachable!()
    }
    fn operate(&mut self, _: Operation, _: &mut Context<'_>) -> anyhow::Result<()> {
        unreachable!()
    }
    fn is_waiting(&mut self, _: &mut Context<'_>) -> anyhow::Result<bool> {
        unreachable!()
    }
    fn finish(&mut self, _: &mut Context<'_>) -> anyhow::Result<()> {
        unreachable!()
    }
}
struct LeastRecorder;

impl Recorder for LeastRecorder {}
fn setup<'a>(probe: &'a mut Probe, node: &'a NodeContext, tenant: Option<&'a str>, resumed: bool) -> Setup<'a> {
    Setup { probe, node, tenant, resumed }
}
implements!(Setup<'static>: Send + Sync);
fn plain_events(configure: fn(&mut Probe, &Params) -> anyhow::Result<()>) -> Box<dyn Recorder> {
    tracelet::gadgets::plain_events(configure)
}
fn all() -> impl Iterator<Item = &'static Gadget> {
    tracelet::gadgets::all()
}
fn find(name: &str) -> Option<&'static Gadget> {
    tracelet::gadgets::find(name)
}
