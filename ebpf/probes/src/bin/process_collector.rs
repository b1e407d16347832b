//! Lists the selected tasks.
#![no_std]
#![no_main]

use tracelet_probes::iterator::IteratorMeta;
use tracelet_probes::records::process::LiveTask;
use tracelet_probes::{Object, Task, select};

// struct bpf_iter__task { struct bpf_iter_meta *meta; struct task_struct *task; }, a stable interface
#[repr(C)]
struct Visit {
    meta: &'static IteratorMeta,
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
        visit.meta.write(&record);
    }
    0
}
