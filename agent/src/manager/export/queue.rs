//! The encoded records that wait for a collector, and the requests that are made of them.
//!
//! OTLP's requests for logs, metrics and spans differ only in their innermost messages, so one envelope serves all three.

use std::collections::VecDeque;

use bytes::Bytes;
use prost::Message;

const QUEUE_BYTES: usize = 8 << 20;
/// Collectors take 4 MiB by default.
pub const BATCH_BYTES: usize = 1 << 20;
/// What a record takes beside its bytes.
const OVERHEAD: usize = size_of::<Record>() + 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Logs,
    Metrics,
    Spans,
}

pub struct Record {
    pub signal: Signal,
    /// A `Resource`, which a container's records share.
    pub resource: Bytes,
    /// A `LogRecord`, a `Metric` or a `Span`.
    pub body: Bytes,
    /// How many logs, data points or spans that is.
    pub items: u64,
}

/// `Export<Signal>ServiceRequest`.
#[derive(Clone, Message)]
pub struct Request {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<OfResource>,
}

#[derive(Clone, Message)]
struct OfResource {
    #[prost(bytes = "bytes", tag = "1")]
    resource: Bytes,
    #[prost(message, required, tag = "2")]
    scope: OfScope,
}

#[derive(Clone, Message)]
struct OfScope {
    #[prost(bytes = "bytes", tag = "1")]
    scope: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    records: Vec<Bytes>,
}

/// `Export<Signal>ServiceResponse`.
#[derive(Message)]
pub struct Response {
    #[prost(message, optional, tag = "1")]
    pub partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
pub struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub rejected: i64,
    #[prost(string, tag = "2")]
    pub message: String,
}

pub struct Batch {
    pub signal: Signal,
    pub request: Request,
    pub items: u64,
    pub bytes: usize,
    records: usize,
}

#[derive(Default)]
pub struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
}

impl Queue {
    /// False if there is no room.
    pub fn push(&mut self, record: Record) -> bool {
        let size: usize = weight(&record, self.records.back());
        let fits: bool = self.bytes + size <= QUEUE_BYTES && record.body.len() <= 3 * BATCH_BYTES;
        if fits {
            self.bytes += size;
            self.records.push_back(record);
        }
        fits
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn items(&self) -> u64 {
        self.records.iter().map(|record| record.items).sum()
    }

    /// The oldest records of one signal, up to `limit` bytes. They stay until they are [settled](Self::settle).
    pub fn batch(&self, scope: &Bytes, limit: usize) -> Option<Batch> {
        let (signal, request) = (self.records.front()?.signal, Request::default());
        let (mut batch, mut bytes) = (Batch { signal, request, items: 0, bytes: 0, records: 0 }, 0);
        for Record { resource, body, items, .. } in self.records.iter().take_while(|record| record.signal == signal) {
            if batch.records > 0 && bytes + body.len() > limit {
                break;
            }
            let resources: &mut Vec<OfResource> = &mut batch.request.resources;
            match resources.iter_mut().rfind(|earlier| earlier.resource.as_ptr() == resource.as_ptr()) {
                Some(earlier) => earlier.scope.records.push(body.clone()),
                None => {
                    let own = OfScope { scope: scope.clone(), records: vec![body.clone()] };
                    bytes += resources.push_mut(OfResource { resource: resource.clone(), scope: own }).encoded_len();
                }
            }
            (bytes, batch.items, batch.records) = (bytes + body.len(), batch.items + items, batch.records + 1);
        }
        Some(Batch { bytes, ..batch })
    }

    pub fn settle(&mut self, batch: &Batch) {
        self.records.drain(..batch.records.min(self.records.len()));
        let earlier = [None].into_iter().chain(self.records.iter().map(Some));
        self.bytes = self.records.iter().zip(earlier).map(|(record, earlier)| weight(record, earlier)).sum();
        self.records.shrink_to(4 * self.records.len());
    }
}

/// A resource counts whenever it changes, since a queue may be all that keeps it.
fn weight(record: &Record, earlier: Option<&Record>) -> usize {
    let is_shared: bool = earlier.is_some_and(|earlier| earlier.resource.as_ptr() == record.resource.as_ptr());
    OVERHEAD + record.body.len() + if is_shared { 0 } else { record.resource.len() }
}
