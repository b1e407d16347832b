//! Where CPython 3.9 to 3.13 keep what a stack needs, on 64-bit machines. All numbers are offsets of members.

use tracelet_records::stack::Interpreter;

pub const TYPE: u64 = 8;
/// Of a string or of bytes.
pub const LENGTH: u64 = 16;
pub const STRING_STATE: u64 = 32;
pub const BYTES_CONTENT: u64 = 32;

#[derive(Clone, Copy)]
pub struct Layout {
    pub minor: u8,
    /// In `_PyRuntime`, and then in the interpreter.
    pub main_interpreter: u64,
    pub threads: u64,
    /// All but its address.
    pub frames: Interpreter,
    // In a code object.
    pub name: u64,
    pub file: u64,
    pub lines: u64,
    pub instructions: u64,
    /// Where the characters of a string begin, if they are ASCII and if not.
    pub text: [u64; 2],
}

const V3_9: Layout = Layout {
    minor: 9,
    main_interpreter: 40,
    threads: 8,
    frames: Interpreter {
        threads: 0,
        next_thread: 8,
        thread_id: 176,
        thread_frame: 24,
        has_cframe: 0,
        cframe_frame: 0,
        code_first_line: 40,
        frame_bytes: 108,
        previous: 24,
        code: 32,
        position: 104,
        marker: 32,
    },
    name: 112,
    file: 104,
    lines: 120,
    instructions: 0,
    text: [48, 72],
};

const V3_10: Layout =
    Layout { minor: 10, frames: Interpreter { frame_bytes: 100, position: 96, ..V3_9.frames }, ..V3_9 };

const V3_11: Layout = Layout {
    minor: 11,
    main_interpreter: 48,
    threads: 16,
    frames: Interpreter {
        thread_id: 152,
        thread_frame: 56,
        has_cframe: 1,
        cframe_frame: 8,
        code_first_line: 72,
        frame_bytes: 72,
        previous: 48,
        position: 56,
        marker: 68,
        ..V3_9.frames
    },
    name: 128,
    file: 112,
    lines: 136,
    instructions: 184,
    ..V3_9
};

const V3_12: Layout = Layout {
    minor: 12,
    threads: 72,
    frames: Interpreter {
        thread_id: 136,
        cframe_frame: 0,
        code_first_line: 68,
        previous: 8,
        code: 0,
        marker: 70,
        ..V3_11.frames
    },
    instructions: 192,
    text: [40, 56],
    ..V3_11
};

/// It publishes the first two, which lie behind members that depend on the build.
const V3_13: Layout = Layout {
    minor: 13,
    frames: Interpreter { thread_id: 152, thread_frame: 72, has_cframe: 0, ..V3_12.frames },
    instructions: 200,
    ..V3_12
};

impl Layout {
    pub fn of(minor: u8) -> Option<Self> {
        [V3_9, V3_10, V3_11, V3_12, V3_13].into_iter().find(|layout| layout.minor == minor)
    }

    /// `published` is the start of `_PyRuntime`. A build without the GIL has other objects, and is left out.
    pub fn completed(self, published: [u64; 10]) -> Option<Self> {
        if self.minor < 13 {
            return Some(self);
        }
        let [cookie, _, is_free_threaded, _, _, newest_interpreter, _, _, _, threads] = published;
        let completed = Self { main_interpreter: newest_interpreter.checked_add(8)?, threads, ..self };
        (cookie.to_ne_bytes() == *b"xdebugpy" && is_free_threaded == 0).then_some(completed)
    }

    /// Whether a frame has code of the user's, and whether it is the outermost that one native call runs.
    pub fn role(&self, marker: u16) -> (bool, bool) {
        const OWNED_BY_C_STACK: u16 = 3;
        match self.minor {
            ..=10 => (true, true),
            11 => (true, marker != 0),
            12.. => (marker != OWNED_BY_C_STACK, marker == OWNED_BY_C_STACK),
        }
    }
}
