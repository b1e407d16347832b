//! A system call's registers (`struct pt_regs`), for each architecture and its 32-bit mode.

use crate::{Object, Task, field};

/// The registers that the task saved when it entered the kernel.
#[inline(always)]
pub fn registers(task: Task) -> Object {
    // SAFETY: the verifier checks that it is a task.
    Object(unsafe { aya_ebpf::helpers::generated::bpf_task_pt_regs(task.0.0 as _) } as usize)
}

/// Argument `index` (0 to 5) of the call in progress.
#[inline(always)]
pub fn argument(registers: Object, index: usize, is_32_bit: bool) -> usize {
    let value: usize = registers.read(argument_offset(index, is_32_bit));
    if is_32_bit { value as u32 as usize } else { value }
}

#[cfg(bpf_target_arch = "x86_64")]
mod architecture {
    use super::{Object, Task, field};

    const TS_COMPAT: u32 = 2;

    /// Whether the call in progress came through the 32-bit entry.
    #[inline(always)]
    pub fn is_32_bit(task: Task) -> bool {
        task.0.load::<u32>(field!("task_struct.thread_info.status")) & TS_COMPAT != 0
    }

    /// The number of the call in progress; negative outside one.
    #[inline(always)]
    pub fn number(registers: Object) -> i32 {
        registers.read(field!("pt_regs.orig_ax"))
    }

    #[inline(always)]
    pub fn argument_offset(index: usize, is_32_bit: bool) -> u32 {
        match (is_32_bit, index) {
            (false, 0) | (true, 4) => field!("pt_regs.di"),
            (false, 1) | (true, 3) => field!("pt_regs.si"),
            (_, 2) => field!("pt_regs.dx"),
            (false, 3) => field!("pt_regs.r10"),
            (false, 4) => field!("pt_regs.r8"),
            (false, _) => field!("pt_regs.r9"),
            (true, 0) => field!("pt_regs.bx"),
            (true, 1) => field!("pt_regs.cx"),
            (true, _) => field!("pt_regs.bp"),
        }
    }
}

#[cfg(bpf_target_arch = "aarch64")]
mod architecture {
    use super::{Object, Task, field};

    const TIF_32BIT: u64 = 1 << 22;

    /// Whether the call in progress came through the 32-bit entry.
    #[inline(always)]
    pub fn is_32_bit(task: Task) -> bool {
        task.0.load::<u64>(field!("task_struct.thread_info.flags")) & TIF_32BIT != 0
    }

    /// The number of the call in progress; negative outside one.
    #[inline(always)]
    pub fn number(registers: Object) -> i32 {
        registers.read(field!("pt_regs.syscallno"))
    }

    #[inline(always)]
    pub fn argument_offset(index: usize, _is_32_bit: bool) -> u32 {
        // The result overwrites x0.
        if index == 0 { field!("pt_regs.orig_x0") } else { field!("pt_regs.regs") + index as u32 * 8 }
    }
}

use architecture::argument_offset;
pub use architecture::{is_32_bit, number};
