//! What an iterator program is given, and how it hands over its results.

use aya_ebpf::bindings::seq_file;
use aya_ebpf::helpers::generated::bpf_seq_write;

use crate::Object;
use crate::memory::at_most;

/// `struct bpf_iter__task`, a stable interface: what an iterator over tasks is given for each.
#[repr(C)]
pub struct TaskVisit {
    pub meta: &'static IteratorMeta,
    pub task: Object,
}

/// How `struct bpf_iter_meta` begins, a stable interface.
#[repr(C)]
pub struct IteratorMeta {
    output: *mut seq_file,
}

impl IteratorMeta {
    /// When the reader's buffer is full, the kernel visits the same object again.
    #[inline(always)]
    pub fn write<T>(&self, record: &T) {
        self.write_prefix(record, size_of::<T>());
    }

    #[inline(always)]
    pub fn write_prefix<T>(&self, record: &T, len: usize) {
        // SAFETY: the kernel's own file, and no more than the record has.
        unsafe { bpf_seq_write(self.output, core::ptr::from_ref(record).cast(), at_most(len, size_of::<T>()) as u32) };
    }
}
