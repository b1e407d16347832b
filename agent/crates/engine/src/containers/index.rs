//! The task that feeds the table and the directory, and publishes each census.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::cgroup_path::Claim;
use super::cgroup_tree::NodeRoot;
use super::directory::{Directory, Update};
use super::owners::Lookup;
use super::table::{SavedTable, Table};
use super::{Census, CgroupId, Details, Discovery, Scan, cgroup_path, cgroup_tree, cri, owners, pods};
use crate::kernel::{CgroupEvent, CgroupEvents, Kernel, KernelError, Store};

const TICK: Duration = Duration::from_millis(500);
/// The least time between two censuses, which gathers a burst of changes into one.
const GATHER: Duration = Duration::from_millis(10);
const REPAIR_EVERY: Duration = Duration::from_secs(50);
const QUEUE: usize = 64;
/// The name under which the index outlives the agent in the kernel's pins.
pub const KEPT_AS: &str = "cgroups";
/// More batches than the probe's ring holds.
const BACKLOG_BATCHES: usize = 16;

/// What the index needs to follow a node.
pub struct Options {
    /// Watches the node's pods, and fetches their owners.
    pub client: kube::Client,
    /// The node's name.
    pub node: String,
    /// Where the node's `/run` and `/sys/fs/cgroup` are mounted.
    pub host_root: PathBuf,
    /// The runtime's socket, by its path on the node. With `None`, the usual places are tried.
    pub cri_socket: Option<PathBuf>,
    /// Loads the probe that reports new and removed cgroups.
    pub kernel: Arc<Kernel>,
}

/// Why the index could not start.
#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    /// No container runtime was found.
    #[error(
        "no CRI socket at {}: mount the node's /run into the agent, or name the runtime's socket with --cri-socket",
        tried.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
    )]
    NoRuntimeSocket {
        /// The paths that were tried.
        tried: Vec<PathBuf>,
    },
    /// A socket exists, but does not answer as a runtime.
    #[error(
        "{} does not answer as a CRI v1 runtime ({cause}): name the kubelet's runtime socket with --cri-socket",
        socket.display()
    )]
    RuntimeRefuses {
        /// Its path.
        socket: PathBuf,
        /// What the call failed with.
        cause: String,
    },
    /// The node's cgroups cannot be read.
    #[error("cannot read {} ({cause}): mount the node's /sys/fs/cgroup there", folder.display())]
    Cgroups {
        /// Where they were looked for.
        folder: PathBuf,
        /// What the read failed with.
        cause: io::Error,
    },
    /// The probe that reports cgroups could not be loaded or attached.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// The index's task ended before its first census.
    #[error("the container index stopped while starting")]
    Stopped,
}

/// Follows the node until the last clone is dropped.
#[derive(Clone)]
pub struct Index {
    census: watch::Receiver<Arc<Census>>,
    details: Details,
    discovery: Discovery,
    _tasks: Arc<JoinSet<()>>,
}

impl Index {
    /// Returns once the runtime and the pods have been listed.
    pub async fn start(options: Options) -> Result<Self, IndexError> {
        let Options { client, node, host_root, cri_socket, kernel } = options;
        let runtime = cri::Client::find(&host_root, cri_socket.as_deref()).await?;
        tracing::info!(runtime = runtime.runtime, socket = %runtime.socket.display(), "found the container runtime");

        let folder = host_root.join("sys/fs/cgroup");
        let unreadable = |cause| IndexError::Cgroups { folder: folder.clone(), cause };
        let (send_news, update) = mpsc::channel(QUEUE);
        let (send_lookups, lookups) = mpsc::channel(QUEUE);
        // The probe is attached before the scan, and what it reports meanwhile is applied afterwards, so that no cgroup
        // is missed.
        let pins = kernel.pins().ok();
        let mut indexer = Indexer {
            events: pins
                .map_or_else(|| CgroupEvents::attach(&kernel), |pins| CgroupEvents::adopt(&kernel, pins, KEPT_AS))?,
            store: pins.and_then(|pins| pins.folder_of(KEPT_AS)).map(|folder| Store::open(&folder, "table")),
            root: NodeRoot::open(&folder).map_err(unreadable)?,
            folder: folder.clone(),
            table: Table::new(folder.clone(), runtime.runtime),
            directory: Directory::new(node.clone()),
            node: node.clone(),
            details: Details::default(),
            now: Duration::ZERO,
            repaired: Instant::now(),
            update,
            lookups: send_lookups,
            demand: watch::Sender::default(),
            census: watch::Sender::default(),
            synced: watch::Sender::default(),
        };
        // With no run to resume, nothing asks for the cgroups that are gone.
        if pins.is_some_and(|pins| pins.runs().iter().any(|run| run != KEPT_AS)) {
            indexer.restore();
        }
        indexer.apply_waiting().await;
        indexer.scan().await.map_err(unreadable)?;
        indexer.publish();

        let discovery = Discovery::new(client.clone());
        let (census, mut synced) = (indexer.census.subscribe(), indexer.synced.subscribe());
        let (details, mut tasks) = (indexer.details.clone(), JoinSet::new());
        tasks.spawn(cri::follow(runtime, indexer.demand.subscribe(), send_news.clone()));
        tasks.spawn(pods::follow(client.clone(), node, send_news.clone()));
        tasks.spawn(owners::serve(client, discovery.clone(), lookups, send_news));
        tasks.spawn(indexer.run());
        synced.wait_for(|synced| *synced).await.map_err(|_| IndexError::Stopped)?;
        Ok(Self { census, details, discovery, _tasks: Arc::new(tasks) })
    }

    /// Always holds the newest census.
    pub fn census(&self) -> watch::Receiver<Arc<Census>> {
        self.census.clone()
    }

    /// What a tracer needs for the parameters `host` and `ancestry`.
    pub fn details(&self) -> Details {
        self.details.clone()
    }

    /// The cache of API discovery that the index uses, for others to share.
    pub fn discovery(&self) -> Discovery {
        self.discovery.clone()
    }
}

struct Indexer {
    events: CgroupEvents,
    /// The root's prefix and the table, for the next agent.
    store: Option<Store>,
    root: NodeRoot,
    folder: PathBuf,
    table: Table,
    directory: Directory,
    node: String,
    details: Details,
    /// The time for which the agent has been awake.
    now: Duration,
    repaired: Instant,
    update: mpsc::Receiver<Update>,
    lookups: mpsc::Sender<Lookup>,
    demand: watch::Sender<cri::Demand>,
    census: watch::Sender<Arc<Census>>,
    synced: watch::Sender<bool>,
}

impl Indexer {
    async fn run(mut self) {
        let mut last_turn = Instant::now();
        loop {
            let ticking = self.table.has_timers() || self.directory.has_timers(self.now);
            let (mut batch, mut first_news) = (None, None);
            tokio::select! {
                events = self.events.next_batch() => batch = Some(events),
                Some(update) = self.update.recv() => first_news = Some(update),
                () = sleep(TICK), if ticking => {}
            }
            // A late tick means that the agent was frozen or starved. No time-out runs meanwhile.
            let elapsed = std::mem::replace(&mut last_turn, Instant::now()).elapsed();
            self.now += if ticking { elapsed.min(TICK * 2) } else { elapsed };

            if let Some(batch) = batch {
                self.apply(batch).await;
            }
            let mut listed = false;
            let queued = std::iter::from_fn(|| self.update.try_recv().ok()).take(QUEUE);
            for update in first_news.into_iter().chain(queued) {
                listed |= matches!(update, Update::Runtime(_));
                self.directory.hear(update, self.now);
            }
            if self.table.has_gap() {
                self.rescan().await;
            }
            self.publish();
            if listed && self.repaired.elapsed() >= REPAIR_EVERY && !self.table.agrees_with(&self.directory) {
                self.repaired = Instant::now();
                self.rescan().await;
                self.publish();
            }
            sleep(GATHER).await;
        }
    }

    async fn apply(&mut self, batch: io::Result<Vec<CgroupEvent>>) {
        let events = match batch {
            Ok(events) => events,
            Err(error) => {
                tracing::warn!(%error, "cannot read cgroup events; scanning instead");
                sleep(TICK).await;
                vec![CgroupEvent::Lost]
            }
        };
        for event in &events {
            if let CgroupEvent::Created { id, path } = event {
                self.root.learn(*id, path);
            }
        }
        for event in events {
            match event {
                CgroupEvent::Created { id, path } => {
                    let claim: Option<Claim> = self.root.claim(&path);
                    self.root.within(&path).filter(|_| claim.is_none()).inspect(|path| self.add_host(id, path));
                    self.table.created(id, claim, self.now);
                }
                CgroupEvent::Removed { id } => {
                    self.details.0.write().end_host(id);
                    self.table.removed(id, self.now);
                }
                CgroupEvent::Lost => self.table.lost_records(),
            }
        }
    }

    fn add_host(&self, id: CgroupId, path: &str) {
        self.details.0.write().add_host(id, path, &self.folder, &self.node);
    }

    async fn scan(&mut self) -> io::Result<()> {
        let folder = self.folder.clone();
        let scan = move || cgroup_tree::scan(&folder, |path| path.to_string_lossy().into_owned());
        let Scan { complete_up_to, cgroups } = tokio::task::spawn_blocking(scan).await??;
        let claimed = |(id, path): (CgroupId, String)| {
            let claim: Option<Claim> = cgroup_path::parse(&path);
            if claim.is_none() {
                self.add_host(id, &path);
            }
            (id, claim)
        };
        self.table.scanned(Scan { complete_up_to, cgroups: cgroups.into_iter().map(claimed).collect() }, self.now);
        // The watermark must not be seen to pass a cgroup that came and went during the scan.
        self.apply_waiting().await;
        Ok(())
    }

    async fn apply_waiting(&mut self) {
        for _ in 0..BACKLOG_BATCHES {
            match self.events.waiting() {
                Ok(events) if events.is_empty() => break,
                batch => self.apply(batch).await,
            }
        }
    }

    fn restore(&mut self) {
        if let Some((prefix, table)) = self.store.as_ref().and_then(Store::get::<(Option<String>, SavedTable)>) {
            self.root.prefix = self.root.prefix.take().or(prefix);
            self.table.restore(table);
        }
    }

    async fn rescan(&mut self) {
        if let Err(error) = self.scan().await {
            tracing::warn!(%error, "cannot scan the node's cgroups; retrying");
        }
    }

    fn publish(&mut self) {
        let census = self.table.census(&mut self.directory, self.now);
        let mut details = self.details.0.write();
        details.follow(&census, |pod_uid| self.directory.details(pod_uid));
        let has_news: bool = std::mem::take(&mut details.has_news);
        drop(details);
        let has_changed: bool = self.census.send_if_modified(|published| {
            let changed = has_news || published.watermark != census.watermark || published.cgroups != census.cgroups;
            if changed {
                *published = Arc::new(census);
            }
            changed
        });
        if let Some(store) = self.store.as_mut().filter(|_| has_changed)
            && let Err(error) = store.put(&(&self.root.prefix, self.table.saved()))
        {
            tracing::warn!("pods that end while the agent is away may have no name: {error:#}");
        }
        self.events.release();
        let demand = self.table.demand();
        self.demand.send_if_modified(|published| std::mem::replace(published, demand) != demand);
        self.directory.request_owners(self.now, |lookup| self.lookups.try_send(lookup.clone()).is_ok());
        if !*self.synced.borrow() && self.directory.in_sync() {
            self.synced.send_replace(true);
        }
    }
}
