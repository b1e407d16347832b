//! Kubernetes Events, for `kubectl describe`. They are best effort: the status is the record.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::mpsc;
use tracelet_core::apiserver::timed;

const QUEUE: usize = 64;
/// The API server refuses a note over 1 KiB.
const MAX_NOTE_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct KubeEvent {
    pub warning: bool,
    pub reason: &'static str,
    pub note: String,
}

impl KubeEvent {
    pub fn normal(reason: &'static str, note: &str) -> Self {
        let note = note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned();
        Self { warning: false, reason, note }
    }

    pub fn warning(reason: &'static str, note: &str) -> Self {
        Self { warning: true, ..Self::normal(reason, note) }
    }
}

/// Allows a burst, and then one in each period.
pub struct RateLimiter {
    burst: u32,
    period: Duration,
    refilled_at: Instant,
}

impl RateLimiter {
    pub fn for_trace() -> Self {
        Self { burst: 10, period: Duration::from_secs(30), refilled_at: Instant::now() }
    }

    fn for_node() -> Self {
        Self { burst: 200, period: Duration::from_millis(500), refilled_at: Instant::now() }
    }

    pub fn take(&mut self, now: Instant) -> bool {
        let refilled_at = self.refilled_at.max(now) + self.period;
        let allowed = refilled_at <= now + self.period * self.burst;
        if allowed {
            self.refilled_at = refilled_at;
        }
        allowed
    }
}

#[derive(Clone)]
pub struct EventRecorder(mpsc::Sender<(ObjectReference, KubeEvent)>);

impl EventRecorder {
    pub fn start(client: Client, node: &str) -> Self {
        let instance = Some(node[..node.floor_char_boundary(128)].to_owned());
        let recorder = Recorder::new(client, Reporter { controller: "tracelet".into(), instance });
        let (sender, mut queue) = mpsc::channel::<(ObjectReference, KubeEvent)>(QUEUE);
        tokio::spawn(async move {
            let mut limiter = RateLimiter::for_node();
            while let Some((trace, event)) = queue.recv().await {
                let record = Event {
                    type_: if event.warning { EventType::Warning } else { EventType::Normal },
                    reason: event.reason.into(),
                    note: Some(event.note),
                    action: "Reconcile".into(),
                    secondary: None,
                };
                if limiter.take(Instant::now())
                    && let Err(failure) = timed(recorder.publish(&record, &trace)).await
                {
                    tracing::debug!(%failure, "cannot publish an Event");
                }
            }
        });
        Self(sender)
    }

    pub fn send(&self, trace: ObjectReference, event: KubeEvent) {
        let _ = self.0.try_send((trace, event));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_gets_a_burst_of_events_and_then_one_a_period() {
        let mut limiter = RateLimiter::for_trace();
        let start = Instant::now();
        let mut granted = |at| (0..100).filter(|_| limiter.take(at)).count();
        assert_eq!(granted(start), 10);
        assert_eq!(granted(start + Duration::from_secs(30)), 1);
        assert_eq!(granted(start + Duration::from_secs(86_400)), 10);
    }
}
