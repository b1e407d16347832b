//! Repeats one operation flat out: `bench open|getppid|exec COUNT`.

use std::ffi::CStr;
use std::io;
use std::process::Command;

use anyhow::{Result, bail, ensure};

/// Read by nothing else, so that the benchmark can count its own events.
const FILE: &CStr = c"/etc/group";

pub fn run(args: &[String]) -> Result<()> {
    let [operation, count] = args else {
        bail!("usage: workload bench open|getppid|exec COUNT");
    };
    let operation = match operation.as_str() {
        "open" => open_and_close,
        "getppid" => get_parent,
        "exec" => exec,
        _ => bail!("unknown operation {operation:?}"),
    };
    for _ in 0..count.parse::<u64>()? {
        operation()?;
    }
    Ok(())
}

fn open_and_close() -> Result<()> {
    // SAFETY: the path is a C string.
    let file = unsafe { libc::open(FILE.as_ptr(), libc::O_RDONLY) };
    ensure!(file >= 0, io::Error::last_os_error());
    // SAFETY: nothing else knows the descriptor.
    unsafe { libc::close(file) };
    Ok(())
}

fn get_parent() -> Result<()> {
    std::hint::black_box(std::os::unix::process::parent_id());
    Ok(())
}

fn exec() -> Result<()> {
    ensure!(Command::new("/proc/self/exe").args(["bench", "getppid", "0"]).status()?.success());
    Ok(())
}
