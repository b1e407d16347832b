//! The agent's folder in bpffs, where probes and their runs' state wait for the next agent.
//!
//! ```text
//! programs/<random>/   an instance: its programs, links and shared maps
//! runs/<name>/probe/   a run's seat in an instance, and its own maps
//! runs/<name>/         what the run has saved
//! runs/<name>-second/  the same for a second probe of that run
//! ```

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use parking_lot::Mutex;

use super::instance::Instance;
use super::link::unpin_all;
use super::seat::Seat;
use super::{Probe, kprobe};

const BPFFS_MAGIC: rustix::fs::FsWord = 0xcafe_4a11;
const ROOT: &str = "tracelet";
const PROGRAMS: &str = "programs";
const RUNS: &str = "runs";
const PROBE: &str = "probe";
const SECOND: &str = "-second";
/// An agent whose pod was deleted by force may still be writing its last results.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(100);
const KPROBE_RELEASE: Duration = Duration::from_secs(5);
const LONGEST_NAME: usize = 64;

/// The probes that outlive this agent, and those that outlived the last one.
pub struct Pins {
    root: PathBuf,
    lease: Duration,
    /// Two agents must never read one ring.
    _lock: File,
    /// By the name of their run: the earlier agent's probes that no run has claimed yet.
    unclaimed: Mutex<HashMap<String, Probe>>,
    is_handing_over: AtomicBool,
}

impl Pins {
    /// Adopts what is whole, and removes the rest. It also gives the instances that further Traces may join.
    pub(super) fn open(bpffs: &Path, lease: Duration) -> anyhow::Result<(Self, Vec<Arc<Instance>>)> {
        let is_mounted: bool = rustix::fs::statfs(bpffs).is_ok_and(|mount| mount.f_type == BPFFS_MAGIC);
        ensure!(is_mounted, "the node has no BPF file system mounted on /sys/fs/bpf");
        let root: PathBuf = bpffs.join(ROOT);
        let lock: File = lock(&root).context("cannot use the node's BPF file system")?;

        let mut instances: HashMap<PathBuf, Arc<Instance>> = HashMap::new();
        let mut unclaimed: HashMap<String, Probe> = HashMap::new();
        for name in names_in(&root.join(RUNS)) {
            let folder: PathBuf = root.join(RUNS).join(&name).join(PROBE);
            let instance_in = |instance: &Path| -> anyhow::Result<Arc<Instance>> {
                let folder: PathBuf = root.join(PROGRAMS).join(instance);
                let known: Option<Arc<Instance>> = instances.get(&folder).cloned();
                let instance: Arc<Instance> = known.map_or_else(|| Instance::adopt(&folder).map(Arc::new), Ok)?;
                Ok(Arc::clone(instances.entry(folder).or_insert(instance)))
            };
            match Probe::adopt(&folder, instance_in) {
                Ok(probe) => drop(unclaimed.insert(name, probe)),
                Err(error) if folder.exists() => {
                    tracing::warn!(run = name, "cannot take over a probe: {error:#}");
                    unpin_all(&folder);
                }
                Err(_) => {}
            }
        }
        instances.retain(|_, instance| unclaimed.values().any(|probe| Arc::ptr_eq(probe.instance(), instance)));
        let folders = names_in(&root.join(PROGRAMS)).into_iter().map(|name| root.join(PROGRAMS).join(name));
        folders.filter(|folder| !instances.contains_key(folder)).for_each(|folder| unpin_all(&folder));
        for instance in instances.values() {
            let abandoned: Vec<usize> = instance.seating.iter().flat_map(|seating| seating.take_abandoned()).collect();
            abandoned.into_iter().for_each(|index| Seat::new(instance, index).leave());
        }
        let pins = Self { root, lease, _lock: lock, unclaimed: Mutex::new(unclaimed), is_handing_over: false.into() };
        Ok((pins, instances.into_values().filter(|instance| instance.is_readable).collect()))
    }

    /// Where a run keeps its state. It may not exist yet. `None` for a name that is not fit for a folder.
    pub fn folder_of(&self, run: &str) -> Option<PathBuf> {
        let is_plain: bool = run.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        (is_plain && (1..=LONGEST_NAME).contains(&run.len())).then(|| self.root.join(RUNS).join(run))
    }

    /// The runs that have a folder.
    pub fn runs(&self) -> Vec<String> {
        let names: Vec<String> = names_in(&self.root.join(RUNS));
        Vec::from_iter(BTreeSet::from_iter(names.iter().map(|name| name.trim_end_matches(SECOND).to_owned())))
    }

    /// The name under which a run keeps a second probe. It is forgotten along with the run.
    pub(crate) fn second_of(run: &str) -> String {
        format!("{run}{SECOND}")
    }

    /// The probe that an earlier agent left for this run. Dropping it now detaches it.
    pub(crate) fn claim(&self, run: &str) -> Option<Probe> {
        let mut probe: Probe = self.unclaimed.lock().remove(run)?;
        probe.set_stays(false);
        Some(probe)
    }

    /// Pins an attached probe.
    pub(crate) fn keep(&self, run: &str, probe: &mut Probe) -> anyhow::Result<()> {
        let folder: PathBuf = self.folder_of(run).context("its name is not fit for a folder")?;
        probe.pin(folder.join(PROBE), &self.root.join(PROGRAMS), self.lease)
    }

    /// Removes all that is kept for a run which is not going on in this agent. It may wait for the kernel.
    pub fn forget(&self, run: &str) {
        for name in [&Self::second_of(run), run] {
            drop(self.claim(name));
            self.folder_of(name).iter().for_each(|folder| unpin_all(folder));
        }
    }

    /// From now on, a run that is suspended or dropped leaves its probe recording for the next agent.
    pub fn hand_over(&self) {
        self.is_handing_over.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::hand_over`] has been called.
    pub fn is_handing_over(&self) -> bool {
        self.is_handing_over.load(Ordering::Relaxed)
    }

    /// Removes everything, for an agent that has stopped its runs and that no other follows.
    pub fn clear(&self) {
        self.runs().iter().for_each(|run| self.forget(run));
        unpin_all(&self.root);
        kprobe::remove_once_released(|_| true, KPROBE_RELEASE);
    }
}

fn lock(root: &Path) -> anyhow::Result<File> {
    let deadline: Instant = Instant::now() + LOCK_PATIENCE;
    loop {
        // It is made anew each time, since the agent that holds it may remove it as it ends.
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let folder = File::open(root)?;
        match folder.try_lock() {
            Ok(()) => return Ok(folder),
            Err(fs::TryLockError::WouldBlock) => ensure!(Instant::now() < deadline, "another agent is using it"),
            Err(fs::TryLockError::Error(error)) => return Err(error.into()),
        }
        std::thread::sleep(LOCK_POLL);
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}
