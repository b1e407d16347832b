//! Counts the stacks that a timer finds running.
//!
//! A row holds its stacks itself. A stack-trace map would lose every stack whose bucket is taken.
#![no_std]
#![no_main]

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC, BPF_F_USER_STACK};
use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::PerfEventContext;
use tracelet_probes::memory::{Scratch, Tail};
use tracelet_probes::path::push_path;
use tracelet_probes::records::summary::{Image, ProfileSettings, ProgramKey, ProgramPath, Stack, StackKey};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Task, field, settings, type_size};

settings!(ProfileSettings);
tracelet_probes::tables!(StackKey, Stack, 8192, BPF_F_NO_PREALLOC);

/// Its count is never written.
#[map]
static SAMPLE: Scratch<Stack> = Scratch::with_slots(1);
#[map]
static NEW_PATH: Scratch<ProgramPath> = Scratch::with_slots(1);
#[map]
static PROGRAMS: LruHashMap<ProgramKey, ProgramPath> = LruHashMap::with_max_entries(1024, 0);

#[perf_event]
fn profile_sample(context: PerfEventContext) {
    let task = Task::current();
    if task.tid() != 0
        && let Some(origin) = select::current()
        && sample(&context, origin, task).is_none()
    {
        origin.first_seat().count_lost();
    }
}

#[inline(always)]
fn sample(context: &PerfEventContext, origin: Origin, task: Task) -> Option<()> {
    let settings = SETTINGS.get();
    let stack = SAMPLE.take(0)?;
    stack.actor = actor(task);
    stack.image = image(task, settings.pid_level);
    capture(context, &mut stack.user, BPF_F_USER_STACK.into(), settings.user);
    capture(context, &mut stack.kernel, 0, settings.kernel);
    let program = ProgramKey { cgroup: origin.cgroup, inode: stack.image.program_inode };
    let key = StackKey { slot: table::slot(origin.first_seat()), hash: hash(stack) };
    table::row(table_of(origin.first_seat()), &key, stack)?.add(0, 1);
    note_program(&program, task);
    Some(())
}

#[inline(always)]
fn capture<const N: usize>(context: &PerfEventContext, frames: &mut [u64; N], flags: u64, wanted: u32) {
    // The helper zeroes the room that it does not fill, and all of it for flags that it refuses.
    let flags = if wanted != 0 { flags } else { u64::MAX };
    // SAFETY: the room and its size belong together.
    unsafe { bpf_get_stack(context.as_ptr(), frames.as_mut_ptr().cast(), size_of_val(frames) as u32, flags) };
}

/// All but the process id is zero for a kernel thread.
#[inline(always)]
fn image(task: Task, pid_level: u32) -> Image {
    let memory = task.memory();
    let ids = task.leader().0.read_pointer(field!("task_struct.thread_pid")).at(field!("pid.numbers"));
    let local_pid: u32 = ids.at(pid_level.wrapping_mul(type_size!("upid"))).read(field!("upid.nr"));
    Image {
        code_start: memory.load(field!("mm_struct.start_code")),
        code_end: memory.load(field!("mm_struct.end_code")),
        stack_start: memory.load(field!("mm_struct.start_stack")),
        program_inode: task.executable_inode().map_or(0, |inode| inode.load(field!("inode.i_ino"))),
        local_pid: local_pid.into(),
    }
}

#[inline(always)]
fn hash(stack: &Stack) -> u64 {
    let words: &[u64; size_of::<Stack>() / 8] = zerocopy::transmute_ref!(stack);
    words.iter().fold(0, |hash: u64, word| {
        let mixed = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ (mixed >> 32)
    })
}

#[inline(always)]
fn note_program(key: &ProgramKey, task: Task) {
    if key.inode != 0
        && PROGRAMS.get_ptr(key).is_none()
        && let Some(path) = NEW_PATH.take(0)
    {
        let mut tail = Tail::new(&mut path.components);
        // A path that was cut leads to no file with this inode.
        push_path(&mut tail, task.executable().at(field!("file.f_path")));
        path.len = tail.used() as u64;
        let _ = PROGRAMS.insert(key, &*path, BPF_ANY.into());
    }
}
