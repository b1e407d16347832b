//! Keeps the GadgetConfig named `default` present, reported on and in force. Every agent does this for itself.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use futures::StreamExt;
use jiff::Timestamp;
use kube::api::PostParams;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use tokio::sync::{oneshot, watch};
use tracelet_core::api::{CONFIG_NAME, GadgetConfig, GadgetConfigSpec, Stored, VALID};
use tracelet_core::apiserver::{Failure, timed, watch_objects};
use tracelet_core::backoff::Backoff;
use tracelet_core::config::Config;

use super::copy::NodeCopy;
use crate::manager::reporting::write_status;

/// Returns once the GadgetConfig has been read, and follows it from then on. `home` is the agent's
/// namespace, and `state_folder` outlives the agent.
pub async fn follow(client: Client, home: &str, state_folder: &Path) -> watch::Receiver<Arc<Config>> {
    let copy = NodeCopy::new(state_folder);
    let mut config_watcher = ConfigWatcher {
        client,
        home: home.to_owned(),
        config: watch::Sender::new(Arc::new(Config::defaults(home))),
        good: Config::default_spec(home),
        confirmed: false,
        copy,
    };
    if let Some(saved) = config_watcher.copy.load()
        && let Err(error) = config_watcher.apply(&saved)
    {
        tracing::warn!(%error, "the saved GadgetConfig is not valid");
    }
    let config = config_watcher.config.subscribe();
    let (loaded, is_loaded) = oneshot::channel();
    tokio::spawn(config_watcher.run(loaded));
    let _ = is_loaded.await;
    config
}

struct ConfigWatcher {
    client: Client,
    home: String,
    config: watch::Sender<Arc<Config>>,
    /// The spec that `config` was made from.
    good: GadgetConfigSpec,
    /// Whether `good` came from the cluster. A saved copy may have missed changes.
    confirmed: bool,
    copy: NodeCopy,
}

impl ConfigWatcher {
    async fn run(mut self, loaded: oneshot::Sender<()>) {
        let api = Api::<Stored<GadgetConfig>>::all(self.client.clone());
        let only_default = watcher::Config::default().fields(&format!("metadata.name={CONFIG_NAME}"));
        let mut events = std::pin::pin!(watch_objects(api, only_default));
        let mut loaded = Some(loaded);
        let (mut object, mut listed, mut failures) = (None, None, 0);
        loop {
            tokio::select! {
                Some(event) = events.next() => match event {
                    Event::Init => { listed = None; continue }
                    Event::InitApply(Stored(found)) => { listed = Some(found); continue }
                    Event::InitDone => object = listed.take(),
                    Event::Apply(Stored(changed)) => object = Some(changed),
                    Event::Delete(_) => object = None,
                },
                () = tokio::time::sleep(Backoff::REQUESTS.delay_after(failures)), if failures > 0 => {}
                else => return,
            }
            let error = object.as_ref().and_then(|object| self.adopt(object).err());
            loaded.take().map(|loaded| loaded.send(()));
            let outcome = match &object {
                Some(object) => self.record(object, error).await,
                None => self.restore().await,
            };
            failures = match outcome {
                Ok(()) => 0,
                Err(error) => {
                    tracing::warn!("GadgetConfig: {error:#}; trying again");
                    failures.saturating_add(1)
                }
            };
        }
    }

    fn apply(&mut self, spec: &GadgetConfigSpec) -> Result<(), String> {
        let config = Config::from_spec(spec, &self.home)?;
        self.good = spec.clone();
        if **self.config.borrow() != config {
            tracing::info!(?config, "new settings are in force");
            self.config.send_replace(Arc::new(config));
        }
        Ok(())
    }

    fn adopt(&mut self, object: &GadgetConfig) -> Result<(), String> {
        let outcome = self.apply(&object.spec);
        let applied = object.status.as_ref().and_then(|status| status.applied.as_ref());
        if outcome.is_ok() {
            self.confirmed = true;
        } else if let Some(applied) = applied.filter(|_| !self.confirmed) {
            self.confirmed = self.apply(applied).is_ok();
        }
        outcome
    }

    /// Saves the node's copy before the status says that the spec is in force.
    async fn record(&self, object: &GadgetConfig, error: Option<String>) -> anyhow::Result<()> {
        let saved = self.copy.save(&self.good).await.context("saving a copy on the node");
        self.report(object, error).await.context("writing its status")?;
        saved
    }

    async fn report(&self, object: &GadgetConfig, error: Option<String>) -> Result<(), Failure> {
        let stored = object.status.clone().unwrap_or_default();
        // Agents of two versions may judge a spec differently, and must not keep overwriting each other's status.
        if stored.observed_generation == object.metadata.generation {
            return Ok(());
        }
        let mut status = stored.clone();
        let (reason, message) = match &error {
            Some(error) => ("Invalid", error.as_str()),
            None => ("Applied", ""),
        };
        status.conditions.set(VALID, error.is_none(), reason, message, Timestamp::now());
        status.conditions.observe(object.metadata.generation);
        status.observed_generation = object.metadata.generation;
        status.applied = Some(self.good.clone());
        status.error = error;
        write_status(&Api::<Stored<GadgetConfig>>::all(self.client.clone()), &object.metadata, &stored, &status).await
    }

    async fn restore(&self) -> anyhow::Result<()> {
        let api = Api::<GadgetConfig>::all(self.client.clone());
        let object = GadgetConfig::new(CONFIG_NAME, self.good.clone());
        match timed(api.create(&PostParams::default(), &object)).await {
            Ok(_) | Err(Failure::Conflict) => Ok(()),
            // Without its CRD, Tracelet is being uninstalled: a later install starts afresh.
            Err(failure) if self.confirmed && failure.kind_is_gone() => {
                self.copy.remove().context("removing the node's copy")
            }
            // The watch reports an empty list once the CRD is there.
            Err(Failure::NotFound) => Ok(()),
            Err(failure) => Err(failure).context("creating it"),
        }
    }
}
