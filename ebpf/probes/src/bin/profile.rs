//! Counts the stacks that a timer finds running.
//!
//! A row holds its stacks itself. A stack-trace map would lose every stack whose bucket is taken.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::programs::PerfEventContext;
use tracelet_probes::memory::Scratch;
use tracelet_probes::records::stack::mix;
use tracelet_probes::records::summary::{ProfileSettings, ProgramKey, ProgramPath, SampleKey, Samples};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::{Programs, Workspace, image};
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Task, settings};

settings!(ProfileSettings);
tracelet_probes::tables!(SampleKey, Samples, 4096, BPF_F_NO_PREALLOC);
tracelet_probes::unwinder!();

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Room {
    workspace: Workspace,
    /// Its count is never written.
    sample: Samples,
}

#[map]
static ROOM: Scratch<Room> = Scratch::with_slots(1);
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
    let (settings, seat) = (SETTINGS.get(), origin.first_seat());
    let Room { workspace, sample } = ROOM.take(0)?;
    sample.actor = actor(task);
    sample.stack.image = image(task, settings.pid_level);
    let hash: u64 =
        unwinder().fill(&mut sample.stack, workspace, seat, context, settings.user != 0, settings.kernel != 0);
    let name: [u64; 2] = zerocopy::transmute!(sample.actor.comm);
    let key = SampleKey { slot: table::slot(seat), hash: mix(mix(hash, name[0]), name[1]) };
    table::row(table_of(seat), &key, sample)?.add(0, 1);
    let program = ProgramKey { cgroup: origin.cgroup, inode: sample.stack.image.program_inode };
    PROGRAMS.note(&program, task, NEW_PATH.take(0));
    Some(())
}
