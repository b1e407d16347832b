//! Watches the cluster's Exporters, and says in the status of each whether it is valid.

use std::sync::Arc;

use futures::StreamExt as _;
use jiff::Timestamp;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt as _};
use tokio::sync::watch;
use tracelet_core::api::{Exporter, ExporterStatus, Stored, VALID};
use tracelet_core::apiserver::{Failure, watch_objects};
use tracelet_core::backoff::Backoff;

use super::target::{Entry, Targets};
use crate::manager::reporting::write_status;

/// Further ones are not known.
const MAX_EXPORTERS: usize = 256;
const STATUS_ATTEMPTS: u32 = 8;

pub fn start(client: Client) -> watch::Receiver<Arc<Targets>> {
    let (api, (targets, receiver)) = (Api::<Stored<Exporter>>::all(client), watch::channel(Arc::<Targets>::default()));
    tokio::spawn(async move {
        let mut events = std::pin::pin!(watch_objects(api.clone(), watcher::Config::default().page_size(32)));
        let mut listed = Targets::default();
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listed = Targets::default(),
                Event::InitApply(Stored(object)) => take(object, &mut listed, &api),
                Event::InitDone => _ = targets.send_replace(Arc::new(std::mem::take(&mut listed))),
                Event::Apply(Stored(object)) => targets.send_modify(|all| take(object, Arc::make_mut(all), &api)),
                Event::Delete(Stored(object)) => {
                    targets.send_modify(|all| _ = Arc::make_mut(all).0.remove(&object.name_any()))
                }
            }
        }
    });
    receiver
}

fn take(object: Exporter, targets: &mut Targets, api: &Api<Stored<Exporter>>) {
    let (name, entry): (String, Entry) = (object.name_any(), Entry::of(&object.spec));
    if targets.0.len() >= MAX_EXPORTERS && !targets.0.contains_key(&name) {
        return tracing::warn!(name, "an Exporter is ignored, since there are over {MAX_EXPORTERS}");
    }
    if object.status.as_ref().is_none_or(|status| status.observed_generation != object.metadata.generation) {
        tokio::spawn(report(api.clone(), object, entry.target.clone().err()));
    }
    targets.0.insert(name, entry);
}

async fn report(api: Api<Stored<Exporter>>, object: Exporter, error: Option<String>) {
    let stored: ExporterStatus = object.status.clone().unwrap_or_default();
    let mut status = ExporterStatus { observed_generation: object.metadata.generation, error, ..stored.clone() };
    let (reason, message) = status.error.as_deref().map_or(("Valid", ""), |error| ("Invalid", error));
    status.conditions.set(VALID, status.error.is_none(), reason, message, Timestamp::now());
    status.conditions.observe(object.metadata.generation);
    let mut backoff: Backoff = Backoff::REQUESTS;
    while let Err(Failure::Unavailable(_)) = write_status(&api, &object.metadata, &stored, &status).await
        && backoff.failures() < STATUS_ATTEMPTS
    {
        tokio::time::sleep(backoff.fail()).await;
    }
}
