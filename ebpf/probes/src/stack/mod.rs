//! Stacks, and what the agent needs to name their frames.

mod programs;
mod python;
pub mod registers;
mod snapshot;
mod unwind;

use aya_ebpf::Global;
use aya_ebpf::bindings::{BPF_F_USER_STACK, BPF_NOEXIST};
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::maps::LruHashMap;
pub use programs::Programs;
use tracelet_records::Header;
use tracelet_records::seats::Mark;
use tracelet_records::stack::{Image, Stack, mix};
pub use unwind::{Unwinder, Workspace};

use crate::memory::{Scratch, unbounded};
use crate::seat::{BySeat, Origin};
use crate::{Call, Task, field, select};

/// How many frames an event has by frame pointers alone.
const PLAIN_FRAMES: (usize, usize) = (64, 40);

/// Set if the object was loaded for a Trace that asks for stacks. Otherwise the verifier skips the unwinder, whose loops
/// it would follow on every path to an event.
#[unsafe(no_mangle)]
static UNWINDS: Global<u32> = Global::new(0);

/// Declares `stacks()`, which keeps each distinct stack once, under an id. With `true` it always unwinds.
#[macro_export]
macro_rules! stacks {
    () => {
        $crate::stacks!(false);
    };
    ($always:literal) => {
        $crate::unwinder!();

        #[inline(always)]
        fn stacks() -> $crate::stack::Stacks {
            use aya_ebpf::macros::map;
            use aya_ebpf::maps::LruHashMap;
            use $crate::memory::Scratch;
            use $crate::records::stack::{STACKS, Stack};
            use $crate::seat::BySeat;

            #[map]
            static STACKS_BY_SEAT: BySeat<LruHashMap<u32, Stack>> = BySeat(LruHashMap::with_max_entries(STACKS, 0));
            #[map]
            static STACK_ROOM: Scratch<$crate::stack::Room> = Scratch::with_slots(2);
            $crate::stack::Stacks {
                always_unwinds: $always,
                unwinder: unwinder(),
                by_seat: &STACKS_BY_SEAT,
                room: &STACK_ROOM,
            }
        }
    };
}

#[repr(C)]
#[derive(zerocopy::FromBytes)]
pub struct Room {
    /// The last thread to have used it.
    user: u64,
    workspace: Workspace,
    stack: Stack,
}

#[derive(Clone, Copy)]
pub struct Stacks {
    pub always_unwinds: bool,
    pub unwinder: Unwinder,
    pub by_seat: &'static BySeat<LruHashMap<u32, Stack>>,
    pub room: &'static Scratch<Room>,
}

/// Where a program runs. Each has its own room for a stack, since one can interrupt the other.
#[derive(Clone, Copy)]
pub enum Level {
    Task,
    /// For one program of an object at most.
    Interrupt,
}

impl Stacks {
    /// The header of an event that the current task causes.
    #[inline(always)]
    pub fn header(self, origin: Origin, call: Call) -> Header {
        let task = Task::current();
        let stack: u32 = self.capture(origin, call, Level::Task, Some(task));
        origin.header(task).with_stack(stack)
    }

    /// Gives the id of the current stack, or 0 if no Trace wants it. Its user frames are kept only with a `witness`: a
    /// process with the same memory, in which the agent is to look them up.
    #[inline(always)]
    pub fn capture(self, origin: Origin, call: Call, level: Level, witness: Option<Task>) -> u32 {
        self.keep(origin, call, level, witness, true)
    }

    /// The same without the kernel's frames, for a uprobe. `None` if it was preempted, and another thread has used its room.
    #[inline(always)]
    pub fn capture_user(self, origin: Origin, call: Call) -> Option<u32> {
        self.capture_preemptibly(origin, call, Level::Task, Some(Task::current()), false)
    }

    /// For any program that can be preempted, with the same result if it was.
    #[inline(always)]
    pub fn capture_preemptibly(
        self,
        origin: Origin,
        call: Call,
        level: Level,
        witness: Option<Task>,
        with_kernel: bool,
    ) -> Option<u32> {
        let id: u32 = self.keep(origin, call, level, witness, with_kernel);
        let user = |room: &mut Room| {
            // SAFETY: a map value.
            unsafe { (&raw const room.user).read_volatile() }
        };
        (id == 0 || self.room.take(level as u32).map(user) == Some(bpf_get_current_pid_tgid())).then_some(id)
    }

    #[inline(always)]
    fn keep(self, origin: Origin, call: Call, level: Level, witness: Option<Task>, with_kernel: bool) -> u32 {
        let (Some(wanting), slot) = (origin.marked(Mark::Stacks), level as u32) else { return 0 };
        let Some(Room { user, workspace, stack }) = self.room.take(slot) else { return 0 };
        // SAFETY: a map value.
        unsafe { (&raw mut *user).write_volatile(bpf_get_current_pid_tgid()) };
        stack.image = witness.map_or(Image::default(), |task| image(task, select::node_pid_level()));
        let hash: u64 = if self.always_unwinds || UNWINDS.load() != 0 {
            self.unwinder.fill(stack, workspace, wanting.first_seat(), &call, witness.is_some(), with_kernel)
        } else {
            fill_plainly(stack, call, witness.is_some())
        };
        let id: u32 = hash as u32 | 1;
        wanting.each(|seat| {
            // An insert copies the stack even if it is there already. Without the entry, the event has no stacks.
            if let Some(stacks) = self.by_seat.of(seat)
                && stacks.get_ptr(&id).is_none()
            {
                let _ = stacks.insert(&id, &*stack, BPF_NOEXIST.into());
            }
        });
        unbounded(id as usize) as u32
    }
}

/// For a Trace that has asked for stacks only after it started. It gives a hash.
#[inline(always)]
fn fill_plainly(stack: &mut Stack, call: Call, with_user: bool) -> u64 {
    let (user, kernel) = (&mut stack.user[..PLAIN_FRAMES.0], &mut stack.kernel[..PLAIN_FRAMES.1]);
    // The helper zeroes all of the room for flags that it refuses.
    unwind::by_frame_pointers(&call, user, if with_user { BPF_F_USER_STACK } else { u32::MAX });
    unwind::by_frame_pointers(&call, kernel, 0);
    let process: u64 = mix(stack.image.space(), stack.image.local_pid.into());
    let hash = |seed: u64, frames: &[u64]| frames.iter().fold(seed, |hash, &pc| mix(hash, pc));
    hash(hash(process, user), kernel)
}

/// All but the process id is zero for a kernel thread. `pid_level` is that of the agent's /proc.
#[inline(always)]
pub fn image(task: Task, pid_level: u32) -> Image {
    let memory = task.memory();
    Image {
        code_start: memory.load(field!("mm_struct.start_code")),
        code_end: memory.load(field!("mm_struct.end_code")),
        stack_start: memory.load(field!("mm_struct.start_stack")),
        program_inode: task.executable_inode().map_or(0, |inode| inode.load(field!("inode.i_ino"))),
        local_pid: task.pid_at(pid_level),
        mount_namespace: task.mount_namespace_id() as u32,
    }
}
