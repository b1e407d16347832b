//! The hooks that a declaration may not have.
//!
//! The kernel keeps a program from calling itself, but not from taking a lock that the hooked code holds. So all is refused
//! that the probe runs on: locks, maps, rings, clocks, reads that may fault, and the means by which it is attached.

use std::sync::LazyLock;

use regex::RegexSet;

/// Each reason, with the functions and tracepoints that it holds for.
const REFUSED: [(&str, &str); 4] = [
    (
        "the probe takes such locks itself, and could hang the node",
        "spin_(un|try)?lock|^_raw_|^(__)?pv_|^kvm_(wait|kick_cpu)$|^contention_|^lock_(acquire|release|contended)\
        |^(__)?(rcu|srcu)_|call_rcu|^(__)?migrate_(en|dis)able|^preempt_|^irq_(en|dis)able$|^(__)?local_bh",
    ),
    (
        "the probe runs that itself",
        "^_*(bpf|htab|btf|array_map|percpu_array|array_of_map|ringbuf|pcpu_freelist|lookup_nulls_elem|alloc_htab|free_htab)_\
        |irq_work|_nofault|^_*(memcpy|memset|memmove|memcmp|check_object_size|check_stack_object)|^ktime_get|sched_clock\
        |^read_tsc|clock_read|unwind|stack_trace|callchain|stack_walk|fixup_|^ex_handler|extable|exception_table|^is_bpf_|^page_fault_kernel$",
    ),
    (
        "probes are attached by that",
        "^_*(trace|perf|ftrace|fprobe|text_poke|traceiter|probestub|tracepoint)_|kprobe|kretprobe|uprobe|rethook|trampoline|int3",
    ),
    (
        "the kernel is in no state to run a probe there",
        "nmi|^_*switch_to|^(exc|asm|irqentry|ct|context_tracking|native|cpuidle)_|_idle(_|$)|^(sysvec|el[01]t?h?)_|machine_check",
    ),
];
const NO_RETURN: [&str; 12] = [
    "exit",
    "exit_group",
    "do_exit",
    "do_group_exit",
    "do_task_dead",
    "make_task_dead",
    "kthread_exit",
    "kthread_complete_and_exit",
    "complete_and_exit",
    "panic",
    "cpu_startup_entry",
    "rest_init",
];

/// Why a function or a tracepoint of this name is not probed.
pub fn reason(name: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<Option<RegexSet>> =
        LazyLock::new(|| RegexSet::new(REFUSED.map(|(_, pattern)| pattern)).ok());
    let Some(patterns) = PATTERNS.as_ref() else { return Some("the list of unsafe hooks is unreadable") };
    patterns.matches(name).iter().next().map(|index| REFUSED[index].0)
}

/// For a function or a syscall. A return probe on it would keep one of its few places for ever.
pub fn never_returns(name: &str) -> bool {
    NO_RETURN.contains(&name.rsplit("_sys_").next().unwrap_or(name))
}
