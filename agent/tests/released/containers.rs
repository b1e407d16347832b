//! `tracelet::containers` as it was released.

use super::is;
use kube::Client;
use kube::api::ApiResource;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch::Receiver;
use tracelet::containers::Catalog;
use tracelet::containers::Census;
use tracelet::containers::CgroupId;
use tracelet::containers::Container;
use tracelet::containers::Discovery;
use tracelet::containers::Index;
use tracelet::containers::IndexError;
use tracelet::containers::Kind;
use tracelet::containers::LabelExpression;
use tracelet::containers::LabelOperator;
use tracelet::containers::Occupant;
use tracelet::containers::Options;
use tracelet::containers::Owner;
use tracelet::containers::Pod;
use tracelet::containers::Retry;
use tracelet::containers::Scan;
use tracelet::containers::Selector;
use tracelet::containers::Verdict;
use tracelet::containers::Workload;
use tracelet::kernel::Kernel;
use tracelet::kernel::KernelError;

fn census(watermark: CgroupId, cgroups: FxHashMap<CgroupId, Occupant>) -> Census {
    Census { watermark, cgroups }
}
implements!(Census: Clone + Debug + Default + Send + Sync);
fn cgroup_id(it: u64) -> CgroupId {
    it
}
fn occupant(it: Occupant) {
    match it {
        Occupant::Host => {}
        Occupant::Pending(p0) => is::<Option<Arc<Pod>>>(p0),
        Occupant::Unidentified(p0) => is::<Option<Arc<Pod>>>(p0),
        Occupant::Container { container, ended } => is::<(Arc<Container>, bool)>((container, ended)),
    }
}
implements!(Occupant: Clone + Debug + Eq + PartialEq + Send + Sync);
fn scan<T>(complete_up_to: CgroupId, cgroups: Vec<(CgroupId, T)>) -> Scan<T> {
    Scan { complete_up_to, cgroups }
}
fn scan_cgroups<T>(root: &Path, describe: impl Fn(&Path) -> T) -> std::io::Result<Scan<T>> {
    tracelet::containers::scan_cgroups(root, describe)
}
fn catalog(kinds: Vec<Kind>, failed_groups: Vec<String>) -> Catalog {
    Catalog { kinds, failed_groups }
}
implements!(Catalog: Clone + Debug + Default + Send + Sync);
fn discovery_new(client: Client) -> Discovery {
    Discovery::new(client)
}
async fn discovery_resolve_kind(this: &Discovery, text: &str) -> Result<String, String> {
    Discovery::resolve_kind(this, text).await
}
async fn discovery_locate(this: &Discovery, api_version: &str, kind: &str) -> kube::Result<Option<Kind>> {
    Discovery::locate(this, api_version, kind).await
}
async fn discovery_refresh(this: &Discovery) -> kube::Result<Arc<Catalog>> {
    Discovery::refresh(this).await
}
implements!(Discovery: Clone + Send + Sync);
fn kind(resource: ApiResource, namespaced: bool, short_names: Vec<String>, watchable: bool) -> Kind {
    Kind { resource, namespaced, short_names, watchable }
}
fn kind_is_called(this: &Kind, text: &str) -> bool {
    Kind::is_called(this, text)
}
implements!(Kind: Clone + Debug + Eq + PartialEq + Send + Sync);
fn container(
    id: String,
    name: String,
    runtime: String,
    image: String,
    image_digest: String,
    cgroup_folder: PathBuf,
    pod: Arc<Pod>,
) -> Container {
    Container { id, name, runtime, image, image_digest, cgroup_folder, pod }
}
implements!(Container: Clone + Debug + Default + Eq + PartialEq + Send + Sync);
fn owner(api_version: String, kind: String, name: String, uid: String) -> Owner {
    Owner { api_version, kind, name, uid }
}
implements!(Owner: Clone + Debug + Default + Eq + Hash + PartialEq + Send + Sync);
fn pod(
    uid: String,
    node: String,
    namespace: String,
    name: String,
    labels: BTreeMap<String, String>,
    host_network: bool,
    ips: Vec<IpAddr>,
    host_ip: Option<IpAddr>,
    owners: Vec<Owner>,
) -> Pod {
    Pod { uid, node, namespace, name, labels, host_network, ips, host_ip, owners }
}
implements!(Pod: Clone + Debug + Default + Eq + PartialEq + Send + Sync);
async fn index_start(options: Options) -> Result<Index, IndexError> {
    Index::start(options).await
}
fn index_census(this: &Index) -> Receiver<Arc<Census>> {
    Index::census(this)
}
fn index_discovery(this: &Index) -> Discovery {
    Index::discovery(this)
}
implements!(Index: Clone + Send + Sync);
fn index_error(it: IndexError) {
    match it {
        IndexError::Stopped => {}
        IndexError::NoRuntimeSocket { tried } => is::<Vec<PathBuf>>(tried),
        IndexError::RuntimeRefuses { socket, cause } => is::<(PathBuf, String)>((socket, cause)),
        IndexError::Cgroups { folder, cause } => is::<(PathBuf, std::io::Error)>((folder, cause)),
        IndexError::Kernel(p0) => is::<KernelError>(p0),
    }
}
implements!(IndexError: Debug + Display + From<KernelError> + Send + Sync + std::error::Error);
fn options(
    client: Client,
    node: String,
    host_root: PathBuf,
    cri_socket: Option<PathBuf>,
    kernel: Arc<Kernel>,
) -> Options {
    Options { client, node, host_root, cri_socket, kernel }
}
implements!(Options: Send + Sync);
const fn retry_new(first: Duration, cap: Duration) -> Retry {
    Retry::new(first, cap)
}
fn retry_delay(this: &mut Retry) -> Duration {
    Retry::delay(this)
}
async fn retry_wait(this: &mut Retry) {
    Retry::wait(this).await
}
fn retry_reset(this: &mut Retry) {
    Retry::reset(this)
}
implements!(Retry: Clone + Copy + Debug + Send + Sync);
fn label_expression(key: String, operator: LabelOperator, values: Vec<String>) -> LabelExpression {
    LabelExpression { key, operator, values }
}
implements!(LabelExpression: Clone + Debug + Eq + PartialEq + Send + Sync);
fn label_operator(it: LabelOperator) {
    match it {
        LabelOperator::In | LabelOperator::NotIn | LabelOperator::Exists | LabelOperator::DoesNotExist => {}
    }
}
implements!(LabelOperator: Clone + Copy + Debug + Eq + PartialEq + Send + Sync);
fn selector(
    namespaces: Vec<String>,
    pod_name: Option<String>,
    container_name: Option<String>,
    labels: BTreeMap<String, String>,
    label_expressions: Vec<LabelExpression>,
    workload: Option<Workload>,
) -> Selector {
    Selector { namespaces, pod_name, container_name, labels, label_expressions, workload }
}
fn selector_verdict(this: &Selector, occupant: &Occupant) -> Verdict {
    Selector::verdict(this, occupant)
}
fn selector_matches(this: &Selector, container: &Container) -> bool {
    Selector::matches(this, container)
}
fn selector_matches_pod(this: &Selector, pod: &Pod) -> bool {
    Selector::matches_pod(this, pod)
}
implements!(Selector: Clone + Debug + Default + Eq + PartialEq + Send + Sync);
fn verdict(it: Verdict) {
    match it {
        Verdict::Selected | Verdict::Rejected | Verdict::Undecided => {}
    }
}
implements!(Verdict: Clone + Copy + Debug + Eq + PartialEq + Send + Sync);
fn workload(kind: String, name: String) -> Workload {
    Workload { kind, name }
}
implements!(Workload: Clone + Debug + Eq + PartialEq + Send + Sync);
