//! Kubernetes Events, for `kubectl describe`. They are best effort: the status is the record.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::mpsc;
use tracelet_client::render::escape_controls;
use tracelet_core::apiserver::timed;
use tracelet_engine::output::Resource;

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
pub struct EventRecorder(mpsc::Sender<(ObjectReference, Event)>);

impl EventRecorder {
    pub fn start(client: Client, node: &str) -> Self {
        let instance = Some(node[..node.floor_char_boundary(128)].to_owned());
        let recorder = Recorder::new(client, Reporter { controller: "tracelet".into(), instance });
        let (sender, mut queue) = mpsc::channel::<(ObjectReference, Event)>(QUEUE);
        tokio::spawn(async move {
            let mut limiter = RateLimiter::for_node();
            while let Some((object, event)) = queue.recv().await {
                if limiter.take(Instant::now())
                    && let Err(failure) = timed(recorder.publish(&event, &object)).await
                {
                    tracing::debug!(%failure, "cannot publish an Event");
                }
            }
        });
        Self(sender)
    }

    pub fn send(&self, trace: ObjectReference, event: KubeEvent) {
        self.enqueue(trace, event, "Reconcile");
    }

    /// Tells a pod of its incident, which the Trace `<namespace>/<name>` has in full.
    pub fn send_about_pod(&self, notice: &Resource, trace: &str) {
        let (pod, text) = (&notice.container.pod, |key: &str| notice.spec[key].as_str().unwrap_or_default());
        let object = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(pod.namespace.clone()),
            name: Some(pod.name.clone()),
            uid: Some(pod.uid.clone()),
            field_path: Some(format!("spec.containers{{{}}}", notice.container.name)),
            ..ObjectReference::default()
        };
        let lead: String = format!(" Trace {trace} has more: kubectl tracelet why {} -n {}", pod.name, pod.namespace);
        let note: String = escape_controls(text("note")).into();
        let note: &str = &note[..note.floor_char_boundary(MAX_NOTE_BYTES.saturating_sub(lead.len()))];
        // Events of one action are folded into a series, which keeps the note of the first.
        self.enqueue(object, KubeEvent::warning("Incident", &format!("{note}{lead}")), text("action"));
    }

    fn enqueue(&self, object: ObjectReference, KubeEvent { warning, reason, note }: KubeEvent, action: &str) {
        let type_ = if warning { EventType::Warning } else { EventType::Normal };
        let event = Event { type_, reason: reason.into(), note: Some(note), action: action.into(), secondary: None };
        let _ = self.0.try_send((object, event));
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
