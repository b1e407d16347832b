//! The perf events that run programs: kprobes, uprobes and timers.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd, RawFd};

const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const CPU_CLOCK: u64 = 0;
/// Among an event's options: its period is a frequency.
const BY_FREQUENCY: u64 = 1 << 10;
const CLOSE_ON_EXEC: libc::c_ulong = 8;
const SET_BPF: libc::Ioctl = 0x4004_2408;

/// The second version of `struct perf_event_attr`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    formats: [u64; 2],
    options: u64,
    wakeup: u64,
    path: u64,
    offset: u64,
}

/// The event of a kprobe's definition. It is opened on one CPU, but its programs run on all of them.
pub(super) fn of_definition(id: u64) -> io::Result<OwnedFd> {
    open(Attributes { kind: TRACEPOINT, config: id, ..Attributes::default() }, 0)
}

/// `kind` is the kernel's number for uprobes. Its programs too run on all CPUs.
pub(super) fn of_uprobe(kind: u32, path: &CStr, offset: u64, on_return: bool) -> io::Result<OwnedFd> {
    open(Attributes { kind, config: on_return.into(), path: path.as_ptr() as u64, offset, ..Attributes::default() }, 0)
}

/// Runs `program` on one CPU, `frequency` times a second.
pub(super) fn start_timer(program: BorrowedFd<'_>, cpu: u32, frequency: u64) -> io::Result<OwnedFd> {
    let clock = Attributes { kind: SOFTWARE, config: CPU_CLOCK, ..Attributes::default() };
    let timer: OwnedFd = open(Attributes { period: frequency, options: BY_FREQUENCY, ..clock }, cpu)?;
    attach(program, timer.as_fd()).map(|()| timer)
}

pub(super) fn attach(program: BorrowedFd<'_>, event: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: two open descriptors, and no pointer.
    match unsafe { libc::ioctl(event.as_raw_fd(), SET_BPF, program.as_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn open(attributes: Attributes, cpu: u32) -> io::Result<OwnedFd> {
    let attributes = Attributes { size: size_of::<Attributes>() as u32, ..attributes };
    let (any_task, no_group): (i32, i32) = (-1, -1);
    // SAFETY: the attributes state their own size, and the new descriptor has no other owner.
    unsafe {
        match libc::syscall(libc::SYS_perf_event_open, &raw const attributes, any_task, cpu, no_group, CLOSE_ON_EXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as RawFd)),
        }
    }
}
