//! Actions for the tests of the recorder gadgets.

use anyhow::{Result, bail, ensure};

use crate::system::call;

pub fn run(args: &[String]) -> Result<()> {
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => serve(false),
        ["serve", "curious"] => serve(true),
        ["curious"] => Ok(call!(SYS_getsid, 0).map(drop)?),
        ["crash"] => crash(),
        _ => bail!("unknown recorder action: {args:?}"),
    }
}

/// Calls `getpgid`, if `curious` also `getsid`, says how they went, and waits for ever.
fn serve(curious: bool) -> Result<()> {
    let usual = call!(SYS_getpgid, 0).is_ok();
    let unusual = curious.then(|| call!(SYS_getsid, 0).map_err(|error| error.kind()));
    println!("{usual} {unusual:?}");
    loop {
        std::thread::park();
    }
}

/// Many more calls than a recording holds, each with its number, then some with content, then a fault.
fn crash() -> Result<()> {
    call!(SYS_prctl, libc::PR_SET_DUMPABLE, 0)?;
    // SAFETY: takes back the handler that Rust installs, which would make calls of its own.
    unsafe { libc::signal(libc::SIGSEGV, libc::SIG_DFL) };
    let mut pipe = [0_i32; 2];
    call!(SYS_pipe2, pipe.as_mut_ptr(), 0)?;
    let (words, long, mut room) = (b"last \"words\"\n\xff", [b'x'; 200], [0_u8; 64]);
    for descriptor in 1000..3000 {
        ensure!(call!(SYS_close, descriptor).is_err());
    }
    ensure!(call!(SYS_openat, libc::AT_FDCWD, c"/absent/config".as_ptr(), libc::O_WRONLY, 0).is_err());
    ensure!(call!(SYS_symlinkat, c"old".as_ptr(), libc::AT_FDCWD, c"/absent/new".as_ptr()).is_err());
    call!(SYS_write, pipe[1], words.as_ptr(), words.len())?;
    call!(SYS_read, pipe[0], room.as_mut_ptr(), room.len())?;
    call!(SYS_write, pipe[1], long.as_ptr(), long.len())?;
    // SAFETY: not safe, on purpose: nothing is mapped there.
    unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) };
    bail!("no fault")
}
