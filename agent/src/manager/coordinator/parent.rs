//! One round of work on a cluster-wide Trace: all its requests to the API server.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use tracelet_core::api::{Stored, Trace, TraceStatus, status_patch};
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::config::Config;
use tracelet_core::gadgets::Catalogue;
use tracelet_core::gadgets::Scope;
use tracelet_core::spec::ValidSpec;

use super::cache::Key;
use super::child::Child;
use super::desired::{DesiredState, Run, operation_to_accept};
use super::fleet::Fleet;
use super::gather::gather;
use super::outcome::Answers;
use super::plan::Inputs;
use super::tally::Tally;
use super::{Options, outcome, plan};

const WRITES_AT_ONCE: usize = 16;
const SHORTEST_REFRESH: Duration = Duration::from_secs(2);
const WRITTEN_BYTES_PER_SECOND: f64 = (16 << 10) as f64;
const READ_BYTES_PER_SECOND: f64 = (1 << 20) as f64;
/// Some changes are not reported by any watch, such as a new kind or a pod that has moved, so a round is repeated this
/// often.
const RECHECK: Duration = Duration::from_secs(10);

/// How long after a round the next may come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requeue {
    /// The pause before a round that a node's answer has caused.
    pub prompt: Duration,
    /// The pause before a round that only has new output to merge.
    pub refresh: Duration,
    /// The next round comes after this long, even if nothing changes.
    pub again: Option<Duration>,
}

impl Requeue {
    fn again_after(&mut self, pause: Duration) {
        self.again = Some(self.again.map_or(pause, |earlier| earlier.min(pause)));
    }

    fn again_at(&mut self, time: Option<Timestamp>) {
        if let Some(time) = time {
            self.again_after(Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default());
        }
    }
}

struct Round<'a> {
    options: &'a Options,
    fleet: &'a Fleet,
    config: &'a Config,
    api: Api<Stored<Trace>>,
    /// The output has been moved to the field `output`.
    parent: Trace,
    output: String,
    requeue: Requeue,
}

pub async fn round(options: &Options, catalogue: &Catalogue, fleet: &Fleet, key: &Key) -> Result<Requeue, Failure> {
    let api = Api::<Stored<Trace>>::namespaced(options.client.clone(), &key.namespace);
    let Some(Stored(mut parent)) = timed(api.get_opt(&key.name)).await? else {
        return Ok(Requeue::default());
    };
    if !parent.spec.node.is_empty()
        || parent.metadata.deletion_timestamp.is_some()
        || catalogue.is_pending(&parent.spec.gadget)
    {
        return Ok(Requeue::default());
    }
    let output = parent.status.as_mut().and_then(|status| status.output.take()).unwrap_or_default();
    let config = options.config.borrow().clone();
    let mut round = Round { options, fleet, config: &config, api, parent, output, requeue: Requeue::default() };
    let wanted = round.validate(catalogue).await;
    round.accept(&wanted).await?;
    let desired = DesiredState::of(&round.parent, wanted, &config, catalogue);
    let status = match desired.run.as_ref().filter(|_| !desired.is_settled(Timestamp::now())) {
        Some(run) => round.consult(&desired, run).await?,
        None => Some(outcome::status(&round.parent, &desired, None, Timestamp::now())),
    };
    if let Some(status) = status {
        // The next operation, `runMode: Auto` or a deadline may follow from a new state.
        if desired.pending.is_some() || status.state != desired.status.state {
            round.requeue.again_after(round.requeue.prompt);
        }
        round.write_status(status).await?;
    }
    Ok(round.requeue)
}

impl Round<'_> {
    async fn validate(&mut self, catalogue: &Catalogue) -> Result<ValidSpec, String> {
        let spec = ValidSpec::among(&self.parent, self.config, catalogue)?;
        if let Some(workload) = &spec.selector.workload
            && let Err(cause) = self.options.discovery.resolve_kind(&workload.kind).await
        {
            self.requeue.again_after(RECHECK);
            return Err(format!("filter.workload.kind: {cause}"));
        }
        Ok(spec)
    }

    async fn accept(&mut self, wanted: &Result<ValidSpec, String>) -> Result<(), Failure> {
        if let Some(operation) = operation_to_accept(&self.parent, wanted) {
            let patch = Patch::Merge(self.parent.metadata_patch(Some(&operation), false));
            let Stored(patched) =
                timed(self.api.patch(&self.parent.name_any(), &PatchParams::default(), &patch)).await?;
            self.parent.metadata = patched.metadata;
        }
        Ok(())
    }

    /// Brings the children up to date. `None` while an operation still awaits some of them.
    async fn consult(&mut self, desired: &DesiredState, run: &Run) -> Result<Option<TraceStatus>, Failure> {
        let (fleet, output_cap) = (self.fleet, self.config.output_cap(run.shape()));
        let nodes = fleet.matching(&run.record.spec.node_selector).count();
        let child_bytes = plan::output_share(run.spec.gadget, run.shape(), output_cap, nodes).unwrap_or(output_cap);
        let first_run = if desired.begins() { desired.count() } else { 0 };
        let mut gathered = gather(&self.api, &self.parent, run, first_run, child_bytes).await?;
        let mut children = std::mem::take(&mut gathered.children);
        gathered.outdated.extend(plan::prune(&mut children, fleet).into_iter().map(|child| child.trace.metadata));
        if !self.delete(&gathered.outdated).await? {
            self.requeue.again_after(SHORTEST_REFRESH);
        }

        let pod_node = if desired.accepts_nodes(Timestamp::now()) { self.node_of_named_pod(run).await? } else { None };
        let targets = plan::targets(run, fleet, &children, pod_node.as_deref(), &self.options.node);
        let (parent, now) = (&self.parent, Timestamp::now());
        let inputs = Inputs { parent, desired, run, fleet, targets: &targets, output_cap, now };
        let changed = plan::assign(&inputs, &mut children);
        let unwritten = self.write_children(changed.iter().filter_map(|index| children.get(*index)).collect()).await?;
        let recheck = pod_node.is_some() || !unwritten.is_empty();
        let tally = Tally::of(&inputs, &children, unwritten);

        let reading = Duration::from_secs_f64(gathered.bytes_read as f64 / READ_BYTES_PER_SECOND);
        let writing = Duration::from_secs_f64(gathered.bytes_read.min(output_cap) as f64 / WRITTEN_BYTES_PER_SECOND);
        self.requeue.prompt = Duration::from_millis(100) + reading / 2;
        self.requeue.refresh = SHORTEST_REFRESH.max(reading).max(writing);
        self.requeue.again_at(tally.awaited_until);
        self.requeue.again_at(desired.deadline().filter(|deadline| *deadline > now));
        if recheck {
            self.requeue.again_after(RECHECK.max(self.requeue.refresh));
        }
        if desired.pending.is_some() && tally.awaited_until.is_some() {
            return Ok(None);
        }
        let answers = Answers { run, tally: &tally, merged: gathered.merge(output_cap) };
        Ok(Some(outcome::status(parent, desired, Some(answers), Timestamp::now())))
    }

    async fn node_of_named_pod(&self, run: &Run) -> Result<Option<String>, Failure> {
        let (selector, scope) = (&run.spec.selector, run.spec.gadget.scope);
        let is_name = |name: &str| {
            name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b)) && !name.starts_with('.')
        };
        let (Some(name), [namespace], Scope::Container | Scope::Pod) =
            (&selector.pod_name, &selector.namespaces[..], scope)
        else {
            return Ok(None);
        };
        if !is_name(name) || !is_name(namespace) {
            return Ok(None);
        }
        let pods = Api::<DynamicObject>::namespaced_with(
            self.options.client.clone(),
            namespace,
            &ApiResource::erase::<Pod>(&()),
        );
        let pod = timed(pods.get_opt(name)).await?;
        Ok(pod.and_then(|pod| Some(pod.data.pointer("/spec/nodeName")?.as_str()?.to_owned())))
    }

    /// False if a child has changed since it was read, and so is left for the next round.
    async fn delete(&self, children: &[ObjectMeta]) -> Result<bool, Failure> {
        let deletions: Vec<_> = children.iter().map(|child| delete_unchanged(&self.api, child)).collect();
        let mut answers = futures::stream::iter(deletions).buffer_unordered(WRITES_AT_ONCE);
        let mut all_are_gone: bool = true;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(()) | Err(Failure::NotFound) => {}
                Err(Failure::Conflict) => all_are_gone = false,
                Err(failure) => return Err(failure),
            }
        }
        Ok(all_are_gone)
    }

    /// Returns, by node, the refusals that will last. Any other failure calls for a new round.
    async fn write_children(&self, children: Vec<&Child>) -> Result<BTreeMap<String, String>, Failure> {
        let api = Api::<Trace>::namespaced(self.options.client.clone(), &self.parent.namespace().unwrap_or_default());
        let (mut refusals, mut passing) = (BTreeMap::new(), None);
        let mut waiting = children.into_iter();
        let mut writes = futures::stream::FuturesUnordered::new();
        loop {
            for child in waiting.by_ref().take(WRITES_AT_ONCE - writes.len()) {
                writes.push(write_child(&api, child));
            }
            match writes.next().await {
                Some((_, Ok(()))) => {}
                Some((child, Err(Failure::Refused(cause)))) => {
                    refusals.insert(child.node().to_owned(), format!("cannot write the node's Trace: {cause}"));
                }
                Some((_, Err(failure))) => passing = Some(failure),
                None => return passing.map_or(Ok(refusals), Err),
            }
        }
    }

    async fn write_status(&self, mut status: TraceStatus) -> Result<(), Failure> {
        status.output.take_if(|output| *output == self.output);
        if self.parent.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let patch = Patch::Merge(status_patch(&self.parent, &status));
        timed(self.api.patch_status(&self.parent.name_any(), &PatchParams::default(), &patch)).await.map(drop)
    }
}

async fn write_child<'a>(api: &Api<Trace>, child: &'a Child) -> (&'a Child, Result<(), Failure>) {
    let (params, trace) = (PostParams::default(), &child.trace);
    let written = match trace.metadata.resource_version {
        Some(_) => timed(api.replace(&trace.name_any(), &params, trace)).await,
        None => timed(api.create(&params, trace)).await,
    };
    (child, written.map(drop))
}

async fn delete_unchanged(api: &Api<Stored<Trace>>, child: &ObjectMeta) -> Result<(), Failure> {
    let unchanged = Preconditions { uid: child.uid.clone(), resource_version: child.resource_version.clone() };
    let (name, params) =
        (child.name.as_deref().unwrap_or_default(), DeleteParams::background().preconditions(unchanged));
    timed(api.delete(name, &params)).await.map(drop)
}
