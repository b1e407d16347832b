//! Probes on a program's own functions. One binds to a file, and so to every process that runs it.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, OwnedFd};

use anyhow::Context as _;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::perf_event;

const KIND: &str = "/sys/bus/event_source/devices/uprobe/type";

/// The probe lasts for as long as the descriptor.
pub(super) fn attach(program: BorrowedFd<'_>, file: &File, offset: u64, on_return: bool) -> anyhow::Result<OwnedFd> {
    let kind: u32 = fs::read_to_string(KIND).context("this kernel has no uprobes")?.trim().parse()?;
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let event: OwnedFd = perf_event::of_uprobe(kind, &path, offset, on_return).context("making a uprobe")?;
    perf_event::attach(program, event.as_fd()).context("attaching to a uprobe")?;
    Ok(event)
}

/// From Linux 6.11 on amd64, a return probe makes a system call. Until that was mended, a container's seccomp filter
/// could refuse it, and the process then died.
pub(crate) fn returns_pass_seccomp() -> io::Result<bool> {
    const REFUSAL: i32 = libc::EDOM;
    Ok(!cfg!(target_arch = "x86_64")
        || errno_of_call(None)? == Some(libc::ENOSYS)
        || errno_of_call(Some(REFUSAL))? != Some(REFUSAL))
}

/// Makes the call in a child, with or without a filter that refuses it. `None` if the kernel kills the child, as it may
/// any caller but a probe.
fn errno_of_call(refusal: Option<i32>) -> io::Result<Option<i32>> {
    const URETPROBE: u32 = 335;
    let step = |code: u32, skipped: u8, k: u32| libc::sock_filter { code: code as u16, jt: 0, jf: skipped, k };
    let mut filter: [libc::sock_filter; 4] = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, URETPROBE),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | refusal.unwrap_or(0).cast_unsigned()),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the child makes only system calls, on memory that was ready before the fork.
    let child: libc::pid_t = unsafe {
        let child: libc::pid_t = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0_u64);
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64);
            let mode = u64::from(libc::SECCOMP_MODE_FILTER);
            if let Some(errno) = refusal.filter(|_| libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) != 0) {
                libc::_exit(errno);
            }
            libc::syscall(URETPROBE.into());
            libc::_exit(*libc::__errno_location());
        }
        child
    };
    let child: Pid = Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error)?;
    let ending = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
    Ok(ending.and_then(|(_, status)| status.exit_status()))
}
