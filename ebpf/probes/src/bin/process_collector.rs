//! Lists the selected tasks.
#![no_std]
#![no_main]

use tracelet_probes::iterator::TaskVisit;
use tracelet_probes::records::process::LiveTask;
use tracelet_probes::{Task, select};

#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
extern "C" fn list_tasks(visit: &TaskVisit) -> i32 {
    if let Some(task) = visit.task.non_null().map(Task)
        && let Some(origin) = select::task(task)
    {
        let record =
            LiveTask { header: origin.header(task), process: task.process(), parent_pid: task.parent().pid().into() };
        visit.meta.write(&record);
    }
    0
}
