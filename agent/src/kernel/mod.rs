//! The running kernel: whether it can be traced, its types, and loading BPF objects into it.

pub mod btf;
mod cgroup_events;
pub mod clock;
mod heap;
mod hook;
mod layout;
pub(crate) mod maps;
mod probe;

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use cgroup_events::{CgroupEvent, CgroupEvents};
pub use heap::{release_free_memory, use_one_heap};
pub use hook::{Hook, NoTrampolines};
use parking_lot::Mutex;
use probe::Loader;
pub use probe::{Plain, Probe};
use rustix::thread::CapabilitySet;
use tracelet_records::selection::Mode;

const BTF_FOLDER: &str = "/sys/kernel/btf";
const CGROUP2_MAGIC: rustix::fs::FsWord = 0x6367_7270;

/// The BPF object that `ebpf/probes/src/bin/<name>.rs` compiles to.
#[macro_export]
macro_rules! probe_object {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

#[derive(Debug, thiserror::Error)]
pub enum KernelError {
    #[error("this kernel has no BTF ({BTF_FOLDER}/vmlinux: {0}): use one built with CONFIG_DEBUG_INFO_BTF=y")]
    NoBtf(io::Error),
    #[error("{0} is not cgroup v2: boot the node with systemd.unified_cgroup_hierarchy=1")]
    NotCgroup2(String),
    #[error("cannot read {0} ({1}): mount the node's /sys/fs/cgroup there")]
    NoCgroups(String, io::Error),
    #[error("not allowed to load BPF programs: run as root, in a pod with securityContext.privileged: true")]
    NotPrivileged,
    #[error("cannot follow cgroups ({0:#}): Tracelet needs Linux 6.1 or later, and no lockdown of BPF")]
    Probe(anyhow::Error),
}

pub struct Kernel {
    /// Loads take turns, which also keeps their passing memory from adding up.
    loader: Mutex<Loader>,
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
        Ok(Arc::new(Self { loader: Mutex::new(Loader::new()) }))
    }

    /// Loads an object and the programs of its hooks. Nothing runs until [`Probe::attach`].
    pub fn load(&self, object: &[u8], hooks: &[Hook], mode: Mode) -> anyhow::Result<Probe> {
        let probe = self.loader.lock().load(object, hooks, mode);
        release_free_memory();
        probe
    }

    /// Finds out by attaching, for a moment, to a function that only the kernel's own tests call.
    pub fn lacks_trampolines(&self) -> bool {
        const HOOKS: &[Hook] = &[Hook::new("nothing", &["bpf_fentry_test1"])];
        let attached =
            self.load(probe_object!("trampoline"), HOOKS, Mode::default()).and_then(|mut probe| probe.attach());
        attached.is_err_and(|error| error.is::<NoTrampolines>())
    }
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
