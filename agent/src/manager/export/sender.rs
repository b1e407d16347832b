//! Empties one run's queue, a batch at a time and in order.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tracelet_core::apiserver::Failure;
use tracelet_core::backoff::Backoff;

use super::credentials::{Credentials, Secrets};
use super::outlet::Channel;
use super::queue::{BATCH_BYTES, Batch, Response};
use super::target::{Collector, Destination};
use super::transport::{REQUEST_TIMEOUT, Refusal, Transport};

/// How long records gather, unless there is a whole batch.
const GATHER: Duration = Duration::from_secs(1);
/// How often the series of `by` are sent.
const SERIES_EVERY: Duration = Duration::from_secs(10);
const RETRIES: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(15));
/// No collector is left alone for longer, whatever it asks.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// How long the records of a run that has ended are still offered.
const LINGER: Duration = Duration::from_secs(120);
/// A Secret that is in use is read again this often.
const SECRET_TERM: Duration = Duration::from_secs(60);
const SMALLEST_BATCH_BYTES: usize = 16 << 10;

struct Sender {
    channel: Arc<Channel>,
    secrets: Secrets,
    /// The Secret's name and data, and when they were read.
    credentials: Option<(String, Credentials, Instant)>,
    /// With what it was made from.
    transport: Option<(Collector, Credentials, Transport)>,
    backoff: Backoff,
    batch_limit: usize,
}

pub async fn serve(channel: Arc<Channel>, secrets: Secrets) {
    let mut sender = Sender {
        channel: Arc::clone(&channel),
        secrets,
        credentials: None,
        transport: None,
        backoff: RETRIES,
        batch_limit: BATCH_BYTES,
    };
    let overdue = async {
        channel.closed.cancelled().await;
        sleep(LINGER).await;
    };
    tokio::select! {
        () = sender.run() => {}
        () = overdue => {}
        () = channel.abandoned.cancelled() => {}
    }
    channel.drop_the_rest();
}

impl Sender {
    async fn run(&mut self) {
        let (channel, mut series_due): (Arc<Channel>, Instant) = (Arc::clone(&self.channel), Instant::now() + GATHER);
        let mut targets = channel.targets.clone();
        loop {
            targets.mark_unchanged();
            let (is_closed, route) = (channel.closed.is_cancelled(), channel.route());
            let Ok(Destination::Otlp(collector)) = route.as_ref().map(|target| &target.destination) else {
                // Without a watch, nothing will change.
                if targets.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
                continue;
            };
            // The series are cumulative, so a collector that was away needs only the newest.
            if channel.state.lock().queue.is_empty() && (is_closed || Instant::now() >= series_due) {
                channel.enqueue_series(is_closed);
                series_due = Instant::now() + SERIES_EVERY;
            }
            let batch: Option<Batch> = channel.state.lock().queue.batch(&channel.scope, self.batch_limit);
            match batch {
                Some(batch) => self.deliver(&batch, collector).await,
                None if is_closed => return,
                None => tokio::select! {
                    () = channel.arrived.notified() => {}
                    () = channel.closed.cancelled() => {}
                    () = sleep_until(series_due), if channel.has_groups => continue,
                },
            }
            tokio::select! {
                () = sleep(GATHER) => {}
                () = channel.backlog() => {}
                () = channel.closed.cancelled() => {}
            }
        }
    }

    /// Makes one attempt, and waits afterwards if it is to be made again.
    async fn deliver(&mut self, batch: &Batch, collector: &Collector) {
        let outcome: Result<Response, Refusal> = match self.transport(collector).await {
            Ok(transport) => {
                let began = Instant::now();
                let outcome = transport.send(batch).await;
                self.batch_limit = next_limit(self.batch_limit, batch.bytes, began.elapsed());
                outcome
            }
            Err(refusal) => Err(refusal),
        };
        match outcome {
            Ok(Response { partial_success }) => {
                let (rejected, message) = partial_success.map(|it| (it.rejected, it.message)).unwrap_or_default();
                let rejected: u64 = rejected.try_into().unwrap_or(0);
                self.channel.settle(batch, rejected.min(batch.items), ("its collector rejected some", &message));
                self.backoff.reset();
            }
            Err(Refusal { retry_after: None, brief, detail }) => {
                self.channel.settle(batch, batch.items, (&brief, &detail))
            }
            Err(Refusal { retry_after: Some(asked), brief, detail }) => {
                // The connection may be one whose other end has vanished.
                self.transport = None;
                self.channel.fail(&brief, &detail);
                sleep(self.backoff.fail().max(asked.min(LONGEST_PAUSE))).await;
            }
        }
    }

    async fn transport(&mut self, collector: &Collector) -> Result<&Transport, Refusal> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Refusal::passing(
                "its Secret cannot be used",
                format_args!("{}: {cause:#}", collector.secret.as_deref().unwrap_or_default()),
            )
        };
        let credentials: Credentials = match &collector.secret {
            Some(name) => self.credentials(name).await.map_err(|failure| unusable(&failure))?,
            None => Credentials::default(),
        };
        let kept = self.transport.take().filter(|(earlier, known, _)| earlier == collector && *known == credentials);
        let transport: Transport = kept
            .map_or_else(|| Transport::new(collector, &credentials), |kept| Ok(kept.2))
            .map_err(|error| unusable(&error))?;
        Ok(&self.transport.insert((collector.clone(), credentials, transport)).2)
    }

    /// While the API server is away, the last ones go on.
    async fn credentials(&mut self, name: &str) -> Result<Credentials, Failure> {
        let known: Option<(String, Credentials, Instant)> = self.credentials.take().filter(|known| known.0 == name);
        let (credentials, read_at): (Credentials, Instant) = match known {
            Some((_, known, read_at)) if read_at.elapsed() < SECRET_TERM => (known, read_at),
            _ => match (self.secrets.read(name).await, known) {
                (Err(Failure::Unavailable(_)), Some((_, known, _))) => (known, Instant::now()),
                (answer, _) => (answer?, Instant::now()),
            },
        };
        Ok(self.credentials.insert((name.into(), credentials, read_at)).1.clone())
    }
}

/// A collector that is too slow for a whole batch would otherwise be sent the same one for ever.
fn next_limit(limit: usize, sent: usize, took: Duration) -> usize {
    let fitting: usize = if took >= REQUEST_TIMEOUT / 2 {
        sent / 2
    } else if took < REQUEST_TIMEOUT / 8 {
        limit.max(2 * sent)
    } else {
        limit
    };
    fitting.clamp(SMALLEST_BATCH_BYTES, BATCH_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_shrink_until_a_slow_collector_keeps_up_and_grow_when_it_recovers() {
        let mut limit = BATCH_BYTES;
        let mut waits = |bytes_per_second: f64| {
            Vec::from_iter((0..10).map(|_| {
                let took = Duration::from_secs_f64(limit as f64 / bytes_per_second).min(REQUEST_TIMEOUT);
                limit = next_limit(limit, limit, took);
                took
            }))
        };
        let slow = waits(10e3);
        assert!(slow[0] == REQUEST_TIMEOUT && slow[2..].iter().all(|took| *took < REQUEST_TIMEOUT), "{slow:?}");
        waits(10e6);
        assert_eq!(limit, BATCH_BYTES);
    }
}
