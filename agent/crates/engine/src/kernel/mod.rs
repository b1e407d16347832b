//! The running kernel: whether it can be traced, its types, and loading BPF objects into it.

pub mod btf;
mod cgroup_events;
pub mod clock;
mod controls;
mod filesystems;
mod heap;
mod hook;
mod instance;
mod kprobe;
mod layout;
mod link;
mod loader;
pub(crate) mod maps;
mod object;
mod perf_event;
mod pins;
mod preemption;
mod probe;
mod program;
mod region;
mod ring;
mod seat;
mod seating;
mod store;
mod sys;
pub(crate) mod uprobe;

use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{fs, io};

pub use cgroup_events::{CgroupEvent, CgroupEvents};
pub(crate) use controls::{Controls, Totals};
pub use heap::{release_free_memory, use_one_heap, use_small_pages};
pub use hook::Hook;
use instance::Instance;
use loader::Loader;
pub(crate) use loader::{Recipe, plan_hash};
pub use maps::Cpus;
use object::Build;
use parking_lot::{Mutex, MutexGuard};
pub use pins::Pins;
pub(crate) use preemption::{each_without_preemption, wait_for_running_probes, without_preemption};
pub use probe::{Plain, Probe};
pub use program::NoTrampolines;
pub(crate) use region::Region;
pub(crate) use ring::Ring;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;
pub(crate) use seat::Seat;
pub(crate) use store::Store;
use tracelet_records::selection::Mode;

/// A hash of the layouts of all records. An agent reads only those of probes with its own.
pub(crate) const RECORD_LAYOUT: &str = env!("RECORD_LAYOUT");
const BTF_FOLDER: &str = "/sys/kernel/btf";
const CGROUP2_MAGIC: rustix::fs::FsWord = 0x6367_7270;

/// The BPF object that `ebpf/probes/src/bin/<name>.rs` compiles to, in both its builds.
#[macro_export]
macro_rules! probe_object {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// Why this machine cannot be traced.
#[derive(Debug, thiserror::Error)]
pub enum KernelError {
    /// The kernel does not describe its own types.
    #[error("this kernel has no BTF ({BTF_FOLDER}/vmlinux: {0}): use one built with CONFIG_DEBUG_INFO_BTF=y")]
    NoBtf(io::Error),
    /// This folder holds cgroup v1, or no cgroups at all.
    #[error("{0} is not cgroup v2: boot the node with systemd.unified_cgroup_hierarchy=1")]
    NotCgroup2(String),
    /// This folder, where the cgroups should be, cannot be read.
    #[error("cannot read {0} ({1}): mount the node's /sys/fs/cgroup there")]
    NoCgroups(String, io::Error),
    /// The process may not load BPF programs.
    #[error("not allowed to load BPF programs: run as root, in a pod with securityContext.privileged: true")]
    NotPrivileged,
    /// The kernel refused a probe.
    #[error("cannot follow cgroups: {0:#}; Tracelet needs Linux 5.10 or later")]
    Probe(anyhow::Error),
}

/// The running kernel, once it is known to support tracing. It loads probes.
pub struct Kernel {
    /// One object is loaded at a time, which also keeps the memory that loading needs from adding up.
    loader: Mutex<Loader>,
    /// The instances that further Traces may join.
    shared: Mutex<Vec<Weak<Instance>>>,
    /// Why there are none, if they were asked for in vain.
    pins: OnceLock<Result<Pins, String>>,
}

impl Kernel {
    /// Checks what every probe needs. `cgroup_root` is where the node's cgroups are mounted.
    pub fn open(cgroup_root: &Path) -> Result<Arc<Self>, KernelError> {
        fs::metadata(Path::new(BTF_FOLDER).join("vmlinux")).map_err(KernelError::NoBtf)?;
        let shown = || cgroup_root.display().to_string();
        let mount = rustix::fs::statfs(cgroup_root).map_err(|error| KernelError::NoCgroups(shown(), error.into()))?;
        if mount.f_type != CGROUP2_MAGIC {
            return Err(KernelError::NotCgroup2(shown()));
        }
        let held = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        if !held.contains(CapabilitySet::SYS_ADMIN) && !held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON) {
            return Err(KernelError::NotPrivileged);
        }
        raise_limits();
        // An agent that resumes pinned probes works on their maps before it loads any.
        preemption::is_on();
        kprobe::remove_abandoned();
        Ok(Arc::new(Self { loader: Mutex::new(Loader::new()), shared: Mutex::default(), pins: OnceLock::new() }))
    }

    /// Lets probes outlive this process for up to `lease`, in the BPF file system that is mounted on `bpffs`, and takes
    /// over those that an earlier one left there. It waits for a while if another process is using them.
    pub fn use_pins(&self, bpffs: &Path, lease: Duration) {
        let opened = Pins::open(bpffs, lease).map_err(|error| format!("{error:#}")).and_then(|(pins, instances)| {
            if lease.is_zero() {
                pins.clear();
                return Err("probes are not allowed to outlive the agent".into());
            }
            self.shared.lock().extend(instances.iter().map(Arc::downgrade));
            Ok(pins)
        });
        let _ = self.pins.set(opened);
    }

    /// Where probes outlive this process, or why they cannot.
    pub fn pins(&self) -> Result<&Pins, &str> {
        self.pins.get().map_or(Err("the agent does not pin its probes"), |pins| pins.as_ref().map_err(String::as_str))
    }

    /// Loads an object and the programs of its hooks. Nothing runs until [`Probe::attach`].
    pub fn load(&self, object: &[u8], hooks: &[Hook], mode: Mode) -> anyhow::Result<Probe> {
        self.load_anew(Recipe { object, plan: None, hooks, mode, is_shared: false, unwinds: false })
    }

    /// Begins a start. Those of shared recipes take turns, so that two Traces never both load what one could.
    pub(crate) fn begin_start<'a>(&'a self, recipe: Recipe<'a>) -> Start<'a> {
        Start { kernel: self, recipe, shared: recipe.is_shared.then(|| self.shared.lock()) }
    }

    pub(crate) fn load_anew(&self, recipe: Recipe<'_>) -> anyhow::Result<Probe> {
        let probe = self.loader.lock().load(recipe);
        release_free_memory();
        probe
    }

    /// Finds out by attaching, for a moment, to a function that only the kernel's own tests call.
    pub fn lacks_trampolines(&self) -> bool {
        const HOOKS: &[Hook] = &[Hook::new("nothing", &["bpf_fentry_test1"])];
        let attached =
            self.load(probe_object!("trampoline"), HOOKS, Mode::default()).and_then(|mut probe| probe.attach());
        let lacks_them: bool = attached.is_err_and(|error| error.is::<NoTrampolines>());
        self.loader.lock().lacks_trampolines = lacks_them;
        lacks_them
    }
}

/// Finds or loads the programs for one Trace.
pub(crate) struct Start<'a> {
    kernel: &'a Kernel,
    recipe: Recipe<'a>,
    shared: Option<MutexGuard<'a, Vec<Weak<Instance>>>>,
}

impl Start<'_> {
    /// A seat in an instance of the recipe, which is loaded if none has one free.
    pub fn probe(&self) -> anyhow::Result<Probe> {
        let wanted: Option<u64> = self.recipe.fingerprint(preemption::is_on());
        let instances = self.shared.iter().flat_map(|shared| shared.iter()).filter_map(Weak::upgrade);
        for instance in instances.filter(|instance| instance.attached.lock().facts.recipe == wanted) {
            if let Some(probe) = Probe::join(instance, None, &self.recipe.mode)? {
                return Ok(probe);
            }
        }
        self.kernel.load_anew(self.recipe)
    }

    /// The other build, once [`Probe::attach`] has failed with `refusal`.
    pub fn instead_of(&self, refused: Option<Build>, refusal: anyhow::Error) -> anyhow::Result<Probe> {
        let Some(refused) = refused else { return Err(refusal) };
        let mut loader = self.kernel.loader.lock();
        loader.lacks_trampolines |= refusal.is::<NoTrampolines>();
        let probe = loader.load_after(refused, refusal, self.recipe);
        release_free_memory();
        probe
    }

    /// Offers an attached probe's programs to later Traces.
    pub fn finish(self, probe: &Probe) {
        if let Some(mut shared) = self.shared.filter(|_| probe.build().is_some()) {
            shared.retain(|instance| instance.strong_count() > 0);
            shared.push(Arc::downgrade(probe.instance()));
        }
    }
}

/// A Trace takes dozens of descriptors, and containerd 2 allows 1,024 unless asked. Before Linux 5.11, maps count
/// as locked memory, of which a container may have 64 KiB. A limit that stays shows as the error of a start.
fn raise_limits() {
    let most: Option<u64> = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
}

/// How many PID namespaces lie above this process's own; 0 except on a node that is itself a container.
pub fn own_pid_level() -> u32 {
    /// The kernel's fixed inode number for the first PID namespace.
    const FIRST_NAMESPACE: u64 = 0xEFFF_FFFC;
    // A nested namespace cannot see how deep it is. One level covers kind, k3d and minikube.
    let nested = rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|namespace| namespace.st_ino != FIRST_NAMESPACE);
    nested.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_is_not_cgroup_v2_or_a_kernel_without_btf_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let message = Kernel::open(folder.path()).err().unwrap().to_string();
        let has_btf = Path::new("/sys/kernel/btf/vmlinux").exists();
        let advice = if has_btf { "unified_cgroup_hierarchy=1" } else { "CONFIG_DEBUG_INFO_BTF=y" };
        assert!(message.contains(advice) && !message.contains('\n'), "{message}");
    }
}
