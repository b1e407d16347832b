//! Stacks, and what the agent needs to name their frames.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_ANY, BPF_F_USER_STACK, BPF_NOEXIST};
use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::maps::LruHashMap;
use tracelet_records::Header;
use tracelet_records::seats::Mark;
use tracelet_records::stack::EventStack;
use tracelet_records::summary::{Image, ProgramKey, ProgramPath};

use crate::memory::{Scratch, Tail, unbounded};
use crate::path::push_path;
use crate::seat::{BySeat, Origin};
use crate::{Call, Task, field, select};

/// Declares `stacks()`. The agent makes a seat's map only once its Trace asks for stacks.
#[macro_export]
macro_rules! stacks {
    () => {
        #[inline(always)]
        fn stacks() -> $crate::stack::Stacks {
            use aya_ebpf::macros::map;
            use aya_ebpf::maps::LruHashMap;
            use $crate::memory::Scratch;
            use $crate::records::stack::{EventStack, STACKS};
            use $crate::seat::BySeat;

            #[map]
            static STACKS_BY_SEAT: BySeat<LruHashMap<u32, EventStack>> =
                BySeat(LruHashMap::with_max_entries(STACKS, 0));
            #[map]
            static STACK_ROOM: Scratch<EventStack> = Scratch::with_slots(2);
            $crate::stack::Stacks { by_seat: &STACKS_BY_SEAT, room: &STACK_ROOM }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Stacks {
    pub by_seat: &'static BySeat<LruHashMap<u32, EventStack>>,
    pub room: &'static Scratch<EventStack>,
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
        let (Some(wanting), slot) = (origin.marked(Mark::Stacks), level as u32) else { return 0 };
        let Some(stack) = self.room.take(slot) else { return 0 };
        stack.image = witness.map_or(Image::default(), |task| image(task, select::node_pid_level()));
        capture(&call, &mut stack.user, BPF_F_USER_STACK.into(), witness.is_some());
        capture(&call, &mut stack.kernel, 0, true);
        let words: &[u64; size_of::<EventStack>() / 8] = zerocopy::transmute_ref!(&*stack);
        let id: u32 = hash(words) as u32 | 1;
        wanting.each(|seat| {
            // Without the entry, the event has no stacks.
            let _ = self.by_seat.of(seat).map(|stacks| stacks.insert(id, &*stack, BPF_NOEXIST.into()));
        });
        unbounded(id as usize) as u32
    }
}

#[inline(always)]
pub fn capture<const N: usize>(context: &impl EbpfContext, frames: &mut [u64; N], flags: u64, is_wanted: bool) {
    // The helper zeroes the room that it does not fill, and all of it for flags that it refuses.
    let flags: u64 = if is_wanted { flags } else { u64::MAX };
    // SAFETY: the room and its size belong together.
    unsafe { bpf_get_stack(context.as_ptr(), frames.as_mut_ptr().cast(), size_of_val(frames) as u32, flags) };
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
        local_pid: task.pid_at(pid_level).into(),
    }
}

#[inline(always)]
pub fn hash<const N: usize>(words: &[u64; N]) -> u64 {
    words.iter().fold(0, |hash: u64, word| {
        let mixed = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ (mixed >> 32)
    })
}

/// Where programs' files are, for a process that ends before the agent can look. Declare it with `#[map]`.
#[repr(transparent)]
pub struct Programs(LruHashMap<ProgramKey, ProgramPath>);

impl Programs {
    pub const fn empty() -> Self {
        Self(LruHashMap::with_max_entries(1024, 0))
    }

    #[inline(always)]
    pub fn note(&self, key: &ProgramKey, task: Task, room: Option<&mut ProgramPath>) {
        if key.inode != 0
            && self.0.get_ptr(key).is_none()
            && let Some(path) = room
        {
            let mut tail = Tail::new(&mut path.components);
            // A path that was cut leads to no file with this inode.
            push_path(&mut tail, task.executable().at(field!("file.f_path")));
            path.len = tail.used() as u64;
            let _ = self.0.insert(key, &*path, BPF_ANY.into());
        }
    }
}
