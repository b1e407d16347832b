//! Notes the current thread's Python frames, which would be gone by the time that the agent looked.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use tracelet_records::stack::{Interpreter, PYTHON_FRAMES, PYTHON_THREADS, PythonFrame, THREAD_RECORD_BYTES};

use crate::memory::{opaque, read_user_or_zero, unbounded};

/// Bounds the size of a frame and its members' offsets for the verifier.
const OFFSET_MASK: usize = 127;

#[repr(C, align(8))]
#[derive(zerocopy::FromBytes)]
pub struct RawFrame([u8; OFFSET_MASK + 9]);

impl RawFrame {
    #[inline(always)]
    fn member<T: zerocopy::FromBytes>(&self, offset: u16) -> T {
        // SAFETY: at most eight bytes, at an offset that leaves room for them. BPF may load them unaligned.
        unsafe { self.0.as_ptr().add(usize::from(offset) & OFFSET_MASK).cast::<T>().read_volatile() }
    }
}

#[inline(always)]
pub fn walk(layout: &Interpreter, thread_pointer: u64, raw: &mut RawFrame, frames: &mut [PythonFrame; PYTHON_FRAMES]) {
    let Some(thread) = own_thread(layout, thread_pointer) else { return };
    let mut frame: u64 = member(thread, layout.thread_frame);
    if layout.has_cframe != 0 {
        frame = member(frame, layout.cframe_frame);
    }
    for noted in frames.iter_mut().take(opaque(PYTHON_FRAMES)) {
        // SAFETY: the room has that many bytes. After the last frame the read fails, and gives zeroes.
        unsafe { bpf_probe_read_user(raw.0.as_mut_ptr().cast(), layout.frame_bytes & OFFSET_MASK as u32, frame as _) };
        noted.code = raw.member(layout.code);
        if noted.code == 0 {
            break;
        }
        noted.position = raw.member(layout.position);
        noted.marker = raw.member::<u8>(layout.marker).into();
        noted.first_line = read_user_or_zero(noted.code.wrapping_add(layout.code_first_line.into()));
        frame = raw.member(layout.previous);
    }
}

/// The address of its `PyThreadState`.
#[inline(always)]
fn own_thread(layout: &Interpreter, thread_pointer: u64) -> Option<u64> {
    let mut thread: u64 = read_user_or_zero(layout.threads);
    for _ in 0..opaque(PYTHON_THREADS) {
        if thread == 0 {
            break;
        }
        if thread_pointer.wrapping_sub(member(thread, layout.thread_id)) < THREAD_RECORD_BYTES {
            return Some(unbounded(thread as usize) as u64);
        }
        thread = member(thread, layout.next_thread);
    }
    None
}

#[inline(always)]
fn member(object: u64, offset: u16) -> u64 {
    read_user_or_zero(object.wrapping_add(offset.into()))
}
