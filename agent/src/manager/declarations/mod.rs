//! Keeps the cluster's CustomGadgets compiled for this node, and reported on.

mod status;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt as _;
use futures::future::BoxFuture;
use jiff::Timestamp;
use kube::api::ListParams;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt as _};
use status::Outcome;
use tokio::sync::{oneshot, watch};
use tracelet_core::api::{CustomGadget, CustomGadgetStatus, Stored};
use tracelet_core::apiserver::{Failure, watch_objects};
use tracelet_core::declaration::{Declaration, tenants};
use tracelet_core::gadgets::{Catalogue, Entry, Gadget};
use tracelet_engine::gadgets::declared;

use super::reporting::write_status;

/// Beyond this many, the newest are not valid.
const MAX_GADGETS: usize = 64;
/// How often a status that could not be written, and a gadget that may be waiting for a module, are tried again.
const RETRY: Duration = Duration::from_secs(20);

/// An object's UID and generation.
type Version = (Option<String>, Option<i64>);

/// Returns once those that exist are compiled, so that their runs can be resumed, and follows them from then on.
pub async fn follow(client: Client) -> watch::Receiver<Arc<Catalogue>> {
    let api = Api::<Stored<CustomGadget>>::all(client);
    let (catalogue, receiver) = watch::channel(Arc::default());
    let (loaded, is_loaded) = oneshot::channel();
    let release: String = rustix::system::uname().release().to_string_lossy().into();
    let follower = Follower { api: api.clone(), catalogue, release, known: BTreeMap::new(), modules: Vec::new() };
    tokio::spawn(follower.run(loaded));
    // An install that has only changed the image lacks the right to read them, and must work as it did.
    let is_forbidden = async {
        while !matches!(api.list_metadata(&ListParams::default().limit(1)).await, Err(kube::Error::Api(status)) if status.code == 403)
        {
            tokio::time::sleep(RETRY).await;
        }
    };
    tokio::select! {
        _ = is_loaded => {}
        () = is_forbidden => {}
    }
    receiver
}

struct Follower {
    api: Api<Stored<CustomGadget>>,
    catalogue: watch::Sender<Arc<Catalogue>>,
    /// Of this node's kernel.
    release: String,
    known: BTreeMap<String, Known>,
    /// As of the last compilation.
    modules: Vec<String>,
}

struct Known {
    object: CustomGadget,
    /// `None` until this version is compiled.
    outcome: Option<Outcome>,
}

impl Follower {
    async fn run(mut self, loaded: oneshot::Sender<()>) {
        let mut events = std::pin::pin!(watch_objects(self.api.clone(), watcher::Config::default().page_size(32)));
        let (mut loaded, mut has_listed, mut listed) = (Some(loaded), false, Vec::new());
        let mut compiling: Option<BoxFuture<'static, (String, Version, Outcome)>> = None;
        let mut must_retry: bool = false;
        loop {
            tokio::select! {
                Some(event) = events.next() => match event {
                    Event::Init => listed.clear(),
                    Event::InitApply(Stored(object)) => listed.push(self.take(object)),
                    Event::InitDone => {
                        self.known.retain(|name, _| listed.contains(name));
                        (has_listed, listed) = (true, Vec::new());
                    }
                    Event::Apply(Stored(object)) => _ = self.take(object),
                    Event::Delete(Stored(object)) => _ = self.known.remove(&object.name_any()),
                },
                Some((name, compiled, outcome)) = async { Some(compiling.as_mut()?.await) } => {
                    compiling = None;
                    if let Some(known) = self.known.get_mut(&name).filter(|it| version(&it.object) == compiled) {
                        known.outcome = Some(outcome);
                    }
                }
                () = tokio::time::sleep(RETRY), if must_retry => self.doubt_failures(),
                else => return,
            }
            compiling = compiling.or_else(|| self.compile_next());
            self.publish();
            loaded.take_if(|_| has_listed && compiling.is_none()).map(|loaded| loaded.send(()));
            let is_unsuited = |known: &Known| matches!(known.outcome, Some(Outcome::Unsuited(..)));
            must_retry = self.report().await.is_err() || self.known.values().any(is_unsuited);
        }
    }

    fn take(&mut self, object: CustomGadget) -> String {
        let name: String = object.name_any();
        let earlier: Option<Known> = self.known.remove(&name).filter(|it| version(&it.object) == version(&object));
        self.known.insert(name.clone(), Known { object, outcome: earlier.and_then(|earlier| earlier.outcome) });
        name
    }

    fn doubt_failures(&mut self) {
        if declared::loaded_modules() != self.modules {
            self.known.values_mut().for_each(|it| _ = it.outcome.take_if(|it| matches!(it, Outcome::Unsuited(..))));
        }
    }

    /// Whether each is among the oldest, on which all agents agree.
    fn ranked(&self) -> impl Iterator<Item = (&String, &Known, bool)> {
        let mut all: Vec<(&String, &Known)> = self.known.iter().collect();
        all.sort_by_key(|(_, known)| known.object.creation_timestamp());
        all.into_iter().enumerate().map(|(rank, (name, known))| (name, known, rank < MAX_GADGETS))
    }

    fn compile_next(&mut self) -> Option<BoxFuture<'static, (String, Version, Outcome)>> {
        let (_, known, _) = self.ranked().find(|(_, known, has_room)| *has_room && known.outcome.is_none())?;
        let object: CustomGadget = known.object.clone();
        self.modules = declared::loaded_modules();
        let (name, version): (String, Version) = (object.name_any(), version(&object));
        let compilation = tokio::task::spawn_blocking(move || {
            Declaration::of(&object).map_or_else(Outcome::Malformed, |declaration| {
                declared::install(&declaration)
                    .map_or_else(|why| Outcome::Unsuited(Box::new(declaration), why), Outcome::Runs)
            })
        });
        Some(Box::pin(async {
            (name, version, compilation.await.unwrap_or_else(|why| Outcome::Malformed(why.to_string())))
        }))
    }

    /// With the outcome of each that has one.
    fn judged(&self) -> impl Iterator<Item = (&String, &CustomGadget, Option<Outcome>)> {
        let excess = || Outcome::Malformed(format!("a cluster may have {MAX_GADGETS} CustomGadgets; delete another"));
        self.ranked().map(move |(name, known, has_room)| {
            (name, &known.object, if has_room { known.outcome.clone() } else { Some(excess()) })
        })
    }

    fn publish(&self) {
        let mut catalogue = Catalogue::default();
        for (name, object, outcome) in self.judged() {
            match outcome {
                Some(outcome) => {
                    _ = catalogue
                        .entries
                        .insert(name.clone(), Entry { gadget: describe(object, outcome), tenants: tenants(object) })
                }
                None => {
                    catalogue.pending.insert(name.clone());
                    catalogue
                        .entries
                        .extend(self.catalogue.borrow().entries.get(name).map(|it| (name.clone(), it.clone())));
                }
            }
        }
        self.catalogue.send_if_modified(|own| (**own != catalogue).then(|| *own = Arc::new(catalogue)).is_some());
    }

    async fn report(&self) -> Result<(), Failure> {
        let judged: Vec<(&String, &CustomGadget, Option<Outcome>)> = self.judged().collect();
        for (name, object, outcome) in judged {
            let Some(status) = outcome.and_then(|it| status::with(object, &self.release, &it, Timestamp::now())) else {
                continue;
            };
            let stored: CustomGadgetStatus = object.status.clone().unwrap_or_default();
            let outcome: Result<(), Failure> = write_status(&self.api, &object.metadata, &stored, &status).await;
            outcome.inspect_err(|failure| tracing::warn!(name, "cannot write a CustomGadget's status: {failure}"))?;
        }
        Ok(())
    }
}

fn version(object: &CustomGadget) -> Version {
    (object.uid(), object.metadata.generation)
}

/// The leader must know the fields of a gadget that only other nodes can run.
fn describe(object: &CustomGadget, outcome: Outcome) -> Result<&'static Gadget, String> {
    match outcome {
        Outcome::Runs(gadget) => Ok(gadget),
        Outcome::Malformed(cause) => Err(cause),
        Outcome::Unsuited(declaration, cause) => match object.current_status().and_then(CustomGadgetStatus::forms) {
            Some(forms) => declared::describe_only(&declaration, &forms, &cause),
            None => Err(cause),
        },
    }
}
