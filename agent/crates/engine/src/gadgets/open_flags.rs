//! The flags of `open`.

use tracelet_core::event::json::Word;

use super::decode::flag_names;

/// The C library defines it as 0 on 64-bit machines, where the kernel sets it on every open.
pub const O_LARGEFILE: u64 = if cfg!(target_arch = "aarch64") { 0o400_000 } else { 0o100_000 };
/// Each of these flags is a bit of its own combined with an older flag.
const O_SYNC_BIT: u64 = (libc::O_SYNC & !libc::O_DSYNC) as u64;
const O_TMPFILE_BIT: u64 = (libc::O_TMPFILE & !libc::O_DIRECTORY) as u64;

pub const FLAG_NAMES: &[(u64, &str)] = &[
    (libc::O_CREAT as u64, "O_CREAT"),
    (libc::O_EXCL as u64, "O_EXCL"),
    (libc::O_NOCTTY as u64, "O_NOCTTY"),
    (libc::O_TRUNC as u64, "O_TRUNC"),
    (libc::O_APPEND as u64, "O_APPEND"),
    (libc::O_NONBLOCK as u64, "O_NONBLOCK"),
    (libc::O_DSYNC as u64, "O_DSYNC"),
    (libc::O_ASYNC as u64, "O_FASYNC"),
    (libc::O_DIRECT as u64, "O_DIRECT"),
    (libc::O_DIRECTORY as u64, "O_DIRECTORY"),
    (libc::O_NOFOLLOW as u64, "O_NOFOLLOW"),
    (libc::O_NOATIME as u64, "O_NOATIME"),
    (libc::O_CLOEXEC as u64, "O_CLOEXEC"),
    (O_SYNC_BIT, "O_SYNC"),
    (libc::O_PATH as u64, "O_PATH"),
    (O_TMPFILE_BIT, "O_TMPFILE"),
];

/// The kernel adds `O_LARGEFILE`, whether or not the caller passed it.
pub fn as_passed(flags: u64) -> u64 {
    flags & !O_LARGEFILE
}

/// The kind of access, then the others.
pub fn names(flags: u64) -> impl Iterator<Item = Word<'static>> {
    let access = ["O_RDONLY", "O_WRONLY", "O_RDWR", "O_RDWR"][flags as usize & 3];
    let named = if flags > 3 { FLAG_NAMES } else { &[] };
    [Word(access)].into_iter().chain(flag_names(flags, named))
}
