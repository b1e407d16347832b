//! CPU time in known functions.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::Result;

/// Spends three quarters of `cpu_time` in [`hot_loop`], and the rest reading `/dev/urandom`.
#[inline(never)]
pub fn run(cpu_time: Duration) -> Result<()> {
    let start = cpu_time_so_far();
    while cpu_time_so_far() - start < cpu_time * 3 / 4 {
        std::hint::black_box(hot_loop());
    }
    let (mut random, mut bytes) = (File::open("/dev/urandom")?, vec![0; 1 << 16]);
    // Counted anew, since under emulation getting here may have taken all the rest.
    let start = cpu_time_so_far();
    while cpu_time_so_far() - start < cpu_time / 4 {
        random.read_exact(&mut bytes)?;
    }
    Ok(())
}

/// Calls nothing, also in a debug build.
#[inline(never)]
pub fn hot_loop() -> u64 {
    let (mut round, mut sum) = (0_u64, 0);
    while round < 200_000 {
        sum ^= round;
        round += 1;
    }
    sum
}

fn cpu_time_so_far() -> Duration {
    cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn cpu_time(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
