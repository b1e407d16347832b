//! The real [`Effects`]: this node's tracer, and the API server.

use std::future;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde_json::Value;
use tokio::sync::watch;
use tracelet_core::api::{Counts, Stored, Trace};
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::gadgets::{EXPORT, Operation, OutputMode};
use tracelet_core::messages::NOT_STARTED;
use tracelet_core::parameters::Params;
use tracelet_core::spec::{FILE_ROOT, Naming, file_path};
use tracelet_engine::gadgets::implementation;
use tracelet_engine::output::stream::Stream;
use tracelet_engine::output::{self, Destination, Earlier, Report};
use tracelet_engine::tracer::{Continuity, Run, RunError, RunSpec, Settings, Suspended};

use super::effects::{Effects, Now, Part, PendingResource, StartError};
use super::events::{KubeEvent, RateLimiter};
use super::node::{Node, Options};
use super::plan::Plan;
use super::queue::{Ticket, during_turn};
use super::registry::{Admission, SharedRun};
use super::{Metrics, resource};
use crate::manager::export::Origin;

const LONGEST_QUEUE: Duration = Duration::from_secs(10);

pub struct NodeEffects {
    node: Arc<Node>,
    api: Api<Stored<Trace>>,
    namespace: String,
    name: String,
    /// That of a child's cluster-wide Trace.
    public_name: String,
    uid: String,
    is_kept: bool,
    limiter: RateLimiter,
    ticket: Option<Ticket>,
    attached: Option<Attached>,
    stream: Option<Stream>,
}

struct Attached {
    admission: Admission,
    gadget: &'static str,
    /// What the metrics have counted so far.
    counted: Counts,
    /// `None` once the run has stopped saying so.
    unreported: Option<watch::Receiver<bool>>,
}

impl NodeEffects {
    pub fn new(node: Arc<Node>, trace: &Trace) -> Self {
        let (namespace, uid) = (trace.namespace().unwrap_or_default(), trace.uid().unwrap_or_default());
        Self {
            api: Api::namespaced(node.options.client.clone(), &namespace),
            namespace,
            name: trace.name_any(),
            public_name: trace.public_name(),
            is_kept: node.folder_of(&uid).is_some_and(|folder| folder.exists()),
            uid,
            limiter: RateLimiter::for_trace(),
            ticket: None,
            attached: None,
            stream: None,
            node,
        }
    }

    /// Waits until [`Effects::take_turn`] or [`Effects::has_unreported`] may have another answer. Nothing is lost if it
    /// is cancelled.
    pub async fn changed(&mut self) {
        if let Some(ticket) = &mut self.ticket {
            return ticket.turn().await;
        }
        let Some(Attached { unreported: slot @ Some(_), .. }) = &mut self.attached else {
            return future::pending().await;
        };
        if let Some(unreported) = slot
            && unreported.changed().await.is_err()
        {
            *slot = None;
        }
    }

    async fn request<T>(
        &self,
        verb: &'static str,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        // While the API server hangs, a long queue here would keep runs from ending on time.
        let outcome = match tokio::time::timeout(LONGEST_QUEUE, self.node.requests.acquire()).await {
            Ok(_turn) => request.await,
            Err(_) => Err(Failure::Unavailable("earlier requests are still unanswered".into())),
        };
        self.node.options.metrics.count_request(verb, outcome.as_ref().err());
        match &outcome {
            Ok(_) | Err(Failure::Conflict | Failure::NotFound) => {}
            Err(failure) => tracing::warn!(verb, "request failed: {failure}"),
        }
        outcome
    }

    fn file(&self, plan: &Plan) -> Result<Option<PathBuf>, String> {
        let path = || file_path(Path::new(FILE_ROOT), &self.namespace, &self.name, plan.spec.output.as_deref());
        (plan.spec.output_mode == OutputMode::File).then(path).transpose()
    }

    fn run_spec(&self, plan: &Plan, earlier: Option<Earlier>) -> Result<RunSpec, String> {
        let destination = match (plan.spec.output_mode, self.file(plan)?) {
            (_, Some(path)) => Destination::File(path),
            (OutputMode::Stream, _) => {
                let stream: &Stream = self.stream.as_ref().ok_or("The stream is closed")?;
                Destination::Lines(if earlier.is_some() { stream.resumed_sink() } else { stream.sink() })
            }
            (OutputMode::ExternalResource, _) => Destination::Resource,
            _ => Destination::Status,
        };
        Ok(RunSpec {
            implementation: implementation(plan.spec.gadget)?,
            settings: settings(plan),
            destination,
            ring_bytes: plan.ring_bytes,
            tenant: plan.spec.tenant.clone(),
            earlier,
            kept_as: None,
            exports: Some(self.node.options.exports.for_run(self.origin(plan))),
        })
    }

    fn origin(&self, plan: &Plan) -> Origin {
        Origin {
            trace: self.public_name.clone(),
            namespace: self.namespace.clone(),
            node: self.node.options.node.clone(),
            gadget: plan.spec.gadget,
            is_tenant: plan.spec.tenant.is_some(),
        }
    }

    /// An Exporter that the GadgetConfig names for all Traces fails none: the run only warns.
    async fn check_exporter(&self, plan: &Plan) -> Result<(), String> {
        if !plan.sets(EXPORT) {
            return Ok(());
        }
        self.node.options.exports.admit(&self.origin(plan), &plan.spec.gadget.query(&plan.params)?).await
    }

    fn own_run(&self) -> Result<SharedRun, RunError> {
        self.attached.as_ref().map(|attached| attached.admission.run.clone()).ok_or_else(not_running)
    }

    /// Ends the run by `end`. Nothing is attached for this agent afterwards, whatever that returns.
    async fn end_run<T>(
        &mut self,
        end: impl AsyncFnOnce(Run) -> Result<T, RunError>,
        report_of: impl FnOnce(&T) -> &Report,
    ) -> Result<T, RunError> {
        let run: Option<Run> = self.own_run()?.lock().await.take();
        let outcome: Result<T, RunError> = match run {
            Some(run) => end(run).await,
            None => Err(not_running()),
        };
        if let Some(attached) = self.attached.take() {
            let metrics: &Metrics = &self.node.options.metrics;
            if let Ok(ended) = &outcome {
                metrics.count_events(attached.gadget, attached.counted, report_of(ended).events);
            }
            metrics.running(attached.gadget).dec();
        }
        outcome
    }

    fn counted(&mut self, report: Report) -> Report {
        if let Some(attached) = &mut self.attached {
            self.node.options.metrics.count_events(attached.gadget, attached.counted, report.events);
            attached.counted = report.events;
        }
        report
    }
}

impl Effects for NodeEffects {
    fn now(&self) -> Now {
        Now { wall: Timestamp::now(), steady: Instant::now() }
    }

    fn runs_on_node(&self) -> usize {
        self.node.registry.len()
    }

    fn publish_event(&mut self, trace: &Trace, event: KubeEvent) {
        tracing::info!(reason = event.reason, "{}", event.note.replace(char::is_control, " "));
        if self.limiter.take(Instant::now()) {
            self.node.events.send(trace.object_ref(&()), event);
        }
    }

    async fn get(&mut self) -> Result<Trace, Failure> {
        Ok(self.request("get", timed(self.api.get(&self.name))).await?.0)
    }

    async fn patch(&mut self, part: Part, patch: Value) -> Result<Trace, Failure> {
        let params = PatchParams { field_manager: Some("tracelet".into()), ..PatchParams::default() };
        let patch = Patch::Merge(patch);
        let request = async {
            match part {
                Part::Metadata => self.api.patch(&self.name, &params, &patch).await,
                Part::Status => self.api.patch_status(&self.name, &params, &patch).await,
            }
        };
        Ok(self.request("patch", timed(request)).await?.0)
    }

    async fn delete(&mut self, trace: &Trace) -> Result<(), Failure> {
        let unchanged = Preconditions { uid: trace.uid(), resource_version: trace.resource_version() };
        let params = DeleteParams::default().preconditions(unchanged);
        self.request("delete", timed(self.api.delete(&self.name, &params))).await.map(drop)
    }

    async fn resolve_kind(&mut self, kind: &str) -> Result<String, String> {
        self.node.options.discovery.resolve_kind(kind).await
    }

    async fn create(&mut self, trace: &Trace, pending: &PendingResource) -> Result<(), Failure> {
        if (pending.resource.group, pending.resource.kind) == output::Resource::POD_EVENT {
            self.node.events.send_about_pod(&pending.resource, &format!("{}/{}", self.namespace, self.public_name));
            return Ok(());
        }
        let naming =
            Naming::new(pending.output.as_deref(), &self.namespace, pending.tenant).map_err(Failure::Refused)?;
        let request = resource::create(&self.node.options.client, trace, &pending.resource, &naming, pending.operation);
        self.request("create", request).await
    }

    fn open_stream(&mut self, trace: &Trace) {
        let open = || self.node.options.streams.open_in(&trace.stream_id(), self.node.folder_of(&self.uid).as_deref());
        self.stream.get_or_insert_with(open);
    }

    fn close_stream(&mut self) {
        self.stream = None;
    }

    fn take_turn(&mut self) -> bool {
        self.ticket.get_or_insert_with(|| self.node.starts.join(&self.namespace)).has_turn()
    }

    fn leave_queue(&mut self) {
        self.ticket = None;
    }

    async fn start(&mut self, plan: &Plan, earlier: Option<Earlier>) -> Result<Continuity, StartError> {
        let (key, ticket) = (format!("{}/{}", self.namespace, self.name), self.ticket.take());
        let counted = earlier.as_ref().map(|earlier| earlier.events).unwrap_or_default();
        let file = self.file(plan).map_err(StartError::Failed)?;
        if earlier.is_none() {
            self.check_exporter(plan).await.map_err(StartError::Failed)?;
        }
        let admission = self.node.registry.admit(key, plan, file, earlier.is_some()).map_err(StartError::NoRoom)?;
        if earlier.is_none() {
            self.forget().await;
        }
        self.is_kept = self.node.options.tracer.pins().is_some();
        let spec =
            RunSpec { kept_as: Some(self.uid.clone()), ..self.run_spec(plan, earlier).map_err(StartError::Failed)? };
        let Options { tracer, metrics, .. } = &self.node.options;
        let run = during_turn(ticket, tracer.start(spec)).await.map_err(|error| {
            metrics.count_error("start");
            StartError::Failed(error.to_string())
        })?;
        let (unreported, continuity) = (Some(run.unreported()), run.continuity().clone());
        *admission.run.lock().await = Some(run);
        let gadget = plan.spec.gadget.name;
        metrics.running(gadget).inc();
        self.attached = Some(Attached { admission, gadget, counted, unreported });
        Ok(continuity)
    }

    fn has_unreported(&self) -> bool {
        self.attached
            .as_ref()
            .and_then(|attached| attached.unreported.as_ref())
            .is_none_or(|unreported| *unreported.borrow())
    }

    async fn update(&mut self, plan: &Plan) -> Result<(), RunError> {
        let run = self.own_run()?.lock_owned().await;
        self.attached.iter().try_for_each(|attached| attached.admission.readmit(plan)).map_err(RunError::Refused)?;
        run.as_ref().ok_or_else(not_running)?.update(settings(plan)).await
    }

    async fn report(&mut self) -> Result<Report, RunError> {
        let run = self.own_run()?.lock_owned().await;
        Ok(self.counted(run.as_ref().ok_or_else(not_running)?.report().await?))
    }

    async fn operate(&mut self, operation: Operation, params: Params) -> Result<Report, RunError> {
        let run = self.own_run()?.lock_owned().await;
        Ok(self.counted(run.as_ref().ok_or_else(not_running)?.operate(operation, params).await?))
    }

    async fn stop(&mut self) -> Result<Report, RunError> {
        self.end_run(Run::stop, |report| report).await
    }

    async fn suspend(&mut self) -> Result<Suspended, RunError> {
        self.end_run(Run::suspend, |suspended| &suspended.report).await
    }

    fn is_kept(&self) -> bool {
        self.is_kept
    }

    async fn forget(&mut self) {
        if std::mem::take(&mut self.is_kept) {
            self.node.forget(self.uid.clone()).await;
        }
    }

    async fn collect(&mut self, plan: &Plan) -> Result<Report, RunError> {
        let ticket: Option<Ticket> = self.ticket.take();
        self.check_exporter(plan).await.map_err(RunError::Refused)?;
        let spec = self.run_spec(plan, None).map_err(RunError::Refused)?;
        let snapshot = async {
            let _permit = self.node.snapshots.acquire().await;
            self.node.options.tracer.collect(spec).await
        };
        let report = during_turn(ticket, snapshot).await?;
        self.node.options.metrics.count_events(plan.spec.gadget.name, Counts::default(), report.events);
        Ok(report)
    }

    fn can_help(&self, plan: &Plan, target: &str) -> bool {
        self.node.registry.find(target, plan.spec.gadget.name).is_some()
    }

    async fn help(&mut self, plan: &Plan, target: &str, operation: Operation) -> Result<Report, RunError> {
        let run = self.node.registry.find(target, plan.spec.gadget.name).ok_or_else(not_running)?;
        let run = run.lock().await;
        let report = run.as_ref().ok_or_else(not_running)?.operate(operation, plan.params.clone()).await?;
        if let (Some(stream), Some(output), OutputMode::Stream) = (&self.stream, &report.output, plan.spec.output_mode)
        {
            stream.publish(output);
        }
        Ok(report)
    }
}

fn settings(plan: &Plan) -> Settings {
    Settings { selector: plan.spec.selector.clone(), params: plan.params.clone(), output_bytes: plan.output_bytes }
}

fn not_running() -> RunError {
    RunError::Refused(NOT_STARTED.into())
}
