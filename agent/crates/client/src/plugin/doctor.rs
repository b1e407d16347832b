//! `doctor`: what works in the cluster and on each node, and why not.

use std::collections::BTreeMap;

use anyhow::ensure;
use futures::StreamExt as _;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt as _};
use serde::Serialize;
use tracelet_core::api::{CONFIG_NAME, CustomGadget, GadgetConfig, SUITS_KERNEL, Stored, can_have_agent};
use tracelet_core::check::Verdict;

use super::cluster::Cluster;
use super::{agents, cluster, custom};
use crate::Exit;
use crate::arguments::{AnyGadgetName, Named, unknown_gadget};
use crate::render::{Listing, ObjectFormat, note};
use crate::report::causes;

const NODES_AT_ONCE: usize = 16;
const ANSWER_BYTES: u64 = 1 << 20;
/// Where the DaemonSet mounts the node's cgroups.
const CGROUP_ROOT: &str = "/host/sys/fs/cgroup";

#[derive(clap::Args)]
pub struct Args {
    /// The gadgets to try loading on each node [default: all]
    #[arg(value_parser = AnyGadgetName, hide_possible_values = true)]
    gadgets: Vec<Named>,
    /// This node only
    #[arg(long, value_name = "NAME", value_parser = cluster::name)]
    node: Option<String>,
    /// How to print the findings
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t, ignore_case = true)]
    output: ObjectFormat,
}

#[derive(Default, Serialize)]
struct Findings {
    cluster: Vec<Finding>,
    nodes: Vec<NodeFindings>,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    /// `None` for a limit, or for what this user cannot see.
    ok: Option<bool>,
    detail: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeFindings {
    name: String,
    kernel: String,
    runtime: String,
    agent: Option<String>,
    ready: bool,
    /// Empty when they were not tried.
    gadgets: Vec<Verdict>,
    problems: Vec<String>,
}

impl Findings {
    fn add(&mut self, check: &'static str, ok: Option<bool>, detail: impl Into<String>) {
        self.cluster.push(Finding { check, ok, detail: detail.into() });
    }
}

pub async fn run(args: Args, cluster: &Cluster) -> anyhow::Result<()> {
    let mut findings = Findings::default();
    findings.add("API server", Some(true), cluster.ask(cluster.client.apiserver_version()).await?.git_version);
    let declared: Vec<CustomGadget> = chosen(&args.gadgets, custom::list(cluster).await?.unwrap_or_default())?;
    check_traces(cluster, &mut findings).await?;
    check_config(cluster, &mut findings).await?;
    let may_exec = agents::may_exec(cluster).await?;
    if may_exec {
        findings.add("Streams", Some(true), "you may exec into the agents' pods");
    } else {
        findings.add(
            "Streams",
            None,
            "no exec into the agents' pods: `run` reads the status, and no gadget is tried here",
        );
    }
    match agents::list(cluster, args.node.as_deref()).await {
        Ok(pods) => check_nodes(&args, cluster, &pods, may_exec, &mut findings).await?,
        Err(error) => findings.add("Agents", None, causes(&error)),
    }
    check_custom(&declared, &mut findings);
    args.output.print(&findings, |wide| text(&findings, wide))?;
    let in_cluster = findings.cluster.iter().filter(|finding| finding.ok == Some(false)).count();
    let problems = in_cluster + findings.nodes.iter().map(|node| node.problems.len()).sum::<usize>();
    ensure!(problems == 0, "problems found: {problems}");
    Ok(())
}

/// The CustomGadgets that are `named`, or all.
fn chosen(named: &[Named], mut all: Vec<CustomGadget>) -> Result<Vec<CustomGadget>, Exit> {
    let names: Vec<String> = all.iter().map(CustomGadget::name_any).collect();
    if let Some(unknown) = named.iter().find(|one| matches!(one, Named::Custom(name) if !names.contains(name))) {
        return Err(Exit::Usage(unknown_gadget(unknown.name(), &names)));
    }
    all.retain(|object| named.is_empty() || named.iter().any(|one| one.name() == object.name_any()));
    Ok(all)
}

/// By what the agents have said of each kernel.
fn check_custom(declared: &[CustomGadget], findings: &mut Findings) {
    for object in declared {
        let (name, status) = (object.name_any(), object.current_status());
        let (ok, verdict): (Option<bool>, String) = match status.map(|status| (&status.error, &status.kernels)) {
            None => (None, "no agent has looked at it yet".into()),
            Some((Some(error), kernels)) if kernels.is_empty() => (Some(false), error.clone()),
            Some((_, kernels)) => {
                let suited: usize = kernels.values().filter(|verdict| *verdict == SUITS_KERNEL).count();
                ((suited == kernels.len()).then_some(true), format!("suits {suited} of {} kernels", kernels.len()))
            }
        };
        findings.add("CustomGadget", ok, format!("{name}: {verdict}"));
        for node in &mut findings.nodes {
            let problem = status.and_then(|status| status.kernels.get(&node.kernel)).filter(|it| *it != SUITS_KERNEL);
            node.problems.extend(problem.map(|problem| format!("{name}: {problem}")));
        }
    }
}

async fn check_traces(cluster: &Cluster, findings: &mut Findings) -> anyhow::Result<()> {
    let namespace = &cluster.namespace;
    let mut denied = Vec::new();
    for verb in ["create", "get", "list", "watch", "patch", "delete"] {
        denied.extend((!cluster.may(verb, "gadget.kinvolk.io", "traces", namespace).await?).then_some(verb));
    }
    if !denied.is_empty() {
        let advice = "ask for a RoleBinding to the ClusterRole tracelet-tenant";
        findings.add("Traces", Some(false), format!("you may not {} them in {namespace}; {advice}", denied.join(", ")));
        return Ok(());
    }
    match cluster.ask_traces(cluster.traces(namespace).list_metadata(&ListParams::default().limit(1))).await {
        Ok(_) => findings.add("Traces", Some(true), format!("you may run them in namespace {namespace}")),
        Err(error) => findings.add("Traces", Some(false), causes(&error)),
    }
    Ok(())
}

async fn check_config(cluster: &Cluster, findings: &mut Findings) -> anyhow::Result<()> {
    let api = Api::<Stored<GadgetConfig>>::all(cluster.client.clone());
    let (ok, detail) = match cluster.answer(api.get(CONFIG_NAME)).await? {
        Ok(Stored(config)) => match (config.status.and_then(|status| status.error), config.spec.disabled_gadgets) {
            (Some(error), _) => (Some(false), format!("the last good one stays in force: {error}")),
            (None, Some(disabled)) if !disabled.is_empty() => (None, format!("disables {}", disabled.join(", "))),
            (None, _) => (Some(true), "valid".into()),
        },
        Err(error) if cluster::is_not_found(&error) => (Some(true), "none, so the defaults hold".into()),
        Err(_) => (None, "you may not read it".into()),
    };
    findings.add("GadgetConfig", ok, detail);
    Ok(())
}

async fn check_nodes(
    args: &Args,
    cluster: &Cluster,
    pods: &[Pod],
    may_exec: bool,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let mut nodes = BTreeMap::<String, (Option<Node>, Option<&Pod>)>::new();
    let params = ListParams {
        field_selector: args.node.as_ref().map(|name| format!("metadata.name={name}")),
        ..Default::default()
    };
    // A user who may not list nodes still learns of those that have an agent.
    for node in cluster.answer(Api::<Node>::all(cluster.client.clone()).list(&params)).await?.into_iter().flatten() {
        nodes.insert(node.name_any(), (Some(node), None));
    }
    for pod in pods.iter().filter(|pod| !agents::node_of(pod).is_empty()) {
        let (_, agent) = nodes.entry(agents::node_of(pod).into()).or_default();
        *agent = agent.filter(|other| other.metadata.deletion_timestamp.is_none()).or(Some(pod));
    }
    match &args.node {
        Some(name) if nodes.is_empty() => findings.add("Agents", Some(false), format!("there is no node {name}")),
        None if pods.is_empty() => {
            let advice = "run `kubectl tracelet deploy`, or name theirs with --agent-namespace";
            findings.add("Agents", Some(false), format!("none in namespace {}; {advice}", cluster.agent_namespace));
        }
        _ if may_exec && args.gadgets.is_empty() => note("Loading each gadget on each node, without attaching it..."),
        _ => {}
    }
    let built_in: Vec<&str> =
        args.gadgets.iter().filter(|one| matches!(one, Named::BuiltIn(_))).map(Named::name).collect();
    let to_try: Option<&[&str]> = (may_exec && built_in.is_empty() == args.gadgets.is_empty()).then_some(&built_in);
    let examine = |(name, (node, pod))| examine(name, node, pod, to_try, cluster);
    findings.nodes = futures::stream::iter(nodes).map(examine).buffered(NODES_AT_ONCE).collect().await;
    Ok(())
}

async fn examine(
    name: String,
    node: Option<Node>,
    pod: Option<&Pod>,
    to_try: Option<&[&str]>,
    cluster: &Cluster,
) -> NodeFindings {
    let needs_agent: bool = node.as_ref().is_none_or(|node| can_have_agent(node.labels()));
    let info = node.and_then(|node| node.status?.node_info).unwrap_or_default();
    let mut found = NodeFindings {
        name,
        kernel: info.kernel_version,
        runtime: info.container_runtime_version,
        agent: pod.map(Pod::name_any),
        ..NodeFindings::default()
    };
    let Some(pod) = pod else {
        found.problems.extend(needs_agent.then(|| "no agent; see the DaemonSet's nodeSelector and tolerations".into()));
        return found;
    };
    found.problems.extend(agents::trouble(pod).map(|why| format!("agent {}: {why}", pod.name_any())));
    found.ready = found.problems.is_empty();
    if let Some(gadgets) = to_try.filter(|_| found.ready) {
        let command: Vec<&str> = [&["check", "--json", "--cgroup-root", CGROUP_ROOT], gadgets].concat();
        match agents::ask(cluster, pod, &command, ANSWER_BYTES).await {
            Ok(verdicts) => found.gadgets = verdicts,
            Err(error) => found.problems.push(format!("cannot try the gadgets: {}", causes(&error))),
        }
    }
    let refused = found.gadgets.iter().filter_map(|one| Some(format!("{}: {}", one.gadget, one.problem.as_ref()?)));
    found.problems.extend(refused);
    found
}

fn text(findings: &Findings, wide: bool) -> String {
    let mut checks = Listing::new(&["CHECK", "RESULT", "DETAIL"]);
    for Finding { check, ok, detail } in &findings.cluster {
        checks.row([*check, ok.map_or("note", |ok| if ok { "ok" } else { "FAILED" }), detail.as_str()]);
    }
    let headings = ["NODE", "KERNEL", "RUNTIME", "AGENT", "GADGETS", "POD"];
    let columns = headings.len() - usize::from(!wide);
    let mut nodes = Listing::new(headings.get(..columns).unwrap_or_default());
    let mut problems = Listing::new(&["NODE", "PROBLEM"]);
    for node in &findings.nodes {
        let loaded = node.gadgets.iter().filter(|verdict| verdict.problem.is_none()).count();
        let gadgets =
            if node.gadgets.is_empty() { String::new() } else { format!("{loaded} of {} load", node.gadgets.len()) };
        let agent = node.agent.as_ref().map_or("none", |_| if node.ready { "ready" } else { "not ready" });
        let cells =
            [&node.name, &node.kernel, &node.runtime, agent, &gadgets, node.agent.as_deref().unwrap_or_default()];
        nodes.row(cells.into_iter().take(columns).map(|cell| if cell.is_empty() { "-" } else { cell }));
        node.problems.iter().for_each(|problem| problems.row([&node.name, problem]));
    }
    let tables = [checks, nodes, problems].into_iter().filter(|table| !table.is_empty());
    tables.map(Listing::text).collect::<Vec<_>>().join("\n")
}
