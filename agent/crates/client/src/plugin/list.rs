//! `list`.

use jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, ResourceExt as _};
use serde_json::json;
use tracelet_core::api::{Filter, PARENT_LABEL, Stored, Trace};

use super::cluster::Cluster;
use crate::render::{Listing, ObjectFormat, note};

/// Each Trace may hold a megabyte of output.
const PAGE: u32 = 50;
const HEADINGS: [&str; 12] = [
    "NAMESPACE",
    "NAME",
    "GADGET",
    "STATE",
    "NODES",
    "EVENTS",
    "AGE",
    "MODE",
    "CONTAINERS",
    "LOST",
    "FILTER",
    "MESSAGE",
];
const WIDE_ONLY: std::ops::Range<usize> = 7..11;

#[derive(clap::Args)]
pub struct Args {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The Traces with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Also the Trace that a cluster-wide one has on each node
    #[arg(long)]
    children: bool,
    /// How to print them
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t, ignore_case = true)]
    output: ObjectFormat,
    /// Leave out the table's heading
    #[arg(long)]
    no_headers: bool,
}

#[derive(Default)]
pub struct Query<'a> {
    /// `None` for all.
    pub namespace: Option<&'a str>,
    pub labels: Option<&'a str>,
    pub with_children: bool,
    pub with_output: bool,
}

pub async fn traces(cluster: &Cluster, query: Query<'_>) -> anyhow::Result<Vec<Trace>> {
    let api = query.namespace.map_or_else(|| Api::all(cluster.client.clone()), |namespace| cluster.traces(namespace));
    let no_children = format!("!{PARENT_LABEL}");
    let labels = query.labels.into_iter().chain((!query.with_children).then_some(no_children.as_str()));
    let mut params = ListParams::default().labels(&labels.collect::<Vec<_>>().join(",")).limit(PAGE);
    let mut traces = Vec::new();
    loop {
        let page = cluster.ask_traces(api.list(&params)).await?;
        for Stored(mut trace) in page.items {
            if let Some(status) = trace.status.as_mut().filter(|_| !query.with_output) {
                status.output = None;
            }
            traces.push(trace);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(traces);
        }
    }
}

pub async fn run(args: Args, cluster: &Cluster) -> anyhow::Result<()> {
    let is_table = matches!(args.output, ObjectFormat::Table | ObjectFormat::Wide);
    let namespace = (!args.all_namespaces).then_some(cluster.namespace.as_str());
    let query =
        Query { namespace, labels: args.selector.as_deref(), with_children: args.children, with_output: !is_table };
    let traces = traces(cluster, query).await?;
    if traces.is_empty() && is_table {
        note(&format!("No Traces found{}.", namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default()));
        return Ok(());
    }
    args.output.print(&json!({ "apiVersion": "v1", "kind": "List", "items": traces }), |wide| {
        let shown = |index: usize| (index > 0 || args.all_namespaces) && (wide || !WIDE_ONLY.contains(&index));
        let pick =
            |cells: [String; 12]| cells.into_iter().enumerate().filter_map(|(at, cell)| shown(at).then_some(cell));
        let mut listing = Listing::new(&pick(HEADINGS.map(String::from)).collect::<Vec<_>>());
        traces.iter().for_each(|trace| listing.row(pick(row(trace, Timestamp::now()))));
        listing.text_with_heading(!args.no_headers)
    })
}

fn row(trace: &Trace, now: Timestamp) -> [String; 12] {
    let status = trace.status.clone().unwrap_or_default();
    let or_dash = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into());
    let deleting = trace.metadata.deletion_timestamp.as_ref().map(|_| "Terminating".into());
    let nodes =
        status.nodes.map(|nodes| format!("{}/{}", nodes.ready.saturating_sub(nodes.failed.len() as u32), nodes.total));
    [
        or_dash(trace.namespace()),
        trace.name_any(),
        or_dash(Some(trace.spec.gadget.clone())),
        or_dash(deleting.or(status.state.map(|state| format!("{state:?}")))),
        or_dash(nodes.or(Some(trace.spec.node.clone()))),
        or_dash(status.events.map(|events| events.seen.to_string())),
        or_dash(trace.creation_timestamp().map(|created| age(now.duration_since(created.0).as_secs()))),
        or_dash(Some(trace.spec.output_mode.clone())),
        or_dash(status.containers.map(|count| count.to_string())),
        or_dash(status.events.map(|events| events.lost.to_string())),
        or_dash(trace.spec.filter.as_ref().map(filter_in_words)),
        status.operation_error.filter(|error| !error.is_empty()).or(status.operation_warning).unwrap_or_default(),
    ]
}

fn age(seconds: i64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds.max(0) / size)
}

fn filter_in_words(filter: &Filter) -> String {
    let pod = filter.podname.as_ref().or(filter.podname_alias.as_ref());
    let named = [("ns", filter.namespace.as_ref()), ("pod", pod), ("container", filter.container_name.as_ref())];
    let named = named.into_iter().filter_map(|(kind, name)| Some(format!("{kind}/{}", name?)));
    let workload = filter.workload.iter().map(|workload| format!("{}/{}", workload.kind, workload.name));
    let labels = filter.labels.iter().flatten().map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or("")));
    let expressions = filter.label_expressions.iter().flatten();
    let expressions = expressions.map(|term| format!("{}:{}({})", term.key, term.operator, term.values.join(",")));
    named.chain(workload).chain(labels).chain(expressions).collect::<Vec<_>>().join(",")
}
