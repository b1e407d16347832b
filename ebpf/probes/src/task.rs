//! `struct task_struct`, by plain loads: the verifier must know the pointer's type.

use aya_ebpf::helpers::generated;
use tracelet_records::Process;

use crate::iterator::IteratorMeta;
use crate::{Object, field, optional_field, type_size};

#[derive(Clone, Copy)]
pub struct Task(pub Object);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: takes no arguments.
        Self(Object(unsafe {
            if cfg!(feature = "portable") {
                generated::bpf_get_current_task() as usize
            } else {
                generated::bpf_get_current_task_btf() as usize
            }
        }))
    }

    #[inline(always)]
    pub fn parent(self) -> Self {
        Self(self.0.follow(field!("task_struct.real_parent")))
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(self.0.follow(field!("task_struct.group_leader")))
    }

    #[inline(always)]
    pub fn pid(self) -> u32 {
        self.0.load(field!("task_struct.tgid"))
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        self.0.load(field!("task_struct.pid"))
    }

    #[inline(always)]
    pub fn process(self) -> Process {
        let ids = |credentials: Object| (credentials.load(field!("cred.uid")), credentials.load(field!("cred.gid")));
        let (uid, gid): (u32, u32) = self.0.follow_rcu(field!("task_struct.real_cred")).map_or((0, 0), ids);
        let comm = field!("task_struct.comm");
        // Where the kernel leaves an older, longer name after the NUL, readers stop at the NUL.
        let name: [u64; 2] = [self.0.load(comm), self.0.load(comm + 8)];
        Process { pid: self.pid(), tid: self.tid(), uid, gid, comm: zerocopy::transmute!(name) }
    }

    #[inline(always)]
    pub fn cgroup_id(self) -> u64 {
        let cgroup = self.0.follow(field!("task_struct.cgroups")).follow(field!("css_set.dfl_cgrp"));
        cgroup.follow(field!("cgroup.kn")).load(field!("kernfs_node.id"))
    }

    /// `struct nsproxy`; null once the task is exiting.
    #[inline(always)]
    pub fn namespaces(self) -> Object {
        self.0.follow(field!("task_struct.nsproxy"))
    }

    #[inline(always)]
    pub fn mount_namespace(self) -> Object {
        self.namespaces().follow(field!("nsproxy.mnt_ns"))
    }

    #[inline(always)]
    pub fn mount_namespace_id(self) -> u64 {
        self.mount_namespace().load::<u32>(field!("mnt_namespace.ns.inum")).into()
    }

    /// How many PID namespaces lie above the task's own.
    #[inline(always)]
    pub fn pid_level(self) -> u32 {
        self.0.follow(field!("task_struct.thread_pid")).load(field!("pid.level"))
    }

    /// Its process's id in the PID namespace of this depth.
    #[inline(always)]
    pub fn pid_at(self, level: u32) -> u32 {
        let leader: Object = self.0.read_pointer(field!("task_struct.group_leader"));
        let ids: Object = leader.read_pointer(field!("task_struct.thread_pid")).at(field!("pid.numbers"));
        ids.at(level.wrapping_mul(type_size!("upid"))).read(field!("upid.nr"))
    }

    /// In nanoseconds since boot.
    #[inline(always)]
    pub fn started(self) -> u64 {
        self.0.load(field!("task_struct.start_boottime"))
    }

    /// Whether it has not called exec since it was forked.
    #[inline(always)]
    pub fn is_fork(self) -> bool {
        const PF_FORKNOEXEC: u32 = 0x40;
        self.0.load::<u32>(field!("task_struct.flags")) & PF_FORKNOEXEC != 0
    }

    /// `struct mm_struct`; null for a kernel thread.
    #[inline(always)]
    pub fn memory(self) -> Object {
        self.0.follow(field!("task_struct.mm"))
    }

    /// Its mapped files, anonymous memory and shared memory.
    #[inline(always)]
    pub fn resident_pages(self) -> u64 {
        // Linux 6.2 made per-CPU counters of what were plain numbers.
        let (first, stride): (u32, u32) = match optional_field!("mm_rss_stat.count") {
            Some(first) => (first, size_of::<i64>() as u32),
            None => (field!("percpu_counter.count"), type_size!("percpu_counter")),
        };
        let counters: Object = self.0.read_pointer(field!("task_struct.mm")).at(field!("mm_struct.rss_stat")).at(first);
        let pages = |index: u32| counters.read::<i64>(index * stride).max(0) as u64;
        pages(0) + pages(1) + pages(3)
    }

    /// Overlayfs and others act with borrowed credentials, which say nothing of what a pod needs.
    #[inline(always)]
    pub fn has_credentials(self, credentials: Object) -> bool {
        credentials == self.0.follow(field!("task_struct.real_cred"))
    }

    /// The `struct file` of the program that it runs, for [`Object::read`].
    #[inline(always)]
    pub fn executable(self) -> Object {
        self.memory().read_pointer(field!("mm_struct.exe_file"))
    }

    /// The `struct inode` of that program, for [`Object::load`].
    #[inline(always)]
    pub fn executable_inode(self) -> Option<Object> {
        Some(self.memory().follow_rcu(field!("mm_struct.exe_file"))?.follow(field!("file.f_inode")))
    }

    /// The `struct path` of its working directory.
    #[inline(always)]
    pub fn working_directory(self) -> Object {
        self.0.read_pointer(field!("task_struct.fs")).at(field!("fs_struct.pwd"))
    }

    /// The `struct file` behind a descriptor, for [`Object::read`].
    #[inline(always)]
    pub fn file(self, descriptor: u32) -> Option<Object> {
        let table = self.0.read_pointer(field!("task_struct.files")).read_pointer(field!("files_struct.fdt"));
        if descriptor >= table.read(field!("fdtable.max_fds")) {
            return None;
        }
        table.read_pointer(field!("fdtable.fd")).read_pointer(descriptor.wrapping_mul(8)).non_null()
    }
}

/// `struct bpf_iter__task_file`, a stable interface: what an iterator over open files is given for each.
#[repr(C)]
pub struct FileVisit {
    pub meta: &'static IteratorMeta,
    pub task: Object,
    pub descriptor: u64,
    pub file: Object,
}
