//! Where each of the node's processes came from, for `ancestry`. It sends no records: the agent looks up the processes
//! of the events that it has.
#![no_std]
#![no_main]

use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, LruHashMap};
use tracelet_probes::iterator::TaskVisit;
use tracelet_probes::memory::{From, Scratch, Tail};
use tracelet_probes::records::lineage::{ANCESTORS, Ancestor, COMMAND_BYTES, Command, Lineage, Root};
use tracelet_probes::records::summary::{ProgramKey, ProgramPath};
use tracelet_probes::stack::Programs;
use tracelet_probes::{Call, Object, Task, entry, field, select, tracepoint};

/// How far up a process is followed whose parent has no entry.
const DEEPEST: usize = 24;
// Slots of the scratch maps.
const BY_HOOK: u32 = 0;
const BY_ITERATOR: u32 = 1;

/// By process id.
#[map]
static LIVE: HashMap<u32, Lineage> = HashMap::with_max_entries(16_384, BPF_F_NO_PREALLOC);
#[map]
static ENDED: LruHashMap<u32, Lineage> = LruHashMap::with_max_entries(4096, 0);
/// By a root's start and id.
#[map]
static COMMANDS: LruHashMap<[u64; 2], Command> = LruHashMap::with_max_entries(1024, 0);
/// By cgroup: when its first root started.
#[map]
static FIRST_ROOTS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(4096, 0);
#[map]
static PROGRAMS: Programs = Programs::empty();
#[map]
static NEW_LINEAGE: Scratch<Lineage> = Scratch::with_slots(2);
#[map]
static NEW_COMMAND: Scratch<Command> = Scratch::with_slots(1);
#[map]
static NEW_PATH: Scratch<ProgramPath> = Scratch::with_slots(2);

/// The first thread of a process, at any address.
#[derive(Clone, Copy)]
struct Leader(Object);

impl Leader {
    #[inline(always)]
    fn of(task: Object) -> Self {
        Self(task.read_pointer(field!("task_struct.group_leader")))
    }

    #[inline(always)]
    fn parent(self) -> Self {
        Self::of(self.0.read_pointer(field!("task_struct.real_parent")))
    }

    #[inline(always)]
    fn pid(self) -> u32 {
        self.0.read(field!("task_struct.tgid"))
    }

    #[inline(always)]
    fn started(self) -> u64 {
        self.0.read(field!("task_struct.start_boottime"))
    }

    #[inline(always)]
    fn describe(self, ancestor: &mut Ancestor) {
        let comm: [u32; 4] = self.0.read(field!("task_struct.comm"));
        *ancestor = Ancestor { pid: self.pid(), comm: zerocopy::transmute!(comm) };
    }

    /// Its cgroup and its mount namespace. A runtime changes both for a container, and a pod can change one at most.
    #[inline(always)]
    fn place(self) -> (u64, u32) {
        let cgroup: Object =
            self.0.read_pointer(field!("task_struct.cgroups")).read_pointer(field!("css_set.dfl_cgrp"));
        let mounts: Object = self.0.read_pointer(field!("task_struct.nsproxy")).read_pointer(field!("nsproxy.mnt_ns"));
        (select::id_of_cgroup(cgroup), mounts.read(field!("mnt_namespace.ns.inum")))
    }

    #[inline(always)]
    fn is_apart_from(self, (cgroup, mount_namespace): (u64, u32)) -> bool {
        let (own_cgroup, own_namespace): (u64, u32) = self.place();
        own_cgroup != cgroup && own_namespace != mount_namespace
    }

    #[inline(always)]
    fn make_root(self, root: &mut Root) {
        (root.started, root.pid) = (self.started(), self.pid());
        (root.cgroup, root.mount_namespace) = self.place();
        root.pid_level = self.0.read_pointer(field!("task_struct.thread_pid")).read(field!("pid.level"));
        root.local_pid = Task(self.0).pid_at(select::node_pid_level());
        root.is_init = (Task(self.0).pid_at(root.pid_level) == 1).into();
        // SAFETY: the value is read at once.
        if unsafe { FIRST_ROOTS.get(&root.cgroup) }.is_none_or(|first| root.started < *first) {
            let _ = FIRST_ROOTS.insert(&root.cgroup, &root.started, BPF_ANY.into());
        }
    }

    /// An entry under its id may be that of an earlier process.
    #[inline(always)]
    fn lineage(self) -> Option<&'static mut Lineage> {
        // SAFETY: a map value that only its own process writes.
        let lineage: &mut Lineage = unsafe { &mut *LIVE.get_ptr_mut(self.pid())? };
        (lineage.started == self.started()).then_some(lineage)
    }

    /// From the ancestors that still live.
    #[inline(always)]
    fn trace_back(self, lineage: &mut Lineage) {
        let (mut outermost, place): (Self, (u64, u32)) = (self, self.place());
        lineage.count = 0;
        for depth in 0..DEEPEST {
            let parent: Self = outermost.parent();
            if parent.pid() == 0 || parent.is_apart_from(place) {
                break;
            }
            if let Some(ancestor) = lineage.ancestors.get_mut(depth) {
                parent.describe(ancestor);
                lineage.count += 1;
            }
            outermost = parent;
        }
        outermost.make_root(&mut lineage.root);
    }
}

// TP_PROTO(struct task_struct *parent, struct task_struct *child)
#[tracepoint(in_task)]
fn process_forked(call: Call) {
    let child = Leader(call.arg(1));
    if select::everyone().is_none() || child.pid() != child.0.read::<u32>(field!("task_struct.pid")) {
        return;
    }
    let Some(lineage) = NEW_LINEAGE.take(BY_HOOK) else { return };
    // With CLONE_PARENT, which runc uses, the parent is not the task that forks.
    let parent: Leader = child.parent();
    match parent.lineage() {
        Some(inherited) => {
            (lineage.root, lineage.count) = (inherited.root, (inherited.count + 1).min(ANCESTORS as u64));
            let [nearest, others @ ..] = &mut lineage.ancestors;
            parent.describe(nearest);
            const BYTES: usize = (ANCESTORS - 1) * size_of::<Ancestor>();
            let from = From::Kernel(inherited.ancestors.as_ptr() as usize);
            Tail::<BYTES>::new(zerocopy::transmute_mut!(others)).push_bytes::<BYTES>(from, BYTES);
        }
        None => child.trace_back(lineage),
    }
    lineage.started = child.started();
    // Without the entry, the process's events have no ancestry.
    let _ = LIVE.insert(child.pid(), &*lineage, BPF_ANY.into());
}

// void setup_new_exec(struct linux_binprm *bprm)
// It comes before the tracepoint of an exec, so the agent cannot look too early.
#[entry]
fn program_replaced(call: Call) {
    if select::everyone().is_none() {
        return;
    }
    let (task, program): (Task, Object) = (Task::current(), call.arg(0));
    let process = Leader::of(task.0);
    note_program(task, BY_HOOK);
    if let Some(lineage) = process.lineage()
        && lineage.root.pid_level <= select::node_pid_level()
        && process.is_apart_from((lineage.root.cgroup, lineage.root.mount_namespace))
        && let Some(command) = NEW_COMMAND.take(0)
    {
        lineage.count = 0;
        process.make_root(&mut lineage.root);
        // The strings lie at the top of the new stack: the arguments, the environment, and the program's path.
        let (start, end): (usize, usize) =
            (program.read(field!("linux_binprm.p")), program.read(field!("linux_binprm.exec")));
        let copied =
            Tail::new(&mut command.bytes).push_bytes::<COMMAND_BYTES>(From::User(start), end.wrapping_sub(start));
        (command.len, command.count) = (copied.unwrap_or(0) as u64, program.read(field!("linux_binprm.argc")));
        let interpreter: Object = program.read_pointer(field!("linux_binprm.interp"));
        command.is_script = (interpreter != program.read_pointer(field!("linux_binprm.filename"))).into();
        let _ = COMMANDS.insert([lineage.root.started, lineage.root.pid.into()], &*command, BPF_ANY.into());
    }
}

// TP_PROTO(struct task_struct *p). The first thread is freed last.
#[tracepoint]
fn process_freed(call: Call) {
    let process = Leader(call.arg(0));
    if process.pid() == process.0.read::<u32>(field!("task_struct.pid"))
        && let Some(lineage) = process.lineage()
    {
        let _ = ENDED.insert(process.pid(), &*lineage, BPF_ANY.into());
        let _ = LIVE.remove(process.pid());
    }
}

/// Enters the processes that are older than the probe.
#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
extern "C" fn find_processes(visit: &TaskVisit) -> i32 {
    if let Some(task) = visit.task.non_null().map(Task)
        && task.pid() == task.tid()
        && let Some(lineage) = NEW_LINEAGE.take(BY_ITERATOR)
    {
        let process = Leader::of(task.0);
        process.trace_back(lineage);
        lineage.started = process.started();
        let _ = LIVE.insert(process.pid(), &*lineage, BPF_NOEXIST.into());
        note_program(task, BY_ITERATOR);
    }
    0
}

#[inline(always)]
fn note_program(task: Task, slot: u32) {
    let inode: u64 = task.executable_inode().map_or(0, |inode| inode.load(field!("inode.i_ino")));
    PROGRAMS.note(&ProgramKey { cgroup: task.cgroup_id(), inode }, task, NEW_PATH.take(slot));
}
