//! A system call's registers (`struct pt_regs`), for each architecture and its 32-bit mode.

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};

use crate::{Object, Task, enum_value, field, optional_field, type_size};

/// Of a kernel stack that is not mapped by itself.
const USUAL_STACK_BYTES: u64 = 16 << 10;

/// The registers that the current task saved when it entered the kernel.
#[inline(always)]
pub fn registers() -> Object {
    if !cfg!(feature = "portable") || enum_value!("bpf_func_id.BPF_FUNC_task_pt_regs").is_some() {
        // SAFETY: the verifier checks that it is a task.
        return Object(unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) } as usize);
    }
    // Before Linux 5.15 there is no helper. They lie at the very top of the task's stack.
    let task: Object = Task::current().0;
    let stack_bytes: u64 = optional_field!("task_struct.stack_vm_area").map_or(USUAL_STACK_BYTES, |offset| {
        let area: Object = task.read_pointer(offset);
        let pages: u64 = area.read::<u32>(field!("vm_struct.nr_pages")).into();
        // The area's size includes a guard page.
        area.read::<u64>(field!("vm_struct.size")) / (pages + 1) * pages
    });
    task.read_pointer(field!("task_struct.stack")).at(stack_bytes as u32).container(type_size!("pt_regs"))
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
