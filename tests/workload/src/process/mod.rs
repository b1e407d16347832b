//! Opens and execs by every route: `process opens|handle|relative|execs|threads TAG`. The tag marks what it does.

mod execs;
mod opens;
mod ring;

use std::ffi::CString;
use std::time::Duration;

use anyhow::{Result, bail};

pub fn run(args: &[String]) -> Result<()> {
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["opens", tag] => opens::by_every_route(tag),
        ["handle", tag] => opens::by_handle(tag),
        ["relative", tag] => opens::relative(tag),
        ["execs", tag] => execs::by_every_route(tag),
        ["threads", tag] => threads(tag),
        _ => bail!("usage: workload process opens|handle|relative|execs|threads TAG"),
    }
}

/// Leaves a process behind with three threads named `tag`, as user 1234 and group 5678.
fn threads(tag: &str) -> Result<()> {
    let (mut ready, ready_writer) = std::io::pipe()?;
    // SAFETY: this process has one thread.
    if unsafe { libc::fork() } != 0 {
        drop(ready_writer);
        std::io::copy(&mut ready, &mut std::io::sink())?;
        return Ok(());
    }
    let name = CString::new(tag)?;
    // SAFETY: plain calls with a valid string. Closing the standard streams lets `kubectl exec` return.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        libc::setgid(5678);
        libc::setuid(1234);
        libc::syscall(libc::SYS_close_range, 0, 2, 0);
    }
    let wait = || std::thread::sleep(Duration::from_secs(900));
    std::thread::spawn(wait);
    std::thread::spawn(wait);
    drop(ready_writer);
    wait();
    Ok(())
}

/// A copy of `bytes` at an address that fits 32 bits.
fn below_4_gib(bytes: &[u8]) -> u32 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_32BIT;
    // SAFETY: a fresh mapping, one byte longer than the copy and so ended by a NUL.
    unsafe {
        let copy = libc::mmap(std::ptr::null_mut(), bytes.len() + 1, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(copy, libc::MAP_FAILED);
        copy.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
        copy as u32
    }
}

/// A syscall through the i386 entry.
fn syscall_32(number: i32, arguments: [u32; 3]) -> i32 {
    let result;
    // SAFETY: callers pass valid arguments. rbx is LLVM's own, so it is swapped in and out.
    unsafe {
        std::arch::asm!(
            "xchg rbx, {first}", "int 0x80", "xchg rbx, {first}",
            first = inout(reg) u64::from(arguments[0]) => _,
            inout("eax") number => result, in("ecx") arguments[1], in("edx") arguments[2],
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
        );
    }
    result
}
