//! Actions for the tests of the system gadgets. Each takes a mark, which becomes the task's name.

mod descriptors;
mod files;
mod mounts;
mod permissions;
mod signals;

use std::ffi::CString;
use std::io;

use anyhow::{Result, bail};

/// A raw syscall, as an `io::Result`.
macro_rules! call {
    ($number:ident $(, $argument:expr)*) => {
        // SAFETY: callers pass what the syscall takes, and pointers that outlive the call.
        $crate::system::checked(unsafe { libc::syscall(libc::$number $(, $argument as usize)*) })
    };
}
pub(crate) use call;

pub fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn run(args: &[String]) -> Result<()> {
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let [action, mark, rest @ ..] = &args[..] else { bail!("usage: system ACTION MARK...") };
    let name = CString::new(*mark)?;
    call!(SYS_prctl, libc::PR_SET_NAME, name.as_ptr())?;
    match (*action, rest) {
        ("signals", []) => signals::send(),
        ("mounts", []) => mounts::mount_both_ways(mark),
        ("capabilities", []) => permissions::use_and_lose_a_capability(),
        ("filtered", []) => permissions::call_under_a_filter(),
        ("files", [folder]) => files::use_file(folder, mark),
        ("slow-open", [folder, milliseconds]) => files::open_slowly(folder, mark, milliseconds.parse()?),
        ("pass", [path]) => descriptors::pass(path),
        ("watch", [folder]) => descriptors::watch(folder, mark),
        ("open-at", [name]) => descriptors::open_at(name),
        ("write-nine", [text]) => Ok(call!(SYS_write, 9, text.as_ptr(), text.len()).map(drop)?),
        ("crash", []) => {
            // A program that crashes at once has no names in its stack.
            std::thread::sleep(std::time::Duration::from_secs(3));
            follow_wild_pointer()
        }
        ("exhaust", []) => loop {
            std::hint::black_box(vec![1_u8; 1 << 20].leak());
        },
        _ => bail!("unknown system action: {args:?}"),
    }
}

#[inline(never)]
fn follow_wild_pointer() -> Result<()> {
    // SAFETY: none. Nothing is mapped there, and the fault is the purpose.
    unsafe { (std::hint::black_box(8_usize) as *mut u8).write_volatile(1) };
    bail!("there was no fault")
}

/// Runs `work` in a child process, and gives its id.
pub fn in_child(work: impl FnOnce() -> Result<()>) -> Result<libc::pid_t> {
    // SAFETY: this program has one thread.
    match checked(unsafe { libc::fork() }.into())? {
        0 => std::process::exit(work().is_err().into()),
        child => Ok(child as libc::pid_t),
    }
}

pub fn wait_for(child: libc::pid_t) -> Result<()> {
    call!(SYS_wait4, child, 0, 0, 0)?;
    Ok(())
}

/// Holds a signal back, and gives a function that waits for it.
fn hold(signal: i32) -> Result<impl Fn() -> io::Result<libc::c_long>> {
    let set: u64 = 1 << (signal - 1);
    call!(SYS_rt_sigprocmask, libc::SIG_BLOCK, &raw const set, 0, 8)?;
    Ok(move || call!(SYS_rt_sigtimedwait, &raw const set, 0, 0, 8))
}
