//! The plan of a gadget that was declared in YAML, and its records.
//!
//! The agent compiles the declaration for the running kernel, so a plan holds only offsets and widths. The probe has it
//! as read-only data, which the verifier takes for constants: it checks just those paths that the plan leads to.

use crate::{Header, Process};

pub const PROBES: usize = 16;
pub const FIELDS: usize = 16;
/// A field may have a helper, such as its length, in a slot of its own.
pub const SLOTS: usize = 2 * FIELDS;
pub const READS: usize = 128;
/// How many pointers one read follows.
pub const STEPS: usize = 8;
/// The most of one text, and of all that follows a record's head.
pub const TEXT_BYTES: usize = 2048;
pub const BODY_BYTES: usize = 4096;
/// How many calls in progress are remembered, and how many of them with what was read at their entry.
pub const NOTES: u32 = 8192;
pub const DRAFTS: u32 = 1024;
/// In the place of an index.
pub const NONE: u8 = u8::MAX;

/// Added to how a walk ended, for a file in no folder. Its file system's magic number and its inode's come first.
pub const WALK_PATHLESS: u8 = 8;

/// The words from which a read starts. The first are the arguments, or the registers that hold them.
pub mod word {
    pub const ARGUMENTS: u8 = 16;
    pub const RESULT: u8 = 16;
    pub const DURATION: u8 = 17;
    pub const TASK: u8 = 18;
    pub const COUNT: usize = 19;
}

/// What becomes of the value that a read has reached.
pub mod action {
    pub const NUMBER: u8 = 0;
    /// An error number, which the kernel gives negated, or else 0.
    pub const ERRNO: u8 = 1;
    /// The event is dropped unless the value is below `size`.
    pub const TEST: u8 = 2;
    /// Up to `size` bytes, the NUL among them.
    pub const STRING: u8 = 3;
    /// `size` bytes, or fewer if the slot `length` says so.
    pub const BYTES: u8 = 4;
    /// The path of a `struct path`, a `struct dentry` or a descriptor.
    pub const PATH: u8 = 5;
    pub const ENTRY_PATH: u8 = 6;
    pub const DESCRIPTOR_PATH: u8 = 7;
    /// The ends of a `struct sock`, or of a descriptor's.
    pub const SOCKET: u8 = 8;
    pub const DESCRIPTOR_SOCKET: u8 = 9;
}

/// When a call's start leaves a note for its end.
pub mod noting {
    pub const NEVER: u8 = 0;
    /// Only for the arguments, which a trampoline has at the end too.
    pub const ON_KPROBES: u8 = 1;
    pub const ALWAYS: u8 = 2;
}

crate::shared! {
    #[derive(Default, PartialEq, Eq)]
    pub struct Read {
        /// Each step reads a word this far from where the value points.
        pub offsets: [i32; STEPS],
        /// Added last, after the shifts.
        pub addend: u64,
        pub size: u64,
        /// Where it starts, on a trampoline or a tracepoint, and on a kprobe or a uprobe. Either may be [`NONE`].
        pub word: u8,
        pub register: u8,
        pub steps: u8,
        /// How much the last step reads.
        pub last_bytes: u8,
        /// From this step on, pointers lead into the process. The action's own copy counts as one more step.
        pub user_from: u8,
        /// Whether an earlier one may too, if its address says so.
        pub by_address: u8,
        pub swaps_bytes: u8,
        pub shift_left: u8,
        pub shift_right: u8,
        pub is_signed: u8,
        pub action: u8,
        pub slot: u8,
        pub length: u8,
        pub padding: [u8; 3],
    }

    #[derive(Default)]
    pub struct Probe {
        /// The reads from `first` are made as the call starts, and those from `middle` up to `end` as it is reported.
        pub first: u8,
        pub middle: u8,
        pub end: u8,
        pub slots: u8,
        /// How many words its arguments take, and those of the tracepoint since which it measures.
        pub words: u8,
        pub since_words: u8,
        /// The reads of the socket that decides whose event it is, and of what pairs two tracepoints.
        pub owner: u8,
        pub key: u8,
        pub since_key: u8,
        pub at_return: u8,
        pub noting: u8,
        pub is_go: u8,
        pub may_interrupt: u8,
        pub padding: [u8; 3],
    }

    pub struct Plan {
        pub probes: [Probe; PROBES],
        pub reads: [Read; READS],
        /// Gives the address of the kernel's `preempt_count`. It has no size where the BTF does not say how.
        pub preemption: Read,
    }

    /// Followed by a word for each slot, and then by the bytes that some of those [`Span`]s stand for.
    pub struct Declared {
        pub header: Header,
        pub process: Process,
        /// A bit for each slot.
        pub unreadable: u32,
        /// How many bytes follow.
        pub used: u16,
        pub probe: u8,
        pub has_process: u8,
    }

    /// A slot that is no number.
    pub struct Span {
        /// Counted from the first slot.
        pub start: u16,
        pub len: u16,
        /// How a path's walk ended.
        pub walk: u32,
    }
}
