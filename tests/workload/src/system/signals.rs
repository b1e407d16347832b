use anyhow::{Result, ensure};

use super::{call, hold, in_child, wait_for};

/// Above the kernel's highest process id.
const NOBODY: i32 = 5_000_000;

/// SIGUSR1 to itself, SIGTERM to a child, SIGUSR2 to nobody, signal 0, and then a timer's SIGALRM.
pub fn send() -> Result<()> {
    let (own, receive) = (std::process::id(), hold(libc::SIGUSR1)?);
    call!(SYS_tgkill, own, own, libc::SIGUSR1)?;
    receive()?;

    let child = in_child(|| {
        loop {
            std::thread::park();
        }
    })?;
    call!(SYS_kill, child, libc::SIGTERM)?;
    wait_for(child)?;

    ensure!(call!(SYS_kill, NOBODY, libc::SIGUSR2).is_err());
    call!(SYS_tkill, own, 0)?;

    let receive = hold(libc::SIGALRM)?;
    let once_in_a_moment: [libc::c_long; 4] = [0, 0, 0, 20_000];
    call!(SYS_setitimer, libc::ITIMER_REAL, once_in_a_moment.as_ptr(), 0)?;
    receive()?;
    println!("{own} {child}");
    Ok(())
}
