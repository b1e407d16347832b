//! The registers that a task had as it last entered the kernel.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use tracelet_records::stack::{self, Cursor, REGISTER_WORDS, RegisterPlaces};

use crate::memory::as_number;
use crate::{Object, Task, field, syscall};

const IS_ARM64: bool = cfg!(bpf_target_arch = "aarch64");
const PLACES: RegisterPlaces = if IS_ARM64 { stack::ARM64 } else { stack::AMD64 };

/// `struct pt_regs`, for [`Object::read`].
#[derive(Clone, Copy)]
pub struct Saved(pub Object);

impl Saved {
    #[inline(always)]
    pub fn of_current() -> Self {
        Self(syscall::registers())
    }

    /// All tasks' kernel stacks are laid out alike.
    #[inline(always)]
    pub fn of(task: Task) -> Self {
        let base = |task: Task| -> usize { task.0.read(field!("task_struct.stack")) };
        let offset: usize = as_number(Self::of_current().0.0).wrapping_sub(base(Task::current()));
        Self(Object(base(task).wrapping_add(offset)))
    }

    #[inline(always)]
    pub fn stack_pointer(self) -> u64 {
        self.0.read(PLACES.sp as u32 * 8)
    }

    /// Of a Go program.
    #[inline(always)]
    pub fn goroutine(self) -> u64 {
        self.0.read(crate::call::register::GOROUTINE as u32 * 8)
    }

    /// False for a kernel thread, and for a 32-bit program.
    #[inline(always)]
    pub fn is_native(self) -> bool {
        if IS_ARM64 { self.0.read::<u64>(33 * 8) & 0x1f == 0 } else { self.0.read::<u16>(17 * 8) == 0x33 }
    }

    /// `None` unless the task is a native one.
    #[inline(always)]
    pub fn read_into(self, registers: &mut [u64; REGISTER_WORDS]) -> Option<Cursor> {
        let bytes: u32 = if IS_ARM64 { 34 * 8 } else { 21 * 8 };
        // SAFETY: the room has that many bytes.
        unsafe { bpf_probe_read_kernel(registers.as_mut_ptr().cast(), bytes, self.0.0 as _) };
        self.is_native().then(|| PLACES.cursor(registers))
    }
}

/// Where the C library keeps the thread's own data. That lies above the stack of any thread that it has started.
#[inline(always)]
pub fn thread_pointer(task: Task) -> u64 {
    task.0.read(field!("task_struct.thread.fsbase|task_struct.thread.uw.tp_value"))
}
