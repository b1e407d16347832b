//! Whether an event belongs to this Trace: yes, no, or undecided.
//!
//! Cgroup ids only grow. An id above the watermark is one that the agent has not looked at yet, so its
//! events pass as undecided. The agent enters a cgroup in the selector before it raises the watermark
//! past it, and a probe reads the watermark first, so no cgroup is ever rejected unseen.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, generated};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracelet_records::selection::{Mode, SELECTED, SELECTOR_ENTRIES};

use crate::memory::Live;
use crate::runtime_setup::{self, Stage};
use crate::{Object, Task, field};

#[unsafe(no_mangle)]
static MODE: Global<Mode> =
    Global::new(Mode { all_but_pid: 0, hide_runtime: 0, node_pid_level: 0, ring_bytes: 0, undecided_ring_bytes: 0 });

#[unsafe(link_section = ".data.watermark")]
#[unsafe(no_mangle)]
static WATERMARK: Live<u64> = Live::zeroed();

#[map]
static SELECTOR: HashMap<u64, u8> = HashMap::with_max_entries(SELECTOR_ENTRIES, BPF_F_NO_PREALLOC);

/// One field of the load-time mode.
macro_rules! mode {
    ($field:ident) => {
        $crate::select::mode_word(core::mem::offset_of!(tracelet_records::selection::Mode, $field))
    };
}
pub(crate) use mode;

#[inline(always)]
pub(crate) fn mode_word(offset: usize) -> u32 {
    // SAFETY: `offset` is that of a `u32` in `Mode`. Volatile, or the compiler would use the placeholder.
    unsafe { (&raw const MODE).byte_add(offset).cast::<u32>().read_volatile() }
}

/// A cgroup whose events this Trace wants, or may turn out to want.
#[derive(Clone, Copy)]
pub struct Origin {
    pub cgroup: u64,
    pub decided: bool,
}

/// For events that the current task causes.
#[inline(always)]
pub fn current() -> Option<Origin> {
    let origin = current_cgroup()?;
    (setup_stage(Task::current()) == Stage::Workload).then_some(origin)
}

/// As [`current`], for an exec: the runtime's exec of the container's command is the first event.
#[inline(always)]
pub fn current_exec() -> Option<Origin> {
    let origin = current_cgroup()?;
    (setup_stage(Task::current()) != Stage::Entering).then_some(origin)
}

/// For events that belong to another task. The verifier must know the pointer's type.
#[inline(always)]
pub fn task(task: Task) -> Option<Origin> {
    let origin = cgroup(task.cgroup_id())?;
    (setup_stage(task) == Stage::Workload).then_some(origin)
}

/// For events that belong to a socket or a request: the id of its cgroup.
#[inline(always)]
pub fn cgroup(id: u64) -> Option<Origin> {
    if mode!(all_but_pid) != 0 {
        return Some(Origin { cgroup: id, decided: true });
    }
    let watermark = watermark();
    // SAFETY: the value is read at once, and a removed entry outlives this program's run.
    match unsafe { SELECTOR.get(id) } {
        Some(&verdict) => Some(Origin { cgroup: id, decided: verdict == SELECTED }),
        None => (id > watermark).then_some(Origin { cgroup: id, decided: false }),
    }
}

#[inline(always)]
pub(crate) fn watermark() -> u64 {
    // SAFETY: a valid reference. Volatile, so that it is read before a lookup that follows.
    unsafe { core::ptr::read_volatile(WATERMARK.get()) }
}

/// The id of a `struct cgroup` at any address.
#[inline(always)]
pub fn id_of_cgroup(cgroup: Object) -> u64 {
    cgroup.read_pointer(field!("cgroup.kn")).read(field!("kernfs_node.id"))
}

/// The current task's cgroup, the runtime's set-up included.
#[inline(always)]
pub fn current_cgroup() -> Option<Origin> {
    let excluded = mode!(all_but_pid);
    if excluded != 0 && (bpf_get_current_pid_tgid() >> 32) as u32 == excluded {
        return None;
    }
    // SAFETY: takes no arguments.
    cgroup(unsafe { generated::bpf_get_current_cgroup_id() })
}

#[inline(always)]
fn setup_stage(task: Task) -> Stage {
    if mode!(hide_runtime) == 0 { Stage::Workload } else { runtime_setup::stage(task) }
}
