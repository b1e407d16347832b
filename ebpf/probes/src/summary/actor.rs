//! The process that a row names.

use tracelet_probes::Task;
use tracelet_probes::records::summary::Actor;

#[inline(always)]
pub fn actor(task: Task) -> Actor {
    Actor { mount_namespace: task.mount_namespace_id() as u32, pid: task.pid(), comm: task.process().comm }
}
