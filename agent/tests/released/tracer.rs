//! `tracelet::tracer` as it was released.

use super::is;
use std::fmt::Debug;
use std::fmt::Display;
use std::sync::Arc;
use tokio::sync::watch::Receiver;
use tracelet::containers::Census;
use tracelet::containers::CgroupId;
use tracelet::containers::Selector;
use tracelet::gadgets::Attribution;
use tracelet::gadgets::Gadget;
use tracelet::gadgets::NodeContext;
use tracelet::gadgets::Operation;
use tracelet::gadgets::parameters::Params;
use tracelet::kernel::Kernel;
use tracelet::output::Destination;
use tracelet::output::Earlier;
use tracelet::output::Report;
use tracelet::output::Source;
use tracelet::tracer::Population;
use tracelet::tracer::Run;
use tracelet::tracer::RunError;
use tracelet::tracer::RunSpec;
use tracelet::tracer::Selection;
use tracelet::tracer::Settings;
use tracelet::tracer::Tracer;

fn selection_attribute(this: &Selection, cgroup: CgroupId) -> Attribution<'_> {
    Selection::attribute(this, cgroup)
}
fn selection_running(this: &Selection) -> impl Iterator<Item = &Source> {
    Selection::running(this)
}
fn selection_cgroups_of<'a>(this: &'a Selection, container_id: &'a str) -> impl Iterator<Item = CgroupId> + 'a {
    Selection::cgroups_of(this, container_id)
}
implements!(Selection: Default + Send + Sync);
fn node_context_is_the_same(it: tracelet::gadgets::NodeContext) -> tracelet::tracer::NodeContext {
    it
}
fn counts_is_the_same(it: tracelet::output::Counts) -> tracelet::tracer::Counts {
    it
}
fn destination_is_the_same(it: tracelet::output::Destination) -> tracelet::tracer::Destination {
    it
}
fn earlier_is_the_same(it: tracelet::output::Earlier) -> tracelet::tracer::Earlier {
    it
}
fn report_is_the_same(it: tracelet::output::Report) -> tracelet::tracer::Report {
    it
}
fn resource_is_the_same(it: tracelet::output::Resource) -> tracelet::tracer::Resource {
    it
}
const _: &str = tracelet::tracer::NO_MATCH;
const _: u32 = tracelet::tracer::DEFAULT_RING_BYTES;
fn run_error(it: RunError) {
    match it {
        RunError::Ended(p0) => is::<String>(p0),
        RunError::Refused(p0) => is::<String>(p0),
    }
}
implements!(RunError: Clone + Debug + Display + Eq + PartialEq + Send + Sync + std::error::Error);
fn settings(selector: Selector, params: Params, output_bytes: usize) -> Settings {
    Settings { selector, params, output_bytes }
}
implements!(Settings: Clone + Debug + Default + Eq + PartialEq + Send + Sync);
fn run_spec(
    gadget: &'static Gadget,
    settings: Settings,
    destination: Destination,
    ring_bytes: u32,
    tenant: Option<String>,
    earlier: Option<Earlier>,
) -> RunSpec {
    RunSpec { gadget, settings, destination, ring_bytes, tenant, earlier }
}
implements!(RunSpec: Send);
fn population(it: Population) {
    match it {
        Population::Host => {}
        Population::Containers(p0) => is::<Receiver<Arc<Census>>>(p0),
        Population::Cgroups(p0) => is::<Receiver<Arc<Census>>>(p0),
    }
}
implements!(Population: Clone + Send + Sync);
fn tracer_new(kernel: Arc<Kernel>, census: Receiver<Arc<Census>>, node: NodeContext) -> Tracer {
    Tracer::new(kernel, census, node)
}
fn tracer_of(kernel: Arc<Kernel>, population: Population, node: NodeContext) -> Tracer {
    Tracer::of(kernel, population, node)
}
async fn tracer_start(this: &Tracer, spec: RunSpec) -> Result<Run, RunError> {
    Tracer::start(this, spec).await
}
async fn tracer_collect(this: &Tracer, spec: RunSpec) -> Result<Report, RunError> {
    Tracer::collect(this, spec).await
}
implements!(Tracer: Clone + Send + Sync);
async fn run_update(this: &Run, settings: Settings) -> Result<(), RunError> {
    Run::update(this, settings).await
}
async fn run_report(this: &Run) -> Result<Report, RunError> {
    Run::report(this).await
}
async fn run_operate(this: &Run, operation: Operation, params: Params) -> Result<Report, RunError> {
    Run::operate(this, operation, params).await
}
async fn run_stop(this: Run) -> Result<Report, RunError> {
    Run::stop(this).await
}
implements!(Run: Send + Sync);
