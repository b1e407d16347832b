use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::FileExt as _;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{call, hold, in_child, wait_for};

/// Opens `<folder>/<mark>`, writes 3000 bytes at 100, syncs, reads at 1100 twice, fails to read, and asks
/// for the filesystem's figures.
pub fn use_file(folder: &str, mark: &str) -> Result<()> {
    let path = format!("{folder}/{mark}");
    let file = File::options().read(true).write(true).create_new(true).open(&path)?;
    let (descriptor, mut room) = (file.as_raw_fd(), [0_u8; 4096]);
    file.write_all_at(&[1; 3000], 100)?;
    file.sync_all()?;
    ensure!(file.read_at(&mut room, 1100)? == 2000);
    let parts = [libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: 50 }];
    call!(SYS_preadv, descriptor, parts.as_ptr(), 1, 1100, 0)?;
    let unmapped = 8;
    ensure!(call!(SYS_pread64, descriptor, unmapped, 10, 200).is_err());
    let mut figures = MaybeUninit::<libc::statfs>::uninit();
    call!(SYS_fstatfs, descriptor, figures.as_mut_ptr())?;
    Ok(fs::remove_file(path)?)
}

/// Holds a lease on `<folder>/<mark>` for `milliseconds` after a child has begun to open it.
pub fn open_slowly(folder: &str, mark: &str, milliseconds: u64) -> Result<()> {
    let path = format!("{folder}/{mark}");
    let file = File::create_new(&path)?;
    let lease_wanted = hold(libc::SIGIO)?;
    call!(SYS_fcntl, file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK)?;
    let child = in_child(|| Ok(File::open(&path).map(drop)?))?;
    lease_wanted()?;
    std::thread::sleep(Duration::from_millis(milliseconds));
    call!(SYS_fcntl, file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK)?;
    wait_for(child)?;
    Ok(fs::remove_file(path)?)
}
