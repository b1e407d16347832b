//! Tells a container runtime's set-up (`runc init`, crun) from the workload, which shares its cgroup.
//!
//! A task's name would be simpler, but any pod can choose its own. These tests rest on what a pod cannot
//! arrange: a parent that is outside the traced containers and in the node's PID namespace.

use tracelet_records::seats::Mark;

use crate::select;
use crate::{Task, field};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// In the container's cgroup, but still in the runtime's mount namespace.
    Entering,
    /// In the container's namespaces, still running the runtime's program.
    Preparing,
    Workload,
}

#[inline(always)]
pub fn stage(task: Task) -> Stage {
    let leader = task.leader();
    let parent = leader.parent();
    let cgroups = field!("task_struct.cgroups");
    if parent.0.follow(cgroups) == task.0.follow(cgroups) {
        return Stage::Workload;
    }
    let namespace = task.mount_namespace();
    let forked_by_parent = leader.0.load::<u64>(field!("task_struct.parent_exec_id"))
        == parent.0.load::<u64>(field!("task_struct.self_exec_id"));
    let stage = if forked_by_parent && namespace == parent.mount_namespace() {
        Stage::Entering
    } else if leader.is_fork() && runs_foreign_program(task) {
        Stage::Preparing
    } else {
        return Stage::Workload;
    };
    if is_outside(parent) { stage } else { Stage::Workload }
}

#[inline(always)]
fn runs_foreign_program(task: Task) -> bool {
    // One that is exiting has let go of its program.
    if task.memory().is_null() {
        return true;
    }
    let mount = task.executable().read_pointer(field!("file.f_path.mnt")).container(field!("mount.mnt"));
    mount.read_pointer(field!("mount.mnt_ns")) != task.mount_namespace()
}

#[inline(always)]
fn is_outside(parent: Task) -> bool {
    // A Trace of the host selects the runtime's own cgroup, which must not uncover the set-up for the others.
    let selecting = || select::lookup(parent.cgroup_id())?.unmarked(Mark::Host);
    parent.pid_level() <= select::node_pid_level()
        && selecting().is_none_or(|origin| !origin.is_decided() && is_under_conmon(parent))
}

/// CRI-O makes a cgroup for its monitor just before the container's, so that one may still be undecided too.
/// A pod that gave this name to a cgroup of its own would gain only the time until the agent has looked.
#[inline(always)]
fn is_under_conmon(task: Task) -> bool {
    let cgroup = task.0.read_pointer(field!("task_struct.cgroups")).read_pointer(field!("css_set.dfl_cgrp"));
    let name: [u32; 3] = cgroup.read_pointer(field!("cgroup.kn")).read_pointer(field!("kernfs_node.name")).read(0);
    let prefix: [u32; 3] = zerocopy::transmute!(*b"crio-conmon-");
    (name[0] ^ prefix[0]) | (name[1] ^ prefix[1]) | (name[2] ^ prefix[2]) == 0
}
