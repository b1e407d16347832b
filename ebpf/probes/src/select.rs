//! Whether an event belongs to each Trace: yes, no, or undecided.
//!
//! Cgroup ids only grow. An id above the watermark is one that the agent has not looked at yet, so its
//! events pass as undecided. The agent enters a cgroup in the selector before it raises the watermark
//! past it, and a probe reads the watermark first, so no cgroup is ever rejected unseen.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, generated};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracelet_records::seats::{ALL_SELECTED, Control, Mark};
use tracelet_records::selection::{Mode, SELECTOR_ENTRIES};

use crate::runtime_setup::{self, Stage};
pub use crate::seat::Origin;
use crate::seat::{self, current};
use crate::{Object, Task, field};

#[unsafe(no_mangle)]
static MODE: Global<Mode> =
    Global::new(Mode { all_but_pid: 0, hide_runtime: 0, node_pid_level: 0, ring_bytes: 0, undecided_ring_bytes: 0 });

/// The verdicts of all seats, by cgroup.
#[map]
static SELECTOR: HashMap<u64, u32> = HashMap::with_max_entries(SELECTOR_ENTRIES, BPF_F_NO_PREALLOC);

/// One field of the load-time mode.
macro_rules! mode {
    ($field:ident) => {
        $crate::select::mode_word(core::mem::offset_of!(tracelet_records::selection::Mode, $field))
    };
}

#[inline(always)]
pub(crate) fn mode_word(offset: usize) -> u32 {
    // SAFETY: `offset` is that of a `u32` in `Mode`. Volatile, or the compiler would use the placeholder.
    unsafe { (&raw const MODE).byte_add(offset).cast::<u32>().read_volatile() }
}

/// For events that the current task causes.
#[inline(always)]
pub fn current() -> Option<Origin> {
    let origin = current_cgroup()?;
    unless_hidden(origin, setup_stage(Task::current()) != Stage::Workload)
}

/// As [`current`], for an exec: the runtime's exec of the container's command is the first event.
#[inline(always)]
pub fn current_exec() -> Option<Origin> {
    let origin = current_cgroup()?;
    unless_hidden(origin, setup_stage(Task::current()) == Stage::Entering)
}

/// For events that belong to another task. The verifier must know the pointer's type.
#[inline(always)]
pub fn task(task: Task) -> Option<Origin> {
    let origin = cgroup(task.cgroup_id())?;
    unless_hidden(origin, setup_stage(task) != Stage::Workload)
}

#[inline(always)]
fn unless_hidden(origin: Origin, is_setup: bool) -> Option<Origin> {
    if is_setup { origin.marked(Mark::Host) } else { Some(origin) }
}

/// How many PID namespaces lie above the agent's.
#[inline(always)]
pub fn node_pid_level() -> u32 {
    mode!(node_pid_level)
}

/// For events that belong to a socket or a request: the id of its cgroup.
#[inline(always)]
pub fn cgroup(id: u64) -> Option<Origin> {
    lookup(id).filter(|origin| lease_holds(origin.control))
}

/// Every Trace that records, for an event whose cgroup is not known yet.
#[inline(always)]
pub fn everyone() -> Option<Origin> {
    let control: *mut Control = seat::control()?;
    let origin = Origin { cgroup: 0, verdicts: 0, control };
    origin.with(current!(control, active) as u32 & ALL_SELECTED).filter(|_| lease_holds(control))
}

/// As [`cgroup`], for a probe that has found already that the lease holds.
#[inline(always)]
pub fn lookup(id: u64) -> Option<Origin> {
    let control: *mut Control = seat::control()?;
    let active = current!(control, active) as u32;
    let verdicts: u32 = if mode!(all_but_pid) != 0 {
        ALL_SELECTED
    } else {
        let watermark: u64 = current!(control, watermark);
        // SAFETY: the value is read at once, and a removed entry outlives this program's run.
        let entered: u32 = unsafe { SELECTOR.get(id) }.map_or(0, |verdicts| *verdicts);
        if id > watermark { entered | (!entered & ALL_SELECTED) << 1 } else { entered }
    };
    Origin { cgroup: id, verdicts: 0, control }.with(verdicts & active)
}

/// False once no agent has come for a whole term, so that probes which were left behind record nothing.
#[inline(always)]
fn lease_holds(control: *mut Control) -> bool {
    // SAFETY: takes no arguments.
    let (now, end): (u64, u64) = (unsafe { generated::bpf_jiffies64() }, current!(control, lease_end));
    if now <= end {
        return true;
    }
    let next_end: u64 = now + current!(control, lease_term);
    // SAFETY: fields of a map value.
    unsafe {
        if end == 0 {
            (&raw mut (*control).lease_end).write_volatile(next_end);
        } else {
            (&raw mut (*control).lapsed_at).write_volatile(end);
        }
    }
    end == 0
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
    own_cgroup()
}

/// The same, even in the agent itself.
#[inline(always)]
pub fn own_cgroup() -> Option<Origin> {
    // SAFETY: takes no arguments.
    cgroup(unsafe { generated::bpf_get_current_cgroup_id() })
}

#[inline(always)]
fn setup_stage(task: Task) -> Stage {
    if mode!(hide_runtime) == 0 { Stage::Workload } else { runtime_setup::stage(task) }
}
