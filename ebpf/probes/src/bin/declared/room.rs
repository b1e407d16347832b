//! The plan, and all that a run of a program changes. That is in a map, whose contents the verifier does not follow, so
//! its paths join again after each read.

use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_probe_read_kernel};
use tracelet_probes::Task;
use tracelet_probes::call::{Context, register};
use tracelet_probes::memory::{at_most, opaque};
use tracelet_probes::records::declared::{BODY_BYTES, Declared, Plan, Probe, TEXT_BYTES, word};

use crate::site::Site;

/// One byte more than is reported shows that a string was cut.
pub const TEXT_ROOM: usize = TEXT_BYTES + 2;

// SAFETY: any bytes are a valid plan.
#[unsafe(no_mangle)]
static PLAN: Plan = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn plan() -> &'static Plan {
    // SAFETY: its own address, hidden so that the compiler does not assume the zeroes.
    unsafe { &*(opaque((&raw const PLAN) as usize) as *const Plan) }
}

#[repr(C)]
pub struct Room {
    /// Of the call's note.
    pub key: [u64; 3],
    /// Its address, once that is known.
    pub preempt_count: u64,
    /// What the last read has reached.
    pub value: u64,
    /// With the head of the record, this is what a note keeps.
    pub words: [u64; word::COUNT],
    pub record: Record,
}

#[repr(C)]
pub struct Record {
    pub head: Declared,
    /// The verifier wants room for the longest text wherever one begins.
    pub body: [u8; BODY_BYTES + TEXT_ROOM],
}

/// Copies from any address in the kernel. A plain load from a context must fit the hook's signature.
///
/// # Safety
/// `target` has `len` bytes.
#[inline(always)]
pub unsafe fn copy<T>(target: *mut T, len: usize, source: usize) {
    // SAFETY: the caller's promise, and the helper checks the source.
    unsafe { bpf_probe_read_kernel(target.cast(), len as u32, source as _) };
}

impl Room {
    #[inline(always)]
    pub fn take_words(&mut self, context: Context, site: Site, probe: &Probe) {
        let most: usize = word::ARGUMENTS.into();
        let own: usize = at_most(if site == Site::SINCE { probe.since_words } else { probe.words }.into(), most - 1);
        // A trampoline has the result after the arguments.
        let (count, result): (usize, usize) =
            if site.has_registers() { (most, register::RESULT) } else { (own + usize::from(site == Site::END), own) };
        // SAFETY: there is room for that many, and the helper takes no arguments.
        unsafe {
            copy(self.words.as_mut_ptr(), at_most(count, most) * 8, context.address());
            self.words[usize::from(word::TASK)] = bpf_get_current_task();
        }
        self.words[usize::from(word::RESULT)] = self.words[result % most];
    }

    #[inline(always)]
    pub fn identify(&mut self, cgroup: u64, with_process: bool) {
        let head: &mut Declared = &mut self.record.head;
        (head.header.cgroup, head.header.mount_namespace, head.has_process) = (cgroup, 0, 0);
        if with_process {
            let task = Task::current();
            (head.header.mount_namespace, head.process) = (task.mount_namespace_id(), task.process());
            head.has_process = 1;
        }
    }

    /// Empties the record.
    #[inline(always)]
    pub fn begin(&mut self, index: usize, probe: &Probe) {
        let head: &mut Declared = &mut self.record.head;
        (head.unreadable, head.used, head.probe) = (u32::MAX, u16::from(probe.slots) * 8, index as u8);
    }
}

impl Record {
    /// `index` is taken modulo the number of slots.
    #[inline(always)]
    pub fn slot(&mut self, index: u8) -> &mut u64 {
        let index: usize = usize::from(index) % tracelet_probes::records::declared::SLOTS;
        // SAFETY: the body is aligned, and has room for all slots.
        unsafe { &mut *self.body.as_mut_ptr().cast::<u64>().add(index) }
    }

    #[inline(always)]
    pub fn is_readable(&self, slot: u8) -> bool {
        self.head.unreadable.wrapping_shr(slot.into()) & 1 == 0
    }
}
