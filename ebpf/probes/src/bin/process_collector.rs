//! Lists the selected tasks.
#![no_std]
#![no_main]

use aya_ebpf::helpers::generated::bpf_seq_write;
use tracelet_probes::records::process::LiveTask;
use tracelet_probes::{Object, Task, select};

// struct bpf_iter__task { struct bpf_iter_meta *meta; struct task_struct *task; }, a stable interface
#[repr(C)]
struct Visit {
    meta: Object,
    task: Object,
}

#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
extern "C" fn list_tasks(visit: &Visit) -> i32 {
    if let Some(task) = visit.task.non_null().map(Task)
        && let Some(origin) = select::task(task)
    {
        let record =
            LiveTask { header: origin.header(task), process: task.process(), parent_pid: task.parent().pid().into() };
        // SAFETY: the sequence file is the first member of `meta`. When its buffer is full, the kernel
        // visits this task again.
        unsafe { bpf_seq_write(visit.meta.follow(0).0 as _, (&raw const record).cast(), size_of::<LiveTask>() as u32) };
    }
    0
}
