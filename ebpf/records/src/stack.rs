//! Stacks, and what a probe and the agent tell each other in order to unwind them.
//!
//! The probe unwinds by [`Rule`]s. Where it has none, it sends a snapshot of the thread's stack. The agent unwinds that
//! from the program's files, and gives the probe the rules that it has used.

use crate::Header;

/// With the zero that ends them.
pub const USER_FRAMES: usize = 128;
pub const KERNEL_FRAMES: usize = 96;
/// As many as keep a table's entry within 4 KiB.
pub const PYTHON_FRAMES: usize = 128;
/// How many of a Python process's threads are searched for the current one, newest first.
pub const PYTHON_THREADS: usize = 128;
/// On arm64 the C library's record of a thread lies this close below the thread pointer. On amd64 the two are one.
pub const THREAD_RECORD_BYTES: u64 = 4096;
/// How many distinct stacks of one Trace can wait for the agent.
pub const STACKS: u32 = 1024;
pub const RULES: u32 = 32_768;
pub const INTERPRETERS: u32 = 1024;
/// Pages of a larger size are copied in parts.
pub const PAGE_BYTES: usize = 4096;
/// The least size of the ring of snapshots. The loader enlarges it for many CPUs.
pub const SNAPSHOT_RING_BYTES: u32 = 2 << 20;
/// Room for the start of `struct pt_regs` on either architecture.
pub const REGISTER_WORDS: usize = 34;
/// Leaves out the signature that arm64 may put into a return address.
pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

crate::shared! {
    /// An address space. An exec, or another process under the same id, makes another one.
    #[derive(Default, PartialEq, Eq, Hash)]
    pub struct Image {
        /// Where the program's code and the first stack lie, as /proc/PID/stat gives them.
        pub code_start: u64,
        pub code_end: u64,
        pub stack_start: u64,
        pub program_inode: u64,
        /// The process's id in the agent's /proc.
        pub local_pid: u32,
        pub mount_namespace: u32,
    }

    /// Frames are innermost first. Each list ends with a zero, unless it is full.
    pub struct Stack {
        pub image: Image,
        /// The snapshot that goes on from the last of the user frames, or 0.
        pub snapshot: u64,
        pub user: [u64; USER_FRAMES],
        pub kernel: [u64; KERNEL_FRAMES],
        pub python: [PythonFrame; PYTHON_FRAMES],
    }

    #[derive(Default, PartialEq, Eq, Hash)]
    pub struct PythonFrame {
        /// The address of its code object.
        pub code: u64,
        /// The lower half of its instruction's index or address.
        pub position: u32,
        /// The lower half of the code's first line, which tells it from a later object at the same address.
        pub first_line: u16,
        /// Begins with the byte that says whether native code has called the frame.
        pub marker: u16,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub struct RuleKey {
        /// See [`Image::space`].
        pub space: u64,
        /// Of the instruction that a frame is executing. For an outer frame that is within its call.
        pub address: u64,
    }

    /// How to get from a frame to its caller. A mask is all ones or zero, so that the probe needs no branches.
    #[derive(Default, PartialEq, Eq)]
    pub struct Rule {
        /// The caller's stack pointer is this much above the stack pointer, or with the mask above the frame pointer.
        pub size: i32,
        /// Where the return address and the caller's frame pointer are saved, from the caller's stack pointer.
        pub return_offset: i32,
        pub frame_pointer_offset: i32,
        pub from_frame_pointer_mask: i8,
        /// With neither of these two, the frame is the outermost.
        pub return_saved_mask: i8,
        pub return_linked_mask: i8,
        pub frame_pointer_saved_mask: i8,
    }

    /// What a [`Rule`] works on.
    #[derive(Default, PartialEq, Eq)]
    pub struct Cursor {
        pub pc: u64,
        pub sp: u64,
        pub fp: u64,
        /// arm64's link register, which is known in the innermost frame only.
        pub link: u64,
    }

    /// Where a CPython process keeps its frames. All but the first are offsets of members.
    #[derive(Default)]
    pub struct Interpreter {
        /// The address of the pointer to its newest thread.
        pub threads: u64,
        pub next_thread: u16,
        pub thread_id: u16,
        pub thread_frame: u16,
        /// Set if that member leads to a `_PyCFrame`, which has the frame at the offset that follows.
        pub has_cframe: u16,
        pub cframe_frame: u16,
        pub code_first_line: u16,
        /// The size of a frame, up to the last of its members that follow.
        pub frame_bytes: u32,
        pub previous: u16,
        pub code: u16,
        pub position: u16,
        pub marker: u16,
    }

    /// A record in the ring of snapshots. All of a snapshot's pages come before its [`SnapshotEnd`].
    pub struct SnapshotPage {
        pub id: u64,
        pub address: u64,
        pub bytes: [u8; PAGE_BYTES],
    }

    pub struct SnapshotEnd {
        pub id: u64,
        /// The frame for which there was no rule.
        pub cursor: Cursor,
        /// Those of the innermost frame.
        pub registers: [u64; REGISTER_WORDS],
    }
}

/// Places in `struct pt_regs`, in words.
pub struct RegisterPlaces {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    pub link: Option<usize>,
}

pub const AMD64: RegisterPlaces = RegisterPlaces { pc: 16, sp: 19, fp: 4, link: None };
pub const ARM64: RegisterPlaces = RegisterPlaces { pc: 32, sp: 31, fp: 29, link: Some(30) };

impl RegisterPlaces {
    #[inline(always)]
    pub fn cursor(&self, registers: &[u64; REGISTER_WORDS]) -> Cursor {
        let link: u64 = self.link.map_or(0, |link| registers[link]);
        Cursor { pc: registers[self.pc], sp: registers[self.sp], fp: registers[self.fp], link }
    }
}

impl Image {
    /// Stands for the layout of its code, which a process's forks have too.
    #[inline(always)]
    pub const fn space(&self) -> u64 {
        mix(mix(mix(mix(0, self.mount_namespace as u64), self.code_start), self.code_end), self.stack_start)
    }
}

impl Rule {
    /// For code that keeps a chain of frame pointers.
    pub const FRAME_POINTER: Self = Self {
        size: 16,
        return_offset: -8,
        frame_pointer_offset: -16,
        from_frame_pointer_mask: -1,
        return_saved_mask: -1,
        return_linked_mask: 0,
        frame_pointer_saved_mask: -1,
    };

    /// The caller's frame, whose `pc` is zero if there is none. `read` gives zero for a word that it cannot read.
    #[inline(always)]
    pub fn apply(&self, frame: Cursor, mut read: impl FnMut(u64) -> u64) -> Cursor {
        let choose = |mask: i8, set: u64, clear: u64| set & mask as u64 | clear & !(mask as u64);
        let sp: u64 = choose(self.from_frame_pointer_mask, frame.fp, frame.sp).wrapping_add(self.size as u64);
        let saved_pc: u64 = read(sp.wrapping_add(self.return_offset as u64));
        let pc: u64 = choose(self.return_saved_mask, saved_pc, frame.link & self.return_linked_mask as u64);
        let saved_fp: u64 = read(sp.wrapping_add(self.frame_pointer_offset as u64));
        Cursor { pc: pc & ADDRESS_MASK, sp, fp: choose(self.frame_pointer_saved_mask, saved_fp, frame.fp), link: 0 }
    }
}

/// One step of a hash.
#[inline(always)]
pub const fn mix(hash: u64, word: u64) -> u64 {
    let mixed: u64 = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 32)
}

impl Header {
    #[inline(always)]
    pub const fn mount_namespace_id(&self) -> u32 {
        self.mount_namespace as u32
    }

    /// 0 for none.
    #[inline(always)]
    pub const fn stack(&self) -> u32 {
        (self.mount_namespace >> 32) as u32
    }

    #[inline(always)]
    pub const fn with_stack(self, id: u32) -> Self {
        Self { mount_namespace: self.mount_namespace_id() as u64 | (id as u64) << 32, ..self }
    }
}
