//! Counts the stacks that a timer finds running.
//!
//! A row holds its stacks itself. A stack-trace map would lose every stack whose bucket is taken.
#![no_std]
#![no_main]

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_F_USER_STACK};
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::programs::PerfEventContext;
use tracelet_probes::memory::Scratch;
use tracelet_probes::records::summary::{ProfileSettings, ProgramKey, ProgramPath, Stack, StackKey};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::{Programs, capture, hash, image};
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Task, settings};

settings!(ProfileSettings);
tracelet_probes::tables!(StackKey, Stack, 8192, BPF_F_NO_PREALLOC);

/// Its count is never written.
#[map]
static SAMPLE: Scratch<Stack> = Scratch::with_slots(1);
#[map]
static NEW_PATH: Scratch<ProgramPath> = Scratch::with_slots(1);
#[map]
static PROGRAMS: Programs = Programs::empty();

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
    capture(context, &mut stack.user, BPF_F_USER_STACK.into(), settings.user != 0);
    capture(context, &mut stack.kernel, 0, settings.kernel != 0);
    let program = ProgramKey { cgroup: origin.cgroup, inode: stack.image.program_inode };
    let words: &[u64; size_of::<Stack>() / 8] = zerocopy::transmute_ref!(&*stack);
    let key = StackKey { slot: table::slot(origin.first_seat()), hash: hash(words) };
    table::row(table_of(origin.first_seat()), &key, stack)?.add(0, 1);
    PROGRAMS.note(&program, task, NEW_PATH.take(0));
    Some(())
}
