//! From `deploy/web -n shop -l a=b` to a Trace's namespace, node and filter.

use anyhow::Context as _;
use k8s_openapi::api::core::v1::Service;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use tracelet_core::api::labels::Labels;
use tracelet_core::api::{Filter, TraceSpec, Workload, labels};
use tracelet_core::event::Value;
use tracelet_core::event::identity::{CONTAINER_NAME, NAMESPACE, NODE, OWNER_KIND, OWNER_NAME, POD_NAME};
use tracelet_core::gadgets::{Gadget, Scope};
use tracelet_core::text::nearest;

use super::cluster;
use super::cluster::Cluster;
use crate::Exit;
use crate::render::Extent;

/// Each one's group, name and short name.
const USUAL_KINDS: [(&str, &str, &str); 6] = [
    ("apps", "Deployment", "deploy"),
    ("apps", "StatefulSet", "sts"),
    ("apps", "DaemonSet", "ds"),
    ("apps", "ReplicaSet", "rs"),
    ("batch", "Job", "job"),
    ("batch", "CronJob", "cj"),
];
const NAMES_COMPARED: u32 = 500;

#[derive(Clone)]
enum Object {
    Pod(String),
    Service(String),
    Workload(Workload),
}

#[derive(Default, clap::Args)]
#[command(next_help_heading = "What to trace")]
pub struct Target {
    /// A pod's name, or KIND/NAME of a Service or of any owner, such as deploy/web [default: every pod]
    #[arg(value_name = "TARGET", value_parser = object)]
    object: Option<Object>,
    /// Pods in every namespace; the Trace is then created in the agents' own
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Pods with these labels, such as app=web,tier!=db
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = labels::parse)]
    selector: Option<Labels>,
    /// Containers of this name
    #[arg(short, long, value_name = "NAME", value_parser = cluster::name)]
    container: Option<String>,
    /// This node only
    #[arg(long, value_name = "NAME", value_parser = cluster::name)]
    node: Option<String>,
    /// Nodes with these labels, such as zone=a
    #[arg(long, value_name = "LABELS", value_parser = node_labels, conflicts_with = "node")]
    node_selector: Option<Labels>,
    /// Create the Trace in this admin namespace, instead of beside the pods
    #[arg(long, value_name = "NAMESPACE", value_parser = cluster::namespace)]
    trace_namespace: Option<String>,
}

fn object(text: &str) -> Result<Object, String> {
    let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
    let name = cluster::name(name)?;
    match kind.to_lowercase().as_str() {
        "po" | "pod" | "pods" => Ok(Object::Pod(name)),
        "svc" | "service" | "services" => Ok(Object::Service(name)),
        "no" | "node" | "nodes" => Err(format!("a node owns no pods to trace; use -A --node {name}")),
        "" => Err("expected NAME or KIND/NAME".into()),
        _ => Ok(Object::Workload(Workload { kind: kind.into(), name, ..Workload::default() })),
    }
}

fn node_labels(text: &str) -> Result<Labels, String> {
    let labels = labels::parse(text)?;
    if labels.expressions.is_empty() { Ok(labels) } else { Err("nodes are selected by KEY=VALUE only".into()) }
}

fn usual_kind(typed: &str) -> Option<(&'static str, &'static str, &'static str)> {
    let is_typed = |&(_, own, short): &(&str, &str, &str)| {
        [own, &format!("{own}s"), short].iter().any(|spelling| spelling.eq_ignore_ascii_case(typed))
    };
    USUAL_KINDS.into_iter().find(is_typed)
}

fn takes_filter(gadget: &Gadget) -> bool {
    matches!(gadget.scope, Scope::Container | Scope::Pod)
}

impl Target {
    pub fn of_pod(name: &str, container: Option<String>) -> Self {
        Self { object: Some(Object::Pod(name.into())), container, ..Self::default() }
    }

    /// Set if it is one pod of one namespace.
    pub fn pod_name(&self) -> Option<&str> {
        if let (Some(Object::Pod(name)), false) = (&self.object, self.all_namespaces) { Some(name) } else { None }
    }

    /// Whether an event is of the pod or the workload that it names. Labels and Services choose only among running pods.
    pub fn covers(&self, event: &Value, cluster: &Cluster) -> bool {
        let is = |key, wanted: Option<&String>| wanted.is_none_or(|wanted| event.text(key) == Some(wanted));
        let is_named: bool = match &self.object {
            Some(Object::Pod(name)) => is(POD_NAME, Some(name)),
            Some(Object::Workload(Workload { kind, name, .. })) => {
                let kind: &str = usual_kind(kind).map_or(kind, |(_, own, _)| own);
                is(OWNER_NAME, Some(name)) && event.text(OWNER_KIND).is_some_and(|own| own.eq_ignore_ascii_case(kind))
            }
            Some(Object::Service(_)) | None => false,
        };
        is_named
            && self.selector.is_none()
            && is(NAMESPACE, Some(&cluster.namespace).filter(|_| !self.all_namespaces))
            && is(CONTAINER_NAME, self.container.as_ref())
            && is(NODE, self.node.as_ref())
    }

    /// For a heading.
    pub fn description(&self, cluster: &Cluster) -> String {
        match &self.object {
            Some(Object::Pod(name)) => name.clone(),
            Some(Object::Service(name)) => format!("svc/{name}"),
            Some(Object::Workload(Workload { kind, name, .. })) => format!("{kind}/{name}"),
            None if self.all_namespaces => "the cluster".into(),
            None => format!("namespace {}", cluster.namespace),
        }
    }

    pub fn extent(&self) -> Extent {
        if self.all_namespaces { Extent::Namespaces } else { Extent::Namespace }
    }

    pub fn check(&self, gadget: &Gadget) -> Result<(), Exit> {
        if !takes_filter(gadget) && (self.object.is_some() || self.selector.is_some() || self.container.is_some()) {
            return Err(Exit::Usage(format!("{} is not about pods, so it takes no target, -l or -c", gadget.name)));
        }
        if self.all_namespaces && matches!(self.object, Some(Object::Service(_))) {
            return Err(Exit::Usage("a Service is in one namespace; use -n instead of -A".into()));
        }
        Ok(())
    }

    pub fn trace_namespace<'a>(&'a self, gadget: &Gadget, cluster: &'a Cluster) -> &'a str {
        let needs_admin = self.all_namespaces || !takes_filter(gadget);
        self.trace_namespace.as_ref().unwrap_or(if needs_admin { &cluster.agent_namespace } else { &cluster.namespace })
    }

    /// Says so if the workload is of a usual kind, and known not to exist. A Trace may well begin before it does.
    pub async fn absence(&self, cluster: &Cluster) -> Option<String> {
        let Some(Object::Workload(Workload { kind, name, .. })) = self.object.as_ref().filter(|_| !self.all_namespaces)
        else {
            return None;
        };
        let (group, kind, _) = usual_kind(kind)?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), &cluster.namespace, &resource);
        if cluster.ask(api.get_metadata_opt(name)).await.ok()?.is_some() {
            return None;
        }
        let others = cluster.ask(api.list_metadata(&ListParams::default().limit(NAMES_COMPARED))).await;
        let names = others.iter().flat_map(|list| &list.items).filter_map(|other| other.metadata.name.as_deref());
        let advice: String =
            nearest(name, names).map(|nearest| format!("; did you mean {nearest:?}?")).unwrap_or_default();
        Some(format!("namespace {} has no {kind} {name:?}{advice}", cluster.namespace))
    }

    pub async fn spec(&self, gadget: &Gadget, cluster: &Cluster) -> anyhow::Result<TraceSpec> {
        let Labels { mut equal, mut expressions } = self.selector.clone().unwrap_or_default();
        let mut filter = Filter {
            namespace: (!self.all_namespaces).then(|| cluster.namespace.clone()),
            container_name: self.container.clone(),
            ..Filter::default()
        };
        match self.object.clone() {
            Some(Object::Pod(name)) => filter.podname = Some(name),
            Some(Object::Workload(workload)) => filter.workload = Some(workload),
            Some(Object::Service(name)) => {
                let behind = pods_behind(&name, cluster).await?;
                let given = equal.iter().map(|(key, value)| format!("{key}={value}"));
                let both = labels::parse(&given.chain(behind).collect::<Vec<_>>().join(",")).map_err(Exit::Usage)?;
                equal = both.equal;
                expressions.extend(both.expressions);
            }
            None => {}
        }
        filter.labels = (!equal.is_empty()).then(|| equal.into_iter().map(|(key, value)| (key, Some(value))).collect());
        filter.label_expressions = (!expressions.is_empty()).then_some(expressions);
        Ok(TraceSpec {
            gadget: gadget.name.into(),
            node: self.node.clone().unwrap_or_default(),
            node_selector: self.node_selector.clone().unwrap_or_default().equal,
            filter: Some(filter).filter(|filter| takes_filter(gadget) && *filter != Filter::default()),
            ..TraceSpec::default()
        })
    }
}

/// The Service's selector, as `KEY=VALUE` terms.
async fn pods_behind(name: &str, cluster: &Cluster) -> anyhow::Result<Vec<String>> {
    let service: Service = cluster.ask(Api::namespaced(cluster.client.clone(), &cluster.namespace).get(name)).await?;
    let labels = service.spec.and_then(|spec| spec.selector).filter(|labels| !labels.is_empty());
    let labels = labels.with_context(|| format!("Service {name} selects no pods"))?;
    Ok(labels.iter().map(|(key, value)| format!("{key}={value}")).collect())
}
