//! A watch that outlasts the API server, its history and the CRD.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use kube::core::Status;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::backoff::Backoff;

/// After this long without a failure, the next one is retried quickly again.
const CALM: Duration = Duration::from_secs(60);

/// A server that vanishes without closing its connections is noticed only when a watch outlasts its time-out.
const TERM_SECONDS: u32 = 60;

/// Like [`watcher::watcher`], but it retries by itself, with back-off, and never ends.
///
/// A missing CRD reads as an empty list. A server that cannot select by the given fields (a CRD's
/// own fields need Kubernetes 1.31) sends every object, so the caller has to check them again.
pub fn watch_objects<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = Event<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = watcher::Config { timeout: config.timeout.or(Some(TERM_SECONDS)), ..config };
    let watch = Watch {
        events: watcher::watcher(api.clone(), config.clone()).boxed(),
        api,
        config,
        backoff: Backoff::REQUESTS,
        failed_at: None,
        pause: None,
    };
    futures::stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) })
}

struct Watch<K> {
    api: Api<K>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    backoff: Backoff,
    failed_at: Option<Instant>,
    pause: Option<Duration>,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watch<K> {
    async fn next(&mut self) -> Option<Event<K>> {
        loop {
            if let Some(pause) = self.pause.take() {
                tokio::time::sleep(pause).await;
            }
            let error = match self.events.next().await? {
                Ok(event) => return Some(event),
                Err(error) => error,
            };
            self.back_off(&error);
            let listing = matches!(error, watcher::Error::InitialListFailed(_));
            match answer(&error) {
                Some(status) if listing && status.code == 404 => return Some(Event::InitDone),
                Some(status) if lacks_field_selector(status) => {
                    let everything = watcher::Config { field_selector: None, ..self.config.clone() };
                    self.events = watcher::watcher(self.api.clone(), everything).boxed();
                }
                // The inner watcher lists again only after a 410 within the stream. It would retry for ever after a 410
                // in answer to the request itself, a restored etcd or a re-created CRD.
                Some(status) if !listing && status.code != 429 => {
                    self.events = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
                }
                _ => {}
            }
        }
    }

    fn back_off(&mut self, error: &watcher::Error) {
        if self.failed_at.replace(Instant::now()).is_some_and(|last| last.elapsed() > CALM) {
            self.backoff.reset();
        }
        self.pause = Some(self.backoff.fail());
        let resource = self.api.resource_url();
        match answer(error) {
            _ if !self.backoff.failures().is_power_of_two() => {}
            Some(status) if status.code == 404 => {
                tracing::warn!(resource, "the CRD is not installed; apply deploy/tracelet.yaml");
            }
            Some(status) => tracing::warn!(resource, "watch failed: {}", status.message),
            None => tracing::warn!(resource, "{error}"),
        }
    }
}

/// What the API server said, if it was reached.
fn answer(error: &watcher::Error) -> Option<&Status> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status),
        _ => None,
    }
}

fn lacks_field_selector(status: &Status) -> bool {
    status.code == 400 && status.message.contains("field label not supported")
}
