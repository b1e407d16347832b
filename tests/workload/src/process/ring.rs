//! Just enough io_uring to submit one open.

use std::ffi::CStr;
use std::io;

use anyhow::{Result, ensure};

const OP_OPENAT: u64 = 18;
const ENTER_GETEVENTS: u32 = 1;
const SUBMISSIONS_OFFSET: i64 = 0x1000_0000;
/// Where `struct io_uring_params`, taken as 32-bit words, has the offset of the submission queue's tail.
const TAIL_OFFSET_WORD: usize = 11;

pub fn open(path: &CStr, flags: i32, mode: u32) -> Result<()> {
    let mut parameters = [0_u32; 30];
    // SAFETY: the buffers have the kernel's layouts, and the new ring's index array is all zeroes,
    // which names the one submission that is written.
    unsafe {
        let ring = libc::syscall(libc::SYS_io_uring_setup, 1, &mut parameters) as i32;
        ensure!(ring >= 0, io::Error::last_os_error());
        let map = |offset| {
            libc::mmap(std::ptr::null_mut(), 64, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, ring, offset)
        };
        let (queue, submissions) = (map(0), map(SUBMISSIONS_OFFSET));
        ensure!(queue != libc::MAP_FAILED && submissions != libc::MAP_FAILED, io::Error::last_os_error());
        let operation = OP_OPENAT | u64::from(libc::AT_FDCWD as u32) << 32;
        let submission = [operation, 0, path.as_ptr() as u64, u64::from(mode) | (flags as u64) << 32, 0, 0, 0, 0];
        submissions.cast::<[u64; 8]>().write(submission);
        queue.byte_add(parameters[TAIL_OFFSET_WORD] as usize).cast::<u32>().write_volatile(1);
        ensure!(
            libc::syscall(libc::SYS_io_uring_enter, ring, 1, 1, ENTER_GETEVENTS, 0, 0) == 1,
            io::Error::last_os_error()
        );
    }
    Ok(())
}
