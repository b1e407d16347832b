//! Whether the kernel preempts its own code, and keeping that from costing events.
//!
//! While a preempted task is inside a program on a trampoline, the kernel skips that program for every other task
//! on the CPU. It never preempts a kprobe, so there the portable build is used. But it skips all kprobes on a CPU
//! while a task is inside a syscall on a map, and that can be preempted too.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

use super::filesystems::{DEBUGFS, Filesystem, chosen};

/// What [`is_on`] last found.
static WAS_ON: AtomicBool = AtomicBool::new(false);

/// Asked at each start, since the mode can be changed while the kernel runs.
pub(super) fn is_on() -> bool {
    let modes: String =
        Filesystem::open(&DEBUGFS).and_then(|debugfs| debugfs.read("sched/preempt")).unwrap_or_default();
    let command_line: String = std::fs::read_to_string("/proc/cmdline").unwrap_or_default();
    let is_on: bool = judge(&modes, &command_line, &rustix::system::uname().version().to_string_lossy());
    WAS_ON.store(is_on, Ordering::Relaxed);
    is_on
}

/// Lockdown hides `modes`. A mode that cannot be told counts as preemptible, which costs time but no events.
fn judge(modes: &str, command_line: &str, version: &str) -> bool {
    let at_boot = command_line.split_whitespace().filter_map(|word| word.strip_prefix("preempt=")).next_back();
    match chosen(modes).or(at_boot.filter(|_| version.contains("PREEMPT_DYNAMIC"))) {
        Some(mode) => !matches!(mode, "none" | "voluntary"),
        None => version.contains("PREEMPT"),
    }
}

/// Runs a few syscalls on maps, at the lowest real-time priority where an ordinary task could preempt them.
/// `work` keeps ordinary tasks off its CPU, so it must be brief: about a millisecond, if it is done often.
pub(crate) fn without_preemption<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: takes plain numbers.
    let is_ordinary = || unsafe { libc::sched_getscheduler(0) } == libc::SCHED_OTHER;
    // A node may forbid it to pods. What is then skipped is counted like any other skip.
    let is_raised: bool = WAS_ON.load(Ordering::Relaxed) && is_ordinary() && schedule(libc::SCHED_FIFO, 1);
    let result: T = work();
    if is_raised {
        schedule(libc::SCHED_OTHER, 0);
    }
    result
}

/// For an iterator over a map's entries, which looks up one in each step.
pub(crate) fn each_without_preemption<T>(mut entries: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || without_preemption(|| entries.next()))
}

/// Probes run under the RCU read lock, and this barrier is an RCU grace period. A kernel with `nohz_full` CPUs refuses it.
pub(crate) fn wait_for_running_probes() {
    /// Far longer than any probe runs.
    const GRACE_WITHOUT_BARRIER: Duration = Duration::from_millis(20);
    if membarrier(MembarrierCommand::Global).is_err() {
        std::thread::sleep(GRACE_WITHOUT_BARRIER);
    }
}

/// For this thread only, which keeps its niceness.
fn schedule(policy: libc::c_int, priority: libc::c_int) -> bool {
    // SAFETY: the kernel's `struct sched_param` is one int.
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_running_mode_counts_then_that_at_boot_then_how_the_kernel_was_built() {
        let dynamic = "#1 SMP PREEMPT_DYNAMIC Debian";
        assert!(judge("none voluntary (full)\n", "preempt=none", dynamic));
        assert!(judge("full (lazy)\n", "", dynamic));
        assert!(!judge("none (voluntary) full\n", "preempt=full", dynamic));
        assert!(!judge("", "quiet preempt=full preempt=none\n", dynamic));
        assert!(judge("", "quiet", dynamic));
        assert!(judge("", "preempt=none", "#1 SMP PREEMPT_RT"));
        assert!(!judge("", "preempt=full", "#1 SMP Debian"));
    }
}
