//! Actions for the tests of the summary gadgets. Each takes the task name that marks its rows.

mod leak;
mod spin;
mod traffic;
mod waits;

use std::fs::{self, File};
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

pub fn run(args: &[String]) -> Result<()> {
    let [action, name, args @ ..] = args else { bail!("usage: workload summary ACTION NAME ARGUMENTS...") };
    fs::write("/proc/self/comm", name)?;
    match (action.as_str(), args) {
        ("files", []) => files(name),
        ("copy", []) => copy(name),
        ("churn", [seconds]) => churn(name, Duration::from_secs(seconds.parse()?)),
        ("disk", [device, writes, reads]) => disk(device, writes.parse()?, reads.parse()?),
        ("traffic", [address]) => traffic::exchange(address),
        ("spin", [milliseconds]) => spin::run(Duration::from_millis(milliseconds.parse()?)),
        ("wait", [kind, seconds]) => waits::run(kind, Duration::from_secs(seconds.parse()?)),
        ("leak", []) => leak::run(),
        _ => bail!("unknown summary action: {action} {args:?}"),
    }
}

/// Four writes of 3,030 bytes in all and three reads of 1,030 to `/tmp/NAME`, and 7 bytes to `/dev/null`.
fn files(name: &str) -> Result<()> {
    let path = format!("/tmp/{name}");
    let (mut writer, mut reader) = (File::create(&path)?, File::open(&path)?);
    fs::remove_file(path)?;
    (0..3).try_for_each(|_| writer.write_all(&[0; 1000]))?;
    ensure!(writer.write_vectored(&[IoSlice::new(&[0; 10]), IoSlice::new(&[0; 20])])? == 30);
    reader.read_exact(&mut [0; 500])?;
    reader.read_exact_at(&mut [0; 500], 7)?;
    ensure!(reader.read_vectored(&mut [IoSliceMut::new(&mut [0; 10]), IoSliceMut::new(&mut [0; 20])])? == 30);
    Ok(fs::write("/dev/null", [0; 7])?)
}

/// Copies 70,000 bytes from `/tmp/NAME` to `/tmp/NAME.out` with one `sendfile`, after both have been deleted.
fn copy(name: &str) -> Result<()> {
    let paths = [format!("/tmp/{name}"), format!("/tmp/{name}.out")];
    File::create(&paths[0])?.set_len(70_000)?;
    let (from, to) = (File::open(&paths[0])?, File::create(&paths[1])?);
    paths.iter().try_for_each(fs::remove_file)?;
    // SAFETY: both descriptors are open, and no pointer is passed.
    ensure!(unsafe { libc::sendfile(to.as_raw_fd(), from.as_raw_fd(), std::ptr::null_mut(), 1 << 20) } == 70_000);
    Ok(())
}

/// Writes three bytes to `/tmp/NAME` without a pause, and prints how often.
fn churn(name: &str, duration: Duration) -> Result<()> {
    let path = format!("/tmp/{name}");
    let (file, start, mut writes) = (File::create(&path)?, Instant::now(), 0_u64);
    fs::remove_file(path)?;
    while start.elapsed() < duration {
        (0..100).try_for_each(|_| file.write_all_at(&[0; 3], 0))?;
        writes += 100;
    }
    println!("{writes}");
    Ok(())
}

/// Direct I/O needs an aligned buffer.
#[repr(align(4096))]
pub struct Block(pub [u8; 4096]);

pub fn open_direct(device: &str) -> std::io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_DIRECT).open(device)
}

/// Direct writes and reads of 4,096 bytes, one at a time.
fn disk(device: &str, writes: u64, reads: u64) -> Result<()> {
    let device: File = open_direct(device)?;
    let mut block = Block([0; 4096]);
    (0..writes).try_for_each(|index| device.write_all_at(&block.0, index * 4096))?;
    Ok((0..reads).try_for_each(|index| device.read_exact_at(&mut block.0, index * 4096))?)
}
