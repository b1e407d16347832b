//! Lists the selected threads, with the CPU time that they have used.
#![no_std]
#![no_main]

use tracelet_probes::iterator::TaskVisit;
use tracelet_probes::records::schedule::ThreadUse;
use tracelet_probes::{Task, field, select};

#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
extern "C" fn list_usage(visit: &TaskVisit) -> i32 {
    if let Some(task) = visit.task.non_null().map(Task)
        && let Some(origin) = select::task(task)
    {
        let of_ended =
            || task.0.read_pointer(field!("task_struct.signal")).read(field!("signal_struct.sum_sched_runtime"));
        let of_ended: u64 = if task.pid() == task.tid() { of_ended() } else { 0 };
        visit.meta.write(&ThreadUse {
            header: origin.header(task),
            process: task.process(),
            cpu_time: task.0.load::<u64>(field!("task_struct.se.sum_exec_runtime")).wrapping_add(of_ended),
            started: task.started(),
            local_pid: task.pid_at(select::node_pid_level()).into(),
        });
    }
    0
}
