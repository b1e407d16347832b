//! One run's export: what its thread puts in, and what its sender takes out.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message as _;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tracelet_core::containers::Container;
use tracelet_core::event::Value;
use tracelet_core::gadgets::{Query, Shape, requests};
use tracelet_core::messages::shortened;
use tracelet_core::output::Document;
use tracelet_engine::output::Outlet;

use super::queue::{BATCH_BYTES, Batch, Queue, Record, Signal};
use super::series::{Series, now};
use super::target::{Destination, Target, Targets};
use super::{Origin, Records, conventions, logs, metrics, spans};

/// How many containers' resources are kept encoded.
const RESOURCES: usize = 1024;
/// A larger result would take too much memory to read.
const DOCUMENT_BYTES: usize = 2 << 20;
const DETAIL_CHARS: usize = 200;

pub struct Channel {
    pub origin: Origin,
    exporter: String,
    pub has_groups: bool,
    pub targets: watch::Receiver<Arc<Targets>>,
    /// The `InstrumentationScope`, and the `Resource` of what is no container's.
    pub scope: Bytes,
    agent: Bytes,
    pub state: Mutex<State>,
    /// Notified when the queue is no longer empty, and when it has a whole batch.
    pub arrived: Notify,
    /// Cancelled when the run ends, and when its last records are given up on.
    pub closed: CancellationToken,
    pub abandoned: CancellationToken,
    records: Records,
}

#[derive(Default)]
pub struct State {
    pub queue: Queue,
    pub series: Option<Series>,
    /// Whether the series have changed since they were last enqueued.
    has_news: bool,
    /// Why the latest attempt has failed, if it has.
    failure: Option<String>,
    dropped: u64,
    /// Why the latest of those was.
    dropped_because: String,
}

impl Channel {
    pub fn new(
        origin: Origin,
        exporter: &str,
        query: &Query,
        targets: watch::Receiver<Arc<Targets>>,
        records: Records,
    ) -> Self {
        Self {
            exporter: exporter.into(),
            has_groups: query.grouping.is_some(),
            targets,
            scope: conventions::scope(&origin).encode_to_vec().into(),
            agent: conventions::agent(&origin).encode_to_vec().into(),
            state: Mutex::new(State { series: query.grouping.clone().map(Series::new), ..State::default() }),
            arrived: Notify::new(),
            closed: CancellationToken::new(),
            abandoned: CancellationToken::new(),
            records,
            origin,
        }
    }

    /// Where its records go at this moment.
    pub fn route(&self) -> Result<Arc<Target>, String> {
        self.targets.borrow().route(&self.exporter, self.origin.tenant(), self.has_groups)
    }

    pub fn has_unsent(&self) -> bool {
        let is_pushed: bool = self.route().is_ok_and(|target| target.destination != Destination::Prometheus);
        let state = self.state.lock();
        is_pushed && (!state.queue.is_empty() || state.has_news)
    }

    /// Returns once a whole batch is waiting.
    pub async fn backlog(&self) {
        while self.state.lock().queue.bytes() < BATCH_BYTES {
            self.arrived.notified().await;
        }
    }

    fn enqueue(&self, record: Record) {
        let (mut state, items) = (self.state.lock(), record.items);
        let before: usize = state.queue.bytes();
        if !state.queue.push(record) {
            self.count_dropped(&mut state, items, "too many were waiting".into());
        } else if before == 0 || (before..state.queue.bytes()).contains(&(BATCH_BYTES - 1)) {
            self.arrived.notify_one();
        }
    }

    fn enqueue_metrics(&self, all: Vec<metrics::Points>) {
        for metrics::Points { metric, count } in all {
            self.enqueue(Record {
                signal: Signal::Metrics,
                resource: self.agent.clone(),
                body: metric.encode_to_vec().into(),
                items: count,
            });
        }
    }

    /// Series that have not changed are sent too, or they would count as gone.
    pub fn enqueue_series(&self, only_news: bool) {
        let mut state = self.state.lock();
        let is_due: bool = state.has_news || !only_news;
        let Some(series) = state.series.as_mut().filter(|_| is_due) else { return };
        series.expire();
        let series: Series = series.clone();
        // Until they are in the queue, `has_unsent` must still hold.
        drop(state);
        self.enqueue_metrics(metrics::of_series(&self.origin, &series, now()));
        let mut state = self.state.lock();
        state.has_news = state.series.as_ref().is_some_and(|current| current.events() != series.events());
    }

    /// The collector has had its say on the batch. `cause` is why it has `rejected` any.
    pub fn settle(&self, batch: &Batch, rejected: u64, (brief, detail): (&str, &str)) {
        let mut state = self.state.lock();
        state.queue.settle(batch);
        state.failure = None;
        self.records.count("sent", batch.items - rejected);
        if rejected > 0 {
            let cause: String = self.explain(brief, detail, &state.dropped_because);
            self.count_dropped(&mut state, rejected, cause);
        }
    }

    pub fn fail(&self, brief: &str, detail: &str) {
        let mut state = self.state.lock();
        state.failure = Some(self.explain(brief, detail, state.failure.as_deref().unwrap_or_default()));
    }

    /// A tenant is not told the details, so they are logged whenever the cause differs from the `last`.
    fn explain(&self, brief: &str, detail: &str, last: &str) -> String {
        let detail: String = shortened(detail.trim(), DETAIL_CHARS).replace(char::is_control, " ").replace("; ", ", ");
        if !last.starts_with(brief) {
            tracing::warn!(
                exporter = self.exporter,
                trace = self.origin.trace,
                "cannot export, because {brief}: {detail}"
            );
        }
        if self.origin.is_tenant || detail.is_empty() { brief.into() } else { format!("{brief} ({detail})") }
    }

    pub fn drop_the_rest(&self) {
        let mut state = self.state.lock();
        if let items @ 1.. = std::mem::take(&mut state.queue).items() {
            tracing::warn!(
                exporter = self.exporter,
                trace = self.origin.trace,
                items,
                "records of a run that has ended were dropped"
            );
            self.records.count("dropped", items);
        }
    }

    fn count_dropped(&self, state: &mut State, items: u64, cause: String) {
        (state.dropped, state.dropped_because) = (state.dropped.saturating_add(items), cause);
        self.records.count("dropped", items);
    }

    fn warning(&self) -> Option<String> {
        let (route, state, name) = (self.route(), self.state.lock(), &self.exporter);
        let failing =
            state.failure.as_ref().map(|cause| format!("Records wait for Exporter {name:?}, because {cause}"));
        let stalled: Option<String> = route.err().map(|cause| format!("Nothing is exported: {cause}")).or(failing);
        let dropped = (state.dropped > 0).then(|| {
            format!(
                "{} records for Exporter {name:?} were dropped, the last because {}",
                state.dropped, state.dropped_because
            )
        });
        let is_full = state.series.as_ref().filter(|series| series.has_overflow());
        let full = is_full.map(|_| {
            format!("Exporter {name:?} has reached its maxSeries, so further groups are summed under overflow")
        });
        Some(Vec::from_iter([stalled, dropped, full].into_iter().flatten()).join("; ")).filter(|text| !text.is_empty())
    }
}

/// The run's end of a [`Channel`].
pub struct RunOutlet {
    channel: Arc<Channel>,
    /// By container id.
    resources: FxHashMap<String, (Arc<Container>, Bytes)>,
    on_close: Box<dyn Fn() + Send>,
}

impl RunOutlet {
    pub fn new(channel: Arc<Channel>, on_close: Box<dyn Fn() + Send>) -> Self {
        Self { channel, resources: FxHashMap::default(), on_close }
    }

    fn resource(&mut self, container: &Arc<Container>) -> Bytes {
        if let Some((_, known)) = self.resources.get(&container.id).filter(|(known, _)| Arc::ptr_eq(known, container)) {
            return known.clone();
        }
        if self.resources.len() >= RESOURCES {
            self.resources.clear();
        }
        let resource: Bytes = conventions::container(container, &self.channel.origin).encode_to_vec().into();
        self.resources.insert(container.id.clone(), (Arc::clone(container), resource.clone()));
        resource
    }
}

impl Outlet for RunOutlet {
    fn event(&mut self, container: &Arc<Container>, time: i64, fields: &Value) {
        let (gadget, time) = (self.channel.origin.gadget, time.try_into().unwrap_or_default());
        let (signal, body): (Signal, Vec<u8>) = if *gadget == requests::GADGET {
            (Signal::Spans, spans::of_request(time, fields).encode_to_vec())
        } else {
            (Signal::Logs, logs::of_event(gadget, time, fields).encode_to_vec())
        };
        let resource: Bytes = self.resource(container);
        self.channel.enqueue(Record { signal, resource, body: body.into(), items: 1 });
    }

    fn grouped(&mut self, container: &Container, fields: &Value) {
        // Without a route nothing is counted, so a tenant cannot take memory by a name that it may not use.
        let Ok(target) = self.channel.route() else { return };
        let mut state = self.channel.state.lock();
        state.series.iter_mut().for_each(|series| series.add(container, fields, target.max_series));
        state.has_news = true;
    }

    fn document(&mut self, document: &Document) {
        let channel: &Channel = &self.channel;
        if document.text.len() > DOCUMENT_BYTES {
            return channel.count_dropped(&mut channel.state.lock(), 1, "a result was over 2 MiB".into());
        }
        let read = || Value::from_json(&document.text).unwrap_or_else(|_| Value::Text(document.text.clone()));
        let result: Value = document.value.clone().unwrap_or_else(read);
        match channel.origin.gadget.shape {
            Shape::Top => channel.enqueue_metrics(metrics::of_interval(&channel.origin, &result)),
            Shape::Histogram => channel.enqueue_metrics(metrics::of_histogram(&channel.origin, &result, now())),
            _ => logs::of_result(channel.origin.gadget, now(), &result).for_each(|log| {
                channel.enqueue(Record {
                    signal: Signal::Logs,
                    resource: channel.agent.clone(),
                    body: log.encode_to_vec().into(),
                    items: 1,
                });
            }),
        }
    }

    fn container_left(&mut self, container: &Container) {
        self.resources.remove(&container.id);
        self.channel.state.lock().series.iter_mut().for_each(|series| series.retire(container));
    }

    fn warning(&self) -> Option<String> {
        self.channel.warning()
    }
}

impl Drop for RunOutlet {
    fn drop(&mut self) {
        self.channel.closed.cancel();
        (self.on_close)();
    }
}
