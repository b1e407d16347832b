//! What the probes share that count in the kernel.

pub mod block;
pub mod table;

use crate::Task;
use crate::records::summary::Actor;

/// The process that a row names.
#[inline(always)]
pub fn actor(task: Task) -> Actor {
    Actor { mount_namespace: task.mount_namespace_id() as u32, pid: task.pid(), comm: task.process().comm }
}
