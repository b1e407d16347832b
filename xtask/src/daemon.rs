//! Background programs. Each runs in a state folder, which holds its log and process id.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::paths::sha256;
use crate::shell::{retry, tail};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    /// Stays in this process group, so Ctrl-C ends it too.
    Command,
    /// Runs until it is stopped.
    Detached,
}

pub fn start(folder: &Path, name: &str, lifetime: Lifetime, command: &mut Command) -> Result<()> {
    let log = File::options().create(true).append(true).open(folder.join(format!("{name}.log")))?;
    command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    if lifetime == Lifetime::Detached {
        let new_session = || {
            // SAFETY: setsid takes no arguments.
            unsafe { libc::setsid() };
            Ok(())
        };
        // SAFETY: the hook makes one system call, which is allowed between fork and exec.
        unsafe { command.pre_exec(new_session) };
    }
    let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
    Ok(fs::write(folder.join(format!("{name}.pid")), child.id().to_string())?)
}

/// The daemon's process id, if it still runs. A reused id is told apart by its working folder.
pub fn pid(folder: &Path, name: &str) -> Option<i32> {
    let pid = fs::read_to_string(folder.join(format!("{name}.pid"))).ok()?.parse().ok()?;
    (fs::read_link(format!("/proc/{pid}/cwd")).ok()? == folder.canonicalize().ok()?).then_some(pid)
}

pub fn stop(folder: &Path, name: &str) -> Result<()> {
    let Some(running) = pid(folder, name) else { return Ok(()) };
    // SAFETY: kill takes plain numbers.
    unsafe { libc::kill(running, libc::SIGKILL) };
    retry(30, || {
        // Its ports are free only once the last of its threads is gone.
        let ended = |status: String| status.contains("State:\tZ") && status.contains("Threads:\t1\n");
        ensure!(fs::read_to_string(format!("/proc/{running}/status")).map_or(true, ended), "{name} does not end");
        Ok(())
    })
}

pub fn stop_all(folder: &Path) -> Result<()> {
    let Ok(entries) = fs::read_dir(folder) else { return Ok(()) };
    for entry in entries {
        if let Some(name) = entry?.file_name().to_string_lossy().strip_suffix(".pid") {
            stop(folder, name)?;
        }
    }
    Ok(())
}

/// Stops every daemon in `folder` and removes it.
pub fn clear(folder: &Path) -> Result<()> {
    stop_all(folder)?;
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

/// Waits until `ready` succeeds. Fails at once, with the log, if the daemon ends.
pub fn wait_ready(folder: &Path, name: &str, mut ready: impl FnMut() -> Result<String>) -> Result<()> {
    let log = || tail(&fs::read_to_string(folder.join(format!("{name}.log"))).unwrap_or_default());
    let alive = retry(400, || match pid(folder, name) {
        Some(_) => ready().map(|_| true),
        None => Ok(false),
    });
    ensure!(alive.with_context(|| format!("{name} is not ready:\n{}", log()))?, "{name} ended:\n{}", log());
    Ok(())
}

/// The first of `count` free loopback ports in a row. They lie below the kernel's ephemeral
/// range, so none is taken while its daemon restarts, and the search starts where `folder` says,
/// so that clusters that start together do not pick the same.
pub fn free_ports(folder: &Path, count: u16) -> Result<u16> {
    const BLOCKS: u16 = 300;
    let hash = u16::from_str_radix(&sha256(folder.as_os_str().as_encoded_bytes())[..3], 16)?;
    let free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    (0..BLOCKS)
        .map(|block| 20_000 + (hash + block) % BLOCKS * 32)
        .find(|&first| (first..first + count).all(free))
        .context("no free ports")
}
