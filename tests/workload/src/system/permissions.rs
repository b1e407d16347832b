use anyhow::{Result, ensure};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::{call, in_child, wait_for};

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const CAP_KILL: u32 = 5;

/// Needs `CAP_SYS_PACCT` while it has it, and again with only `CAP_KILL` left. The file does not exist,
/// so no accounting begins. Then tries to install a filter, which asks for `CAP_SYS_ADMIN` without an audit.
pub fn use_and_lose_a_capability() -> Result<()> {
    let account = || call!(SYS_acct, c"/absent/file".as_ptr()).err().and_then(|error| error.raw_os_error());
    ensure!(account() == Some(libc::ENOENT));
    let (header, sets) = ([CAPABILITY_VERSION_3, 0], [1_u32 << CAP_KILL, 1 << CAP_KILL, 0, 0, 0, 0]);
    call!(SYS_capset, header.as_ptr(), sets.as_ptr())?;
    ensure!(account() == Some(libc::EPERM));
    let program = libc::sock_fprog { len: 1, filter: std::ptr::null_mut() };
    let refusal = call!(SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &raw const program).err();
    ensure!(refusal.and_then(|error| error.raw_os_error()) == Some(libc::EACCES));
    Ok(())
}

/// In a child: `getppid` is logged, `getpgid` is refused, and `getsid` is fatal.
pub fn call_under_a_filter() -> Result<()> {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for (number, action) in [
        (libc::SYS_getppid, libc::SECCOMP_RET_LOG),
        (libc::SYS_getpgid, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        (libc::SYS_getsid, libc::SECCOMP_RET_KILL_PROCESS),
    ] {
        filter.extend([step(BPF_JMP | BPF_JEQ | BPF_K, number as u32, 1), step(BPF_RET | BPF_K, action, 0)]);
    }
    filter.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    wait_for(in_child(|| {
        call!(SYS_prctl, libc::PR_SET_DUMPABLE, 0)?;
        call!(SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_LOG, &raw const program)?;
        call!(SYS_getppid)?;
        ensure!(call!(SYS_getpgid, 0).is_err());
        call!(SYS_getsid, 0)?;
        Ok(())
    })?)
}
