//! What the container runtime knows. It is listed when a new cgroup needs a name, and once a minute.

mod client;
mod messages;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use messages::{ById, Everything};
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;
use tracelet_core::backoff::Backoff;

pub use self::client::Client;
use super::CgroupId;
use super::directory::Update;

const COMPARE_EVERY: Duration = Duration::from_secs(60);
const LONGEST_WAIT_WHILE_NEEDED: Duration = Duration::from_secs(2);
/// For all inspections of one listing together.
const INSPECTION_TIME: Duration = Duration::from_secs(3);
const INSPECTIONS_AT_ONCE: usize = 8;

/// What the index is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// The youngest cgroup that claims to be a container.
    pub newest: CgroupId,
    /// Whether some cgroup still needs an answer from the runtime.
    pub waiting: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The listing began after the cgroups up to this id had been created.
    pub after: CgroupId,
    pub containers: FxHashMap<String, ListedContainer>,
    pub sandboxes: FxHashMap<String, Sandbox>,
}

#[derive(Clone, Debug, Default)]
pub struct ListedContainer {
    pub pod_uid: String,
    pub running: bool,
    pub info: ContainerInfo,
}

/// What names a container within its pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerInfo {
    pub name: String,
    pub image: String,
    pub image_digest: String,
}

impl ContainerInfo {
    /// `image_ref` is `repository@digest`, or the id of an image that came from no registry.
    pub fn new(name: &str, image: &str, image_ref: &str) -> Self {
        let digest = image_ref.rsplit(['@', '/']).next().filter(|text| text.starts_with("sha"));
        Self { name: name.to_owned(), image: image.to_owned(), image_digest: digest.unwrap_or_default().to_owned() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    pub pod_uid: String,
    pub namespace: String,
    pub name: String,
    pub created_at: i64,
    /// As they were when the sandbox was made.
    pub labels: BTreeMap<String, String>,
    pub is_static: bool,
    /// `None` until inspected.
    pub network: Option<Network>,
}

#[derive(Clone, Copy, Debug)]
pub struct Network {
    pub of_host: bool,
    pub ip: Option<IpAddr>,
}

/// Lists the runtime until the index is gone.
pub async fn follow(client: Client, mut demand: watch::Receiver<Demand>, update: mpsc::Sender<Update>) {
    let mut inspections = Inspections::default();
    let mut backoff = Backoff::new(Duration::from_millis(100), COMPARE_EVERY);
    let mut reachable = true;
    loop {
        let asked = *demand.borrow_and_update();
        match list(&client, &mut inspections, asked.newest).await {
            Ok(listing) => {
                if !std::mem::replace(&mut reachable, true) {
                    tracing::info!("the container runtime is back");
                }
                if update.send(Update::Runtime(listing)).await.is_err() {
                    return;
                }
            }
            Err(status) => {
                if std::mem::replace(&mut reachable, false) {
                    backoff.reset();
                    tracing::warn!(cause = status.message(), "cannot list the container runtime; retrying");
                }
            }
        }
        let delay = backoff.fail();
        let is_new = |now: &Demand| now.newest != asked.newest;
        let mut woken = timeout(delay.min(LONGEST_WAIT_WHILE_NEEDED), demand.wait_for(is_new)).await.is_ok();
        if !woken && reachable && !demand.borrow().waiting {
            let rest = if inspections.all_done() { COMPARE_EVERY } else { delay };
            woken = timeout(rest, demand.wait_for(is_new)).await.is_ok();
        }
        if woken {
            backoff.reset();
        }
    }
}

async fn list(client: &Client, inspections: &mut Inspections, after: CgroupId) -> Result<Listing, Status> {
    // Containers are listed first, so that the sandbox of each is sure to be in the second answer.
    let messages::ListContainersResponse { containers } = client.call("ListContainers", Everything {}).await?;
    let messages::ListPodSandboxResponse { items } = client.call("ListPodSandbox", Everything {}).await?;
    let container_ids = containers.iter().map(|container| (container.id.clone(), Subject::Container));
    let sandbox_ids = items.iter().map(|sandbox| (sandbox.id.clone(), Subject::Sandbox));
    inspections.catch_up(container_ids.chain(sandbox_ids).collect(), |id, subject| inspect(client, id, subject)).await;

    let mut listing = Listing { after, ..Listing::default() };
    for mut sandbox in items {
        sandbox.labels.retain(|key, _| !key.starts_with("io.kubernetes."));
        let source = sandbox.annotations.get("kubernetes.io/config.source");
        let listed = Sandbox {
            pod_uid: sandbox.metadata.uid,
            namespace: sandbox.metadata.namespace,
            name: sandbox.metadata.name,
            created_at: sandbox.created_at,
            labels: sandbox.labels,
            is_static: source.is_some_and(|source| source != "api"),
            network: match inspections.0.get(&sandbox.id) {
                Some(Inspection::Sandbox(network)) => Some(*network),
                _ => None,
            },
        };
        listing.sandboxes.insert(sandbox.id, listed);
    }
    for container in containers {
        let Some(sandbox) = listing.sandboxes.get(&container.pod_sandbox_id) else {
            continue;
        };
        let (image, image_ref) = match inspections.0.get(&container.id) {
            Some(Inspection::Container(status)) => (&status.image, &status.image_ref),
            _ => (&container.image, &container.image_ref),
        };
        let listed = ListedContainer {
            pod_uid: sandbox.pod_uid.clone(),
            running: container.state == messages::CONTAINER_RUNNING,
            info: ContainerInfo::new(&container.metadata.name, &image.image, image_ref),
        };
        listing.containers.insert(container.id, listed);
    }
    Ok(listing)
}

/// The details that a list leaves out, asked for once per id. A failure costs only those details.
#[derive(Default)]
struct Inspections(FxHashMap<String, Inspection>);

enum Inspection {
    Container(messages::ContainerStatus),
    Sandbox(Network),
    Due { at: Instant, backoff: Backoff },
}

#[derive(Clone, Copy)]
enum Subject {
    Container,
    Sandbox,
}

impl Inspections {
    fn all_done(&self) -> bool {
        !self.0.values().any(|entry| matches!(entry, Inspection::Due { .. }))
    }

    async fn catch_up<F>(&mut self, listed: FxHashMap<String, Subject>, inspect: impl Fn(String, Subject) -> F)
    where
        F: Future<Output = Result<Inspection, Status>>,
    {
        self.0.retain(|id, _| listed.contains_key(id));
        let now = Instant::now();
        let mut calls = Vec::new();
        for (id, subject) in listed {
            let entry = self.0.entry(id.clone()).or_insert(Inspection::Due {
                at: now,
                backoff: Backoff::new(Duration::from_secs(1), COMPARE_EVERY * 5),
            });
            if let Inspection::Due { at, backoff } = entry
                && *at <= now
            {
                *at = now + backoff.fail();
                calls.push(inspect(id.clone(), subject).map(|answer| (answer, id)));
            }
        }
        let answers =
            futures::stream::iter(calls).buffer_unordered(INSPECTIONS_AT_ONCE).take_until(sleep(INSPECTION_TIME));
        for (answer, id) in answers.collect::<Vec<_>>().await {
            match answer {
                Ok(inspection) => drop(self.0.insert(id, inspection)),
                Err(status) => tracing::debug!(id, cause = status.message(), "cannot inspect a container"),
            }
        }
    }
}

async fn inspect(client: &Client, id: String, subject: Subject) -> Result<Inspection, Status> {
    Ok(match subject {
        Subject::Container => {
            let messages::ContainerStatusResponse { status } = client.call("ContainerStatus", ById { id }).await?;
            Inspection::Container(status)
        }
        Subject::Sandbox => {
            let messages::PodSandboxStatusResponse { status } = client.call("PodSandboxStatus", ById { id }).await?;
            Inspection::Sandbox(Network {
                of_host: status.linux.namespaces.options.network == messages::NAMESPACE_OF_NODE,
                ip: status.network.ip.parse().ok(),
            })
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_container_that_cannot_be_inspected_blocks_no_other_and_is_retried() {
        let listed =
            || ["hangs", "fails", "answers"].map(|id| (id.to_owned(), Subject::Container)).into_iter().collect();
        let healthy = || Ok(Inspection::Container(messages::ContainerStatus::default()));
        let mut inspections = Inspections::default();
        let faulty = |id: String, _| async move {
            match id.as_str() {
                "hangs" => std::future::pending().await,
                "fails" => Err(Status::internal("")),
                _ => healthy(),
            }
        };
        inspections.catch_up(listed(), faulty).await;
        assert!(matches!(inspections.0["answers"], Inspection::Container(_)) && !inspections.all_done());
        let mended = |id: String, _| async move {
            assert_ne!(id, "answers");
            healthy()
        };
        inspections.catch_up(listed(), mended).await;
        assert!(inspections.all_done());
    }
}
