//! `tracelet::output` as it was released.

use super::is;
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt::Debug;
use std::fmt::Display;
use std::io::BufReader;
use std::ops::Add;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use tracelet::containers::Container;
use tracelet::containers::Pod;
use tracelet::gadgets::parameters::Params;
use tracelet::output::Counts;
use tracelet::output::Destination;
use tracelet::output::Earlier;
use tracelet::output::Format;
use tracelet::output::LineSink;
use tracelet::output::Output;
use tracelet::output::Report;
use tracelet::output::Resource;
use tracelet::output::SinkError;
use tracelet::output::Source;
use tracelet::output::json::Object;
use tracelet::output::json::Value;
use tracelet::output::json::Word;
use tracelet::output::merge::Merge;
use tracelet::output::merge::Merged;
use tracelet::output::stream::Cursor;
use tracelet::output::stream::Request;
use tracelet::output::stream::Start;
use tracelet::output::stream::Stream;
use tracelet::output::stream::Streams;

fn budget_stored_size(text: &[u8]) -> usize {
    tracelet::output::budget::stored_size(text)
}
fn budget_fit_array<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>, budget: usize) -> (String, usize) {
    tracelet::output::budget::fit_array(items, budget)
}
fn budget_into_text(bytes: Vec<u8>) -> String {
    tracelet::output::budget::into_text(bytes)
}
fn json_object_write(buffer: &mut Vec<u8>, fill: impl FnOnce(&mut Object<'_>)) {
    Object::write(buffer, fill)
}
fn json_object_members(fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
    Object::members(fill)
}
fn json_object_put<'s, 'o>(this: &'s mut Object<'o>, key: &'static str, value: impl Value) -> &'s mut Object<'o> {
    Object::put(this, key, value)
}
fn json_object_put_some<'s, 'o>(this: &'s mut Object<'o>, key: &'static str, value: impl Value) -> &'s mut Object<'o> {
    Object::put_some(this, key, value)
}
fn json_object_list<'s, 'o, V: Value>(
    this: &'s mut Object<'o>,
    key: &'static str,
    items: impl IntoIterator<Item = V>,
) -> &'s mut Object<'o> {
    Object::list(this, key, items)
}
fn json_object_objects<'s, 'o, T>(
    this: &'s mut Object<'o>,
    key: &'static str,
    items: impl IntoIterator<Item = T>,
    fill: impl FnMut(T, &mut Object<'_>),
) -> &'s mut Object<'o> {
    Object::objects(this, key, items, fill)
}
fn json_object_object<'s, 'o>(
    this: &'s mut Object<'o>,
    key: &'static str,
    fill: impl FnOnce(&mut Object<'_>),
) -> &'s mut Object<'o> {
    Object::object(this, key, fill)
}
fn json_object_splice<'s, 'o>(this: &'s mut Object<'o>, members: &[u8]) -> &'s mut Object<'o> {
    Object::splice(this, members)
}
implements!(Object<'static>: Send + Sync);
struct OwnValue;

impl Value for OwnValue {
    fn write(&self, _: &mut Vec<u8>) {
        unreachable!()
    }
    fn is_zero(&self) -> bool {
        unreachable!()
    }
}
fn json_word<'a>(inner: &'a str) -> Word<'a> {
    Word(inner)
}
implements!(Word<'static>: Clone + Copy + Send + Sync + Value);
fn merge_merge(it: fn(&[&str], &Params, usize) -> Merged) -> Merge {
    it
}
fn merge_merged(output: String, omitted: u64, warnings: Vec<String>) -> Merged {
    Merged { output, omitted, warnings }
}
implements!(Merged: Debug + Default + Eq + PartialEq + Send + Sync);
fn merge_events_by_time(outputs: &[&str], p1: &Params, budget: usize) -> Merged {
    tracelet::output::merge::events_by_time(outputs, p1, budget)
}
fn merge_arrays_joined(outputs: &[&str], p1: &Params, budget: usize) -> Merged {
    tracelet::output::merge::arrays_joined(outputs, p1, budget)
}
fn stream_client_connect(socket: &Path, request: &Request) -> anyhow::Result<BufReader<UnixStream>> {
    tracelet::output::stream::client::connect(socket, request)
}
implements!(Cursor: Clone + Copy + Debug + Display + Eq + FromStr + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
const _: &str = tracelet::output::stream::MISSED_MESSAGE;
fn stream_request(id: Option<String>, start: Start, cursors: bool, until_stopped: bool) -> Request {
    Request { id, start, cursors, until_stopped }
}
implements!(Request: Clone + Debug + Default + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn stream_start(it: Start) {
    match it {
        Start::Recent | Start::Run => {}
        Start::After(p0) => is::<Cursor>(p0),
    }
}
implements!(Start: Clone + Copy + Debug + Default + Eq + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
const _: &str = tracelet::output::stream::SOCKET;
fn stream_streams_serve(socket: &Path, node: &str) -> anyhow::Result<Streams> {
    Streams::serve(socket, node)
}
fn stream_streams_open(this: &Streams, id: &str) -> Stream {
    Streams::open(this, id)
}
implements!(Streams: Clone + Send + Sync);
fn stream_stream_sink(this: &Stream) -> Box<dyn LineSink> {
    Stream::sink(this)
}
fn stream_stream_publish(this: &Stream, line: &str) {
    Stream::publish(this, line)
}
implements!(Stream: Send + Sync);
fn counts(seen: u64, kept: u64, omitted: u64, lost: u64, unattributed: u64) -> Counts {
    Counts { seen, kept, omitted, lost, unattributed }
}
const fn counts_new(kept: u64, omitted: u64, lost: u64) -> Counts {
    Counts::new(kept, omitted, lost)
}
fn counts_omitting(this: Counts, count: u64) -> Counts {
    Counts::omitting(this, count)
}
implements!(Counts: Add + Clone + Copy + Debug + Default + Eq + JsonSchema + PartialEq + Send + Serialize + Sync + serde::de::DeserializeOwned);
fn file_path(root: &Path, namespace: &str, name: &str, spec_output: Option<&str>) -> Result<PathBuf, String> {
    tracelet::output::file_path(root, namespace, name, spec_output)
}
struct OwnLineSink;

impl LineSink for OwnLineSink {
    fn write(&mut self, _: &[u8]) -> Result<(), SinkError> {
        unreachable!()
    }
    fn note_loss(&mut self, _: u64) {
        unreachable!()
    }
}
struct LeastLineSink;

impl LineSink for LeastLineSink {
    fn write(&mut self, _: &[u8]) -> Result<(), SinkError> {
        unreachable!()
    }
}
fn sink_error(written: usize, cause: std::io::Error) -> SinkError {
    SinkError { written, cause }
}
implements!(SinkError: Debug + Send + Sync);
fn earlier(output: Option<String>, events: Counts) -> Earlier {
    Earlier { output, events }
}
implements!(Earlier: Clone + Debug + Default + Send + Sync);
fn report(
    output: Option<String>,
    events: Counts,
    containers: u32,
    warnings: Vec<String>,
    resources: Vec<Resource>,
) -> Report {
    Report { output, events, containers, warnings, resources }
}
implements!(Report: Clone + Debug + Default + PartialEq + Send + Sync);
fn resource(
    group: &'static str,
    kind: &'static str,
    container: Arc<Container>,
    annotation_prefix: &'static str,
    spec: serde_json::Value,
) -> Resource {
    Resource { group, kind, container, annotation_prefix, spec }
}
implements!(Resource: Clone + Debug + PartialEq + Send + Sync);
fn source_new(container: Arc<Container>) -> Source {
    Source::new(container)
}
fn source_of_pod(pod: Arc<Pod>) -> Source {
    Source::of_pod(pod)
}
fn source_of_node(name: &str) -> Source {
    Source::of_node(name)
}
fn source_container(this: &Source) -> &Arc<Container> {
    Source::container(this)
}
fn source_members(this: &Source) -> &[u8] {
    Source::members(this)
}
fn source_write_common(this: &Source, time: u64, object: &mut Object<'_>) {
    Source::write_common(this, time, object)
}
implements!(Source: Clone + Debug + Send + Sync);
fn format(it: fn(&[u8], &mut Object<'_>) -> Option<()>) -> Format {
    it
}
fn destination(it: Destination) {
    match it {
        Destination::Status | Destination::Resource => {}
        Destination::File(p0) => is::<PathBuf>(p0),
        Destination::Lines(p0) => is::<Box<dyn LineSink>>(p0),
    }
}
implements!(Destination: Send);
fn output_open(destination: Destination, budget: usize) -> anyhow::Result<Output> {
    Output::open(destination, budget)
}
fn output_resume(this: &mut Output, earlier: &Earlier, output_is_lines: bool) {
    Output::resume(this, earlier, output_is_lines)
}
fn output_is_status(this: &Output) -> bool {
    Output::is_status(this)
}
fn output_is_resource(this: &Output) -> bool {
    Output::is_resource(this)
}
fn output_budget(this: &Output) -> usize {
    Output::budget(this)
}
fn output_set_budget(this: &mut Output, budget: usize) {
    Output::set_budget(this, budget)
}
fn output_record(this: &mut Output, source: &Source, time: u64, record: &[u8], format: Format) {
    Output::record(this, source, time, record, format)
}
fn output_event(this: &mut Output, source: &Source, time: u64, fill: impl FnOnce(&mut Object<'_>)) {
    Output::event(this, source, time, fill)
}
fn output_line(this: &mut Output, line: &[u8], samples: u64) {
    Output::line(this, line, samples)
}
fn output_document(this: &mut Output, text: String) {
    Output::document(this, text)
}
fn output_answer(this: &mut Output, text: String) {
    Output::answer(this, text)
}
fn output_snapshot(this: &mut Output, items: &[Vec<u8>]) {
    Output::snapshot(this, items)
}
fn output_summarise(this: &mut Output, kept: u64, omitted: u64) {
    Output::summarise(this, kept, omitted)
}
fn output_resource(this: &mut Output, resource: Resource) {
    Output::resource(this, resource)
}
fn output_omit(this: &mut Output, count: u64) {
    Output::omit(this, count)
}
fn output_lose(this: &mut Output, count: u64) {
    Output::lose(this, count)
}
fn output_lost(this: &Output) -> u64 {
    Output::lost(this)
}
fn output_leave_unattributed(this: &mut Output, count: u64) {
    Output::leave_unattributed(this, count)
}
fn output_warn(this: &mut Output, topic: &'static str, message: String) {
    Output::warn(this, topic, message)
}
fn output_clear_warning(this: &mut Output, topic: &'static str) {
    Output::clear_warning(this, topic)
}
fn output_flush(this: &mut Output) {
    Output::flush(this)
}
fn output_report(this: &mut Output) -> Report {
    Output::report(this)
}
implements!(Output: Send);
