//! Tells a guest that hangs from one that is slow.

use std::fs;
use std::path::Path;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

const POLL: Duration = Duration::from_millis(200);

/// Waits for `guest` to exit, and ends it once `console` has not changed for `longest_silence`.
///
/// The whole run has no limit, because a guest gets only the CPU time that a cluster beside it leaves.
pub fn wait(mut guest: Child, console: &Path, longest_silence: Duration) -> Result<()> {
    let mut progress: Progress = Progress { length: 0, changed: Instant::now() };
    loop {
        if let Some(status) = guest.try_wait()? {
            ensure!(status.success(), "QEMU failed: {status}");
            return Ok(());
        }
        let length: u64 = fs::metadata(console).map_or(0, |file| file.len());
        if progress.silence(length, Instant::now()) > longest_silence {
            guest.kill()?;
            guest.wait()?;
            bail!("the guest printed nothing for {longest_silence:?}; the console is in {}", console.display());
        }
        thread::sleep(POLL);
    }
}

struct Progress {
    length: u64,
    changed: Instant,
}

impl Progress {
    /// For how long the console has had this length.
    fn silence(&mut self, length: u64, now: Instant) -> Duration {
        if length != self.length {
            *self = Self { length, changed: now };
        }
        now - self.changed
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn silence_counts_from_the_last_output() {
        let start = Instant::now();
        let mut progress = Progress { length: 0, changed: start };
        let silences = [(0, 500), (10, 1000), (10, 1900), (20, 2000), (20, 2030)]
            .map(|(length, seconds)| progress.silence(length, start + Duration::from_secs(seconds)).as_secs());
        assert_eq!(silences, [500, 0, 900, 0, 30]);
    }

    #[test]
    fn a_silent_guest_is_ended() {
        let console = tempfile::NamedTempFile::new().unwrap();
        let guest = Command::new("sleep").arg("600").spawn().unwrap();
        let process = format!("/proc/{}", guest.id());
        let error = wait(guest, console.path(), POLL).unwrap_err().to_string();
        assert!(error.contains("printed nothing") && error.contains(console.path().to_str().unwrap()), "{error}");
        assert!(!Path::new(&process).exists());
    }

    #[test]
    fn a_guest_that_exits_is_judged_by_its_status() {
        let run = |program| wait(Command::new(program).spawn().unwrap(), Path::new("/nonexistent"), Duration::MAX);
        run("true").unwrap();
        assert_eq!(run("false").unwrap_err().to_string(), "QEMU failed: exit status: 1");
    }
}
