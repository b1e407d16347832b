//! Execs with the tag as the first argument and the route's name as the second.

use std::ffi::{CString, OsStr};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;

use super::{below_4_gib, syscall_32};

const I386_EXECVE: i32 = 11;

pub fn by_every_route(tag: &str) -> Result<()> {
    let command = |program: &str, route: &str| {
        let mut command = Command::new(program);
        command.args([tag, route]).current_dir("/etc");
        command
    };
    command("/bin/true", "plain").args(["", "a b"]).uid(1234).gid(5678).status()?;
    anyhow::ensure!(command("/missing", "failed").status().is_err());
    command("/bin/true", "odd").arg(OsStr::from_bytes(b"\"\n\xff")).status()?;
    command("/bin/true", "full").args(["y"; 16]).arg("y".repeat(255)).status()?;
    command("/bin/true", "many").args(["z"; 18]).status()?;
    command("/bin/true", "long").args([&"w".repeat(20_000), "after"]).status()?;

    let script = format!("/tmp/{tag}.sh");
    fs::write(&script, "#!/bin/sh -e\n")?;
    fs::set_permissions(&script, Permissions::from_mode(0o755))?;
    command(&script, "script").status()?;

    for program in ["/missing", "/bin/true"] {
        let words = |route: &str| [program, tag, route].map(|word| CString::new(word).unwrap_or_default());
        in_child(|| {
            let words = words("execveat");
            let argv = [words[0].as_ptr(), words[1].as_ptr(), words[2].as_ptr(), std::ptr::null()];
            // SAFETY: C strings, and a list that ends in a null pointer.
            unsafe { libc::syscall(libc::SYS_execveat, libc::AT_FDCWD, argv[0], &argv, 0, 0) };
        });
        in_child(|| {
            let words = words("32-bit").map(|word| below_4_gib(word.as_bytes()));
            let argv: Vec<u8> = words.into_iter().chain([0]).flat_map(u32::to_ne_bytes).collect();
            syscall_32(I386_EXECVE, [words[0], below_4_gib(&argv), 0]);
        });
    }
    Ok(())
}

fn in_child(action: impl FnOnce()) {
    // SAFETY: this process has one thread, and the child never returns.
    unsafe {
        if libc::fork() == 0 {
            action();
            libc::_exit(1);
        }
        libc::wait(std::ptr::null_mut());
    }
}
